// While a pass runs, its own results are pending. The proof that a reduction can join it is narrow on purpose. Each
// clause that has a pending value must be plain: arithmetic and calls of pure functions, assigned only to names that
// nothing has mentioned before, and that so have no alias. Those names are then pending too. Every other clause can't
// reach a pending value, whatever it does.
#include "codegen/graph/shared_passes.h"

#include <algorithm>
#include <array>
#include <map>

#include "codegen/graph/pointwise_ops.h"

namespace kiln::detail {
namespace {

// Each keeps its state in registers.
constexpr std::ptrdiff_t most_in_a_pass = 8;

class PassSharing {
 public:
  PassSharing(const UserText& body, const UserText& preamble, const Signature& signature,
              std::span<MarkedReduction> reductions)
      : body_(body), signature_(signature), reductions_(reductions), next_(reductions.begin()), first_(next_) {
    for (std::size_t i = 0; i < preamble.size(); ++i) mentioned_.insert(preamble.at(i));
    for (const Parameter& parameter : signature.parameters) declared_.insert(parameter.name);
    declared_.insert(mentioned_.begin(), mentioned_.end());
    for (std::size_t i = 0; i < body.size(); ++i) {
      if (body.at(i + 1) != "(" || body.is_name(i - 1)) declared_.insert(body.at(i));
    }
    for (const MarkedReduction& reduction : reductions) by_start_[reduction.start] = &reduction;
  }

  // A clause ends at a semicolon, a comma or a closing brace outside all brackets.
  void run() {
    if (declared_.contains("operator") || declared_.contains("goto")) return;
    std::size_t begin = 0;
    for (std::size_t i = 0; i <= body_.size(); ++i) {
      i = std::max(i, body_.partner(i));
      if (!body_.is_any(i, {";", ",", "}", ""})) continue;
      visit(begin, body_.at(i) == "}" ? i + 1 : i);
      for (; begin <= i; ++begin) mentioned_.insert(body_.at(begin));
    }
  }

 private:
  struct Clause {
    std::size_t plain_until;
    std::size_t first_condition;
    std::vector<std::string_view> assigned = {};
  };

  void visit(std::size_t begin, std::size_t end) {
    const auto is_here = [&] { return next_ != reductions_.end() && next_->end < end; };
    if (!is_here() && !has_pending_name(begin, end)) return;
    const Clause clause = read(begin, end);
    for (; is_here(); ++next_) {
      const bool encloses = next_ != reductions_.begin() && std::prev(next_)->start > next_->start;
      next_->starts_pass = !is_open_ || encloses || next_->is_scan() || first_->is_scan() ||
                           has_pending_name(next_->start + 1, next_->end) ||
                           std::min(clause.plain_until, clause.first_condition) <= next_->start ||
                           next_ - first_ == most_in_a_pass;
      if (!next_->starts_pass) continue;
      first_ = next_;
      pending_.clear();
      is_open_ = true;
    }
    pending_.insert(clause.assigned.begin(), clause.assigned.end());
    is_open_ &= clause.plain_until == end;
  }

  [[nodiscard]] bool has_pending_name(std::size_t begin, std::size_t end) const {
    while (begin < end && !pending_.contains(body_.at(begin))) ++begin;
    return begin < end;
  }

  [[nodiscard]] Clause read(std::size_t begin, std::size_t end) const {
    Clause clause{end, end};
    for (std::size_t i = begin; i < clause.plain_until; ++i) {
      if (const auto found = by_start_.find(i); found != by_start_.end()) {
        // Its argument is computed before its result exists.
        const auto inner = std::next(found);
        i = inner == by_start_.end() || inner->first > found->second->end ? found->second->end : i + 1;
      } else if (body_.is_any(i, {"=", "+=", "-=", "*="}) && is_fresh_target(begin, i - 1)) {
        clause.assigned.push_back(body_.at(i - 1));
      } else if (body_.is_any(i, {"?", ":", "&&", "||", "and", "or"})) {
        clause.first_condition = std::min(clause.first_condition, i);
      } else if (body_.is_any(i, {"/", "%"})) {
        if (may_be_zero(i + 1)) clause.plain_until = std::min(clause.plain_until, end_of_operand(i + 1));
      } else if (!is_plain(i)) {
        clause.plain_until = i;
      }
    }
    return clause;
  }

