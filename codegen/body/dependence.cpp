#include "codegen/body/dependence.h"

#include <set>

#include "codegen/body/callees.h"

namespace kiln::detail {
namespace {

class DependenceTracer {
 public:
  DependenceTracer(const BodySyntax& syntax, const std::vector<Reduction>& reductions, std::string_view preamble,
                   const Signature& signature)
      : syntax_(syntax), callees_(find_callees(split_directives(preamble), syntax.text())) {
    for (const auto& [name, callee] : callees_) {
      if (!callee.names.empty()) stands_for_[name].insert(callee.names.begin(), callee.names.end());
    }
    for (const Reduction& reduction : reductions) reduced_.insert(reduction.open);
    for (std::size_t i = 0; i < signature.parameters.size(); ++i) {
      const Parameter& parameter = signature.parameters[i];
      if (parameter.role != Role::out && !parameter.is_row && !parameter.is_table)
        sources_[parameter.name] = ParameterSet{1} << i;
    }
    for (const Statement& statement : syntax.root().children) visit(statement, {}, false);
  }

  [[nodiscard]] ParameterSet sources_of(std::string_view name) const {
    ParameterSet all = 0;
    for (const std::string_view meant : meanings_of(name)) {
      if (const auto found = sources_.find(meant); found != sources_.end()) all |= found->second;
    }
    return all;
  }

 private:
  // Nothing where the code always runs; else the sources of the conditions under which it does.
  using Condition = std::optional<ParameterSet>;

  // The name, and all that it stands for.
  [[nodiscard]] std::set<std::string_view> meanings_of(std::string_view name) const {
    std::set<std::string_view> meanings{name};
    for (std::vector<std::string_view> open{name}; !open.empty();) {
      const auto found = stands_for_.find(open.back());
      open.pop_back();
      if (found == stands_for_.end()) continue;
      for (const std::string_view meant : found->second) {
        if (meanings.insert(meant).second) open.push_back(meant);
      }
    }
    return meanings;
  }

  // The names that a statement may declare for its own scope, with the sources of the variables that they hide.
  [[nodiscard]] std::map<std::string_view, ParameterSet> hidden_by(const Statement& scope) const {
    std::map<std::string_view, ParameterSet> hidden;
    const auto add = [&](TokenRange declaration) {
      for (const TokenRange piece : syntax_.split_at_commas(declaration)) {
        for (std::size_t i = piece.begin; i < piece.end && !is_assignment(syntax_.at(i)); i = syntax_.partner(i) + 1) {
          if (i > declaration.begin && syntax_.is_name(i)) hidden[syntax_.at(i)] = sources_of(syntax_.at(i));
        }
      }
    };
    if (scope.form != Statement::Form::simple) add(scope.head);
    for (const Statement& child : scope.children) {
      if (child.form == Statement::Form::simple) add(child.head);
    }
    return hidden;
  }

