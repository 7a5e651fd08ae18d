#include "codegen/body/dependence.h"

#include <set>

namespace kiln::detail {
namespace {

class DependenceTracer {
 public:
  DependenceTracer(const BodySyntax& syntax, const std::vector<Reduction>& reductions, const Signature& signature)
      : syntax_(syntax) {
    for (const Reduction& reduction : reductions) reduced_.insert(reduction.open);
    for (std::size_t i = 0; i < signature.parameters.size(); ++i) {
      const Parameter& parameter = signature.parameters[i];
      if (parameter.role != Role::out && !parameter.is_row && !parameter.is_table)
        sources_[parameter.name] = ParameterSet{1} << i;
    }
    visit(syntax.root(), {}, false);
  }

  [[nodiscard]] ParameterSet sources_of(std::string_view name) const {
    const auto found = sources_.find(name);
    return found != sources_.end() ? found->second : 0;
  }

 private:
  // Nothing where the code always runs; else the sources of the conditions under which it does.
  using Condition = std::optional<ParameterSet>;

  void visit(const Statement& statement, Condition condition, bool in_loop) {
    using Form = Statement::Form;
    // A later statement of a loop can feed an earlier one.
    const int rounds = statement.form == Form::loop && !in_loop ? 3 : 1;
    for (int round = 0; round < rounds; ++round) {
      if (returned_) condition = condition.value_or(0) | *returned_;
      const ParameterSet head = trace(statement.head, condition);
      if (statement.form == Form::simple && syntax_.at(statement.head.begin) == "return")
        returned_ = condition.value_or(0);
      if (statement.form == Form::branch || statement.form == Form::loop) condition = condition.value_or(0) | head;
      for (const Statement& child : statement.children)
        visit(child, condition, in_loop || statement.form == Form::loop);
    }
  }

  // Returns the sources of the expressions' values.
  ParameterSet trace(TokenRange range, Condition condition) {
    ParameterSet all = 0;
    for (const TokenRange piece : syntax_.split_at_commas(range)) all |= trace_assignments(piece, condition);
    return all;
  }

  ParameterSet trace_assignments(TokenRange piece, Condition condition) {
    std::vector<TokenRange> parts{piece};
    for (std::size_t i = piece.begin; i < piece.end; i = syntax_.partner(i) + 1) {
      if (!syntax_.is_any(i, {"=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>="})) continue;
      parts.back().end = i;
      parts.push_back({i + 1, piece.end});
    }
    // What stands before an assignment may decide whether it happens.
    std::vector<Condition> conditions{condition};
    std::vector<ParameterSet> beside;
    for (std::size_t p = 0; p + 1 < parts.size(); ++p) {
      beside.push_back(read(parts[p], condition, target_in(parts[p])));
      conditions.push_back(condition);
    }
    ParameterSet value = read(parts.back(), condition, piece.end);
    for (std::size_t p = parts.size() - 1; p-- > 0;) {
      const std::size_t target = target_in(parts[p]);
      const bool replaces = target + 1 == parts[p].end && syntax_.at(parts[p].end) == "=";
      value |= beside[p] | (replaces ? 0 : sources_of(syntax_.at(target)));
      const bool binds_several = syntax_.at(parts[p].end - 1) == "]" &&
                                 syntax_.is_any(syntax_.partner(parts[p].end - 1) - 1, {"auto", "&", "&&"});
      for (std::size_t i = target; i < (binds_several ? parts[p].end : target + 1); ++i)
        assign(i, value, conditions[p + 1]);
    }
    return value;
  }

  // The variable at the root of what the part ends with, such as `a` of `a.b[i]`.
  [[nodiscard]] std::size_t target_in(TokenRange part) const {
    std::size_t i = part.end;
    while (i > part.begin) {
      i = syntax_.partner(i - 1);
      if (syntax_.is_name(i) ? !syntax_.is_any(i - 1, {".", "->"}) : syntax_.is_any(i - 1, {"auto", "&", "&&"})) break;
    }
    return i;
  }

  void assign(std::size_t name, ParameterSet value, Condition condition) {
    if (!syntax_.is_name(name)) return;
    ParameterSet& sources = sources_[syntax_.at(name)];
    sources = value | (condition ? *condition | sources : 0);
  }

  ParameterSet read(TokenRange part, Condition& condition, std::size_t except) {
    ParameterSet value = 0;
    for (std::size_t i = part.begin; i < part.end; i = syntax_.partner(i) + 1) {
      if (syntax_.is_any(i, {"?", "&&", "||"})) condition = condition.value_or(0) | value;
      if (syntax_.is_any(i, {"++", "--"})) {
        const std::size_t counter = syntax_.is_name(i - 1) ? i - 1 : i + 1;
        assign(counter, sources_of(syntax_.at(counter)), condition);
      }
      if (syntax_.at(i) == "[" && syntax_.at(i + 1) == "]" && syntax_.at(i + 2) == "(") {
        // A lambda that captures nothing has only names of its own.
        while (i + 1 < part.end && syntax_.at(i) != "{") i = syntax_.partner(i) + 1;
      } else if (syntax_.opens(i)) {
        value |= read_brackets(i, condition);
      } else if (i != except && !syntax_.is_any(i - 1, {".", "->", "::"})) {
        value |= sources_of(syntax_.at(i));
      }
    }
    return value;
  }

  ParameterSet read_brackets(std::size_t open, Condition condition) {
    if (reduced_.contains(open) || syntax_.is_any(open - 1, {"given", "dtype_of", "sizeof", "decltype"})) return 0;
    const bool is_code = syntax_.holds_code(open);
    const ParameterSet value = trace({open + 1, syntax_.partner(open)}, is_code ? condition.value_or(0) : condition);
    const bool declares =
        !is_code && syntax_.is_name(open - 2) && !syntax_.is_any(open - 2, {"return", "else", "and", "or", "not"});
    if (declares) assign(open - 1, value, condition);
    return value;
  }

  const BodySyntax& syntax_;
  std::set<std::size_t> reduced_;
  std::map<std::string_view, ParameterSet> sources_;
  Condition returned_;
};

}  // namespace

std::vector<ParameterSet> find_element_sources(const BodySyntax& syntax, const std::vector<Reduction>& reductions,
                                               const Signature& signature) {
  const DependenceTracer tracer(syntax, reductions, signature);
  std::vector<ParameterSet> sources;
  for (const Parameter& parameter : signature.parameters) sources.push_back(tracer.sources_of(parameter.name));
  return sources;
}

}  // namespace kiln::detail