  // As in `a = `, `T a = ` and `const T a = `.
  [[nodiscard]] bool is_fresh_target(std::size_t begin, std::size_t name) const {
    while (begin <= name && body_.is_name(begin)) ++begin;
    return begin == name + 1 && !mentioned_.contains(body_.at(name));
  }

  // A pending result stands in as 1. The cpu device would trap if it divided integers by what follows from that.
  [[nodiscard]] bool may_be_zero(std::size_t divisor) const {
    if (by_start_.contains(divisor) || (body_.at(divisor) == "size" && body_.at(divisor + 1) == "(")) return false;
    return end_of_operand(divisor) != divisor || pending_.contains(body_.at(divisor)) ||
           body_.is_any(divisor, {"-", "+", "~", "!", "*", "::", "not", "compl"}) ||
           body_.is_any(divisor + 1, {"<", "::"});
  }

  [[nodiscard]] std::size_t end_of_operand(std::size_t i) const {
    return body_.partner(body_.is_name(i) && body_.at(i + 1) == "(" ? i + 1 : i);
  }

  [[nodiscard]] bool is_plain(std::size_t i) const {
    if (body_.at(i) == "(") return is_pure_callee(i - 1);
    if (body_.is_any(i, {"bitand", "and_eq", "or_eq", "xor_eq"})) return false;
    return body_.is_name(i) || body_.is_literal(i) ||
           body_.is_any(i, {")", ",", "+", "-", "*", "<", ">", "<=", ">=", "==", "!=", "!", "~", "^", "|", "<<", "::"});
  }

  [[nodiscard]] bool is_pure_callee(std::size_t i) const {
    if (body_.at(i) == ">") return body_.is_any(i - 3, {"cast", "static_cast"}) && body_.at(i - 2) == "<";
    if (!body_.is_name(i)) return body_.at(i) != ")";
    const std::string_view name = body_.at(i);
    if (body_.is_any(i, {"float", "double", "int", "bool"}) || std::ranges::count(signature_.variables, name) > 0)
      return true;
    const auto is_op = [](std::string_view op) { return std::ranges::count(pointwise_ops(), op, &Op::name) > 0; };
    return !declared_.contains(name) &&
           (is_op(name) || (name.ends_with('f') && is_op(name.substr(0, name.size() - 1))) ||
            body_.is_any(i, {"coord", "size", "given", "min", "max", "fminf", "fmaxf"}));
  }

  const UserText& body_;
  const Signature& signature_;
  std::span<MarkedReduction> reductions_;
  std::span<MarkedReduction>::iterator next_, first_;  // The second starts the pass that may still be joined.
  std::map<std::size_t, const MarkedReduction*> by_start_;
  std::set<std::string_view> mentioned_, declared_, pending_;
  bool is_open_ = false;
};

// Macros, spliced lines and digraphs make the compiler see other tokens.
bool is_as_tokenized(const UserText& code) {
  const auto is_there = [&](std::string_view part) { return code.source().find(part) != std::string_view::npos; };
  return !code.has_directives() && std::ranges::none_of(std::array{"\\", "<:", "<%", "%:"}, is_there);
}

}  // namespace

void share_passes(const UserText& body, const UserText& preamble, const Signature& signature,
                  std::span<MarkedReduction> reductions) {
  if (reductions.size() > 1 && is_as_tokenized(body) && is_as_tokenized(preamble))
    PassSharing(body, preamble, signature, reductions).run();
}

}  // namespace kiln::detail