  void visit(const Statement& statement, Condition condition, bool in_loop) {
    using Form = Statement::Form;
    const std::map<std::string_view, ParameterSet> hidden = hidden_by(statement);
    const bool ends_jumps = statement.form == Form::loop ? !in_loop : !condition;
    // A later statement of a loop can feed an earlier one.
    const int rounds = statement.form == Form::loop && !in_loop ? 3 : 1;
    for (int round = 0; round < rounds; ++round) {
      if (returned_) condition = condition.value_or(0) | *returned_;
      if (jumped_ != 0) condition = condition.value_or(0) | jumped_;
      const ParameterSet head = trace(statement.head, condition);
      if (statement.form == Form::simple && syntax_.at(statement.head.begin) == "return")
        returned_ = condition.value_or(0);
      if (statement.form == Form::simple && syntax_.is_any(statement.head.begin, {"break", "continue"}))
        jumped_ |= condition.value_or(0);
      if (statement.form == Form::branch || statement.form == Form::loop) condition = condition.value_or(0) | head;
      for (const Statement& child : statement.children)
        visit(child, condition, in_loop || statement.form == Form::loop);
    }
    if (ends_jumps) jumped_ = 0;
    for (const auto& [name, sources] : hidden) sources_[name] |= sources;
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
      if (!is_assignment(syntax_.at(i))) continue;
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
      if (replaces && points_elsewhere(target, parts[p], parts[p + 1])) {
        point(target, root_of(parts[p + 1]), value);
        continue;
      }
      if (replaces && target > parts[p].begin && syntax_.is_name(target - 1)) stands_for_.erase(syntax_.at(target));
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

  // The first name of an operand such as `&a[i]`.
  [[nodiscard]] std::size_t root_of(TokenRange operand) const {
    return operand.begin + (syntax_.is_any(operand.begin, {"&", "*"}) ? 1 : 0);
  }

  // Whether `left = right` makes a reference or a pointer through which the body may write.
  [[nodiscard]] bool points_elsewhere(std::size_t target, TokenRange left, TokenRange right) const {
    const bool declares_one = target >= left.begin + 2 && syntax_.is_any(target - 1, {"&", "*"});
    return (declares_one || syntax_.at(right.begin) == "&") && syntax_.at(left.begin) != "const";
  }

  // A reference to a reference stands for the variable itself, so that chains stay short.
  void point(std::size_t name, std::size_t to, ParameterSet value) {
    const auto found = stands_for_.find(syntax_.at(to));
    std::set<std::string_view> meant = found != stands_for_.end() ? found->second : std::set{syntax_.at(to)};
    if (const bool is_declared = syntax_.is_name(name - 2); !is_declared) {
      meant.merge(stands_for_[syntax_.at(name)]);
      value |= sources_[syntax_.at(name)];
    }
    stands_for_[syntax_.at(name)] = std::move(meant);
    sources_[syntax_.at(name)] = value;
  }

  void assign(std::size_t name, ParameterSet value, Condition condition) {
    if (!syntax_.is_name(name)) return;
    const std::set<std::string_view> meanings = meanings_of(syntax_.at(name));
    // It may reach only a part of what it stands for.
    if (meanings.size() > 1) condition = condition.value_or(0);
    for (const std::string_view meant : meanings) {
      ParameterSet& sources = sources_[meant];
      sources = value | (condition ? *condition | sources : 0);
    }
  }

  // A call may store what it is given in its object, and through an address or a reference.
  void trace_call(std::size_t open, ParameterSet given, Condition condition) {
    const auto callee = callees_.find(syntax_.at(open - 1));
    std::uint64_t written = callee != callees_.end() ? callee->second.written_arguments : 0;
    for (const TokenRange argument : syntax_.split_at_commas({open + 1, syntax_.partner(open)})) {
      if ((written & 1) != 0 || syntax_.at(argument.begin) == "&")
        assign(root_of(argument), given, condition.value_or(0));
      written >>= 1;
    }
    const bool is_statement = syntax_.at(syntax_.partner(open) + 1) == ";" && !is_assignment(syntax_.at(open - 4));
    if (is_statement && syntax_.is_any(open - 2, {".", "->"})) assign(open - 3, given, condition.value_or(0));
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
    if (!declares && syntax_.at(open) == "(" && syntax_.is_name(open - 1)) trace_call(open, value, condition);
    return value;
  }

  const BodySyntax& syntax_;
  const std::map<std::string_view, Callee> callees_;
  std::set<std::size_t> reduced_;
  std::map<std::string_view, std::set<std::string_view>> stands_for_;  // For references, pointers and macros.
  std::map<std::string_view, ParameterSet> sources_;
  Condition returned_;
  ParameterSet jumped_ = 0;  // The sources of whether a break or continue was taken.
};

}  // namespace

std::vector<ParameterSet> find_element_sources(const BodySyntax& syntax, const std::vector<Reduction>& reductions,
                                               std::string_view preamble, const Signature& signature) {
  const DependenceTracer tracer(syntax, reductions, preamble, signature);
  std::vector<ParameterSet> sources;
  for (const Parameter& parameter : signature.parameters) sources.push_back(tracer.sources_of(parameter.name));
  return sources;
}

}  // namespace kiln::detail
