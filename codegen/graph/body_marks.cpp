#include "codegen/graph/body_marks.h"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "codegen/graph/shared_passes.h"
#include "core/text.h"
#include "templates/types.h"

namespace kiln::detail {
namespace {

// Compile time grows with the square of their number.
constexpr std::size_t most_reductions = 32;

constexpr auto reduction_names = std::to_array<std::string_view>(
    {"sum", "prod", "mean", "amax", "amin", "argmax", "argmin", "any", "all", "var", "logsumexp", "reduce"});
// Bodies have long used these for things of their own, so any other mention of one hides it from later statements.
constexpr auto yielding_names =
    std::to_array<std::string_view>({"cumsum", "row_at", "cutoff", "top_rank", "top_column"});

bool yields(std::string_view name) { return std::ranges::count(yielding_names, name) > 0; }

bool takes_count(std::string_view name) { return name == "top_rank" || name == "top_column"; }

class BodyMarker {
 public:
  BodyMarker(const UserText& body, const UserText& preamble, const Signature& signature, bool is_rowwise)
      : body_(body), is_rowwise_(is_rowwise), macros_(preamble.macros()) {
    macros_.insert(body.macros().begin(), body.macros().end());
    hidden_ = macros_;
    for (const std::size_t i : preamble.functions()) hidden_.insert(preamble.at(i));
    for (std::size_t i = 0; i < preamble.size(); ++i) {
      const bool is_object = is_draw_name(preamble.at(i)) && preamble.at(i + 1) != "(";
      if (yields(preamble.at(i)) || is_object) hidden_.insert(preamble.at(i));
    }
    of_preamble_ = hidden_;
    for (const Parameter& parameter : signature.parameters) {
      hidden_.insert(parameter.name);
      unrolls_ |= parameter.is_table;
      if (parameter.is_constant) constants_.insert(parameter.name);
      if (parameter.is_table && parameter.role != Role::in) written_tables_.insert(parameter.name);
    }
    int fors = 0;
    bool has_pragma = body.has_directives();
    for (std::size_t i = 0; i < body.size(); ++i) {
      if (body.at(i + 1) == "=") written_tables_.erase(body.at(i));
      if (body.at(i + 1) == "=" && body.at(i + 2) == "[") hidden_.insert(body.at(i));
      has_do_ |= body.at(i) == "do";
      may_jump_ |= body.at(i) == "goto";
      fors += body.at(i) == "for" ? 1 : 0;
      has_pragma |= body.at(i) == "_Pragma";
    }
    unrolls_ &= fors <= 2 && !has_pragma && macros_.empty();
    may_jump_ |= !macros_.empty();
  }

  MarkedBody mark() && {
    for (std::size_t i = 0; i < body_.size(); ++i) visit(i);
    const char* copied = body_.source().data();
    for (const auto& [i, replacement] : replacements_) {
      marked_.text.append(copied, body_.at(i).data()).append(replacement);
      copied = body_.at(i).data() + body_.at(i).size();
    }
    marked_.text.append(copied, body_.source().data() + body_.source().size());
    return std::move(marked_);
  }

 private:
  struct Bracket {
    std::size_t open;
    bool holds_statements;  // Of the body itself, and not of a lambda.
    bool is_in_class;
    bool has_semicolon;
  };

  void visit(std::size_t i) {
    const Bracket around = open_.empty() ? Bracket{SIZE_MAX, true, false, true} : open_.back();
    if (body_.at(i - 2) == "kiln" && body_.at(i - 1) == "::" && body_.is_any(i, {"coord", "size", "flat_index"})) {
      // These are members, which a parameter may hide.
      erase_qualifier(i);
      replacements_[i] = text("this->{}", body_.at(i));
    }
    if (is_draw_name(body_.at(i)) && !body_.is_any(i - 1, {".", "->"})) mark_draw(i);
    if (yields(body_.at(i)) && !body_.is_any(i - 1, {".", "->", "::"})) mentioned_.insert(i);
    if (is_rowwise_ && around.holds_statements) guard_loop(i);
    if (unrolls_ && body_.at(i) == "for" && is_short_count(i + 1)) replacements_[i] = "KILN_UNROLL_SHORT for";
    if (body_.partner(i) > i) {
      const bool is_class = body_.is_any(i - 2, {"struct", "class", "union"}) || body_.at(i - 1) == "struct";
      open_.push_back({i, around.holds_statements && opens_block(i), around.is_in_class || is_class, has_semicolon(i)});
      if (open_.back().holds_statements) end_statement(i);
    } else if (body_.partner(i) < i) {
      open_.pop_back();
      if (body_.at(i) == ")" && !around.is_in_class) close_call(callee_before(around.open), i);
      if (around.holds_statements) end_statement(i);
    } else if (body_.at(i) == ";") {
      ++statement_;
      if (around.holds_statements) end_statement(i);
      for (const std::size_t mention : std::exchange(mentioned_, {})) hidden_.insert(body_.at(mention));
    }
  }

  // The element has each as a member, under a name that nothing hides.
  void mark_draw(std::size_t name) {
    if (body_.at(name - 2) == "kiln" && body_.at(name - 1) == "::") {
      erase_qualifier(name);
      replacements_[name] = text("this->kiln_{}", body_.at(name));
      marked_.draws.insert(text("kiln_{}", body_.at(name)));
    } else if (!of_preamble_.contains(body_.at(name)) && body_.at(name + 1) == "(") {
      marked_.draws.emplace(body_.at(name));
    }
  }

  // The name before the parenthesis of a call, which may be `top_rank<k>` or `sum<32>`.
  [[nodiscard]] std::size_t callee_before(std::size_t open) const {
    if (body_.at(open - 1) != ">") return open - 1;
    if (body_.at(open - 3) == "<" && is_reduction_name(body_.at(open - 4))) return open - 4;
    std::size_t i = open - 2;
    while (!body_.is_any(i, {"<", ";", "(", "{", ",", ""})) i = body_.partner(i) - 1;
    return body_.at(i) == "<" && takes_count(body_.at(i - 1)) ? i - 1 : open - 1;
  }

  // Neighbouring elements share what they load only if such a loop is unrolled, and its checks make it look too long.
  [[nodiscard]] bool is_short_count(std::size_t open) const {
    const std::string_view counter = body_.at(open + 2);
    for (std::size_t i = open + 2; i < body_.partner(open); ++i) {
      const bool is_unknown = body_.is_name(i) && body_.at(i) != counter && !constants_.contains(body_.at(i));
      if (is_unknown || (body_.is_literal(i) && body_.at(i).size() > 1)) return false;
    }
    return body_.at(open + 3) == "=";
  }

  // A loop that waits for a reduction's result to change would never end.
  void guard_loop(std::size_t i) {
    const std::size_t close = body_.partner(i + 1);
    const bool ends_do = has_do_ && body_.at(i) == "while" && body_.is_any(close + 1, {";", ""});
    if (body_.is_any(i, {"for", "while"}) && body_.at(close) == ")" && !ends_do)
      replacements_[close] = ") KILN_STOP_IF_DONE else ";
    if (body_.at(i) == "do") replacements_[i] = "do KILN_STOP_IF_DONE else ";
    if (body_.at(i) == "goto") replacements_[i] = "KILN_STOP_IF_DONE else goto";
  }

  [[nodiscard]] bool is_control(std::size_t close) const {
    return body_.at(close) == ")" &&
           body_.is_any(body_.partner(close) - 1, {"if", "constexpr", "for", "while", "switch"});
  }

  [[nodiscard]] bool opens_block(std::size_t i) const {
    return body_.at(i) == "{" && (body_.is_any(i - 1, {"", ";", "{", "}", "else", "do"}) || is_control(i - 1));
  }

  void close_call(std::size_t name, std::size_t close) {
    if (is_control(close)) ++statement_;
    if (body_.is_any(name - 1, {".", "->"})) return;
    if (body_.at(name) == ">" && body_.is_any(name - 3, {"max", "min"}) && group_size(body_.at(name - 1)) &&
        body_.at(name - 2) == "<" && !of_preamble_.contains(body_.at(name - 3))) {
      body_.refuse(body_.at(name - 3),
                   text("over a group, write a{}<{}>(v) in a row kernel", body_.at(name - 3), body_.at(name - 1)));
    }
    if (is_rowwise_ && is_reduction(name, close)) {
      mark_reduction(name, close);
    } else if (written_tables_.contains(body_.at(name)) && body_.at(name - 1) != "::" && is_only_read(name, close)) {
      replacements_[close] = ").kiln_value";
    }
  }

  [[nodiscard]] bool is_reduction(std::size_t name, std::size_t close) const {
    if (!is_reduction_name(body_.at(name))) return false;
    if (body_.at(name - 1) == "::") return body_.at(name - 2) == "kiln";
    return !hidden_.contains(body_.at(name)) && !is_declarator(name, close);
  }

  // As in `T sum(0);` and `T n(0), sum(0);`.
  [[nodiscard]] bool is_declarator(std::size_t name, std::size_t close) const {
    if (body_.is_name(name - 1)) {
      return !macros_.contains(body_.at(name - 1)) &&
             !body_.is_any(name - 1, {"return", "else", "do", "and", "or", "not", "sizeof"});
    }
    return body_.at(name - 1) == "," && body_.is_any(close + 1, {",", ";", ""}) &&
           (open_.empty() || open_.back().has_semicolon);
  }

  [[nodiscard]] bool has_semicolon(std::size_t open) const {
    std::size_t i = open + 1;
    while (i < body_.partner(open) && body_.at(i) != ";") i = std::max(i, body_.partner(i)) + 1;
    return i < body_.partner(open);
  }

  // A table's element that is certainly not written there can be a plain value, which any template takes.
  [[nodiscard]] bool is_only_read(std::size_t name, std::size_t close) const {
    if (body_.is_any(name - 1, {"++", "--"}) ||
        body_.is_any(close + 1, {"=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>=", "++", "--"}))
      return false;
    if (open_.empty() || !body_.is_any(name - 1, {"(", ","}) || !body_.is_any(close + 1, {")", ","})) return true;
    const std::size_t callee = open_.back().open - 1;
    const bool is_target = body_.at(callee).starts_with("atomic_") && body_.at(name - 1) == "(";
    return (body_.is_name(callee) || body_.at(callee) == ">") && !is_target && !macros_.contains(body_.at(callee));
  }

  void erase_qualifier(std::size_t name) {
    for (std::size_t i = name - (body_.at(name - 3) == "::" ? 3 : 2); i < name; ++i) replacements_[i] = "";
  }

  int take_group(std::size_t name) {
    const std::string_view function = body_.at(name);
    const std::optional<int> size = group_size(body_.at(name + 2));
    if (yields(function))
      body_.refuse(function, text("{} takes a whole row; for groups, reshape so that each is a row", function));
    if (!size) body_.refuse(function, text("in {}<n>, {}", function, group_rule));
    for (std::size_t i = name + 1; i <= name + 3; ++i) replacements_[i] = "";
    return *size;
  }

  void mark_reduction(std::size_t name, std::size_t close) {
    if (marked_.reductions.size() == most_reductions)
      body_.refuse(body_.at(name), text("there are more than {} reductions, which is the limit", most_reductions));
    const std::string_view function = body_.at(name);
    const int nth = marked_.count(function);
    const std::size_t open = body_.partner(close);
    if (function == "cumsum" && nth == device::most_scans)
      body_.refuse(function, text("there are more than {} calls of cumsum, which is the limit", nth));
    if (takes_count(function) && open == name + 1)
      body_.refuse(function, text("write {}<k>(v), with a constant k", function));
    const int group = open > name + 1 && !takes_count(function) ? take_group(name) : 0;
    if (body_.at(name - 1) == "::") erase_qualifier(name);
    replacements_[name] = text("KILN_REDUCE({}, {}, {}, {}", marked_.reductions.size(), statement_, function,
                               takes_count(function)  ? "::kiln::device::Constant"
                               : function == "row_at" ? text("KilnLookup<{}>{{kiln_position}}, ", nth)
                                                      : "");
    replacements_[open] = takes_count(function) ? "{}, " : "";
    marked_.reductions.push_back({std::string(function), body_.line_of(name), name, close, true, group});
    mentioned_.erase(name);
    needs_stop_ = true;
  }

  // A pass ends soon after its reduction, since what follows would run on a result that isn't there yet.
  void end_statement(std::size_t i) {
    if (!needs_stop_ || body_.at(i + 1) == "else" || (has_do_ && body_.at(i + 1) == "while")) return;
    const bool is_past_all = open_.empty() && !may_jump_;
    replacements_[i] = is_past_all ? text("{} KILN_STOP_AFTER({}) ", body_.at(i), marked_.reductions.size() - 1)
                                   : text("{} KILN_STOP_IF_DONE ", body_.at(i));
    needs_stop_ = !is_past_all;
  }

  const UserText& body_;
  bool is_rowwise_;
  std::set<std::string_view> macros_, hidden_, of_preamble_, written_tables_, constants_;
  std::set<std::size_t> mentioned_;  // The yielding names of this statement that are no reductions.
  bool unrolls_ = false;
  bool has_do_ = false;
  bool may_jump_ = false;
  std::vector<Bracket> open_;
  int statement_ = 0;
  bool needs_stop_ = false;
  std::map<std::size_t, std::string> replacements_;
  MarkedBody marked_;
};

void refuse_thread_code(const UserText& code) {
  for (std::size_t i = 0; i < code.size(); ++i) {
    const bool is_place = code.is_any(i, {"threadIdx", "blockIdx", "blockDim", "gridDim"}) && code.at(i + 1) == ".";
    if (is_place || code.at(i).starts_with("__shfl_") || code.at(i).starts_with("__syncthreads") ||
        code.is_any(i, {"__shared__", "__syncwarp", "__ballot_sync", "__any_sync", "__all_sync", "__activemask"})) {
      code.refuse(code.at(i), text("a body computes one element, and has no {}; its place is flat_index() or coord(d), "
                                   "and a rowwise kernel can reduce",
                                   code.at(i)));
    }
  }
}

}  // namespace

bool is_reduction_name(std::string_view name) { return std::ranges::count(reduction_names, name) > 0 || yields(name); }

bool is_draw_name(std::string_view name) {
  return name == "random_bits" || name == "uniform" || name == "normal" || name == "gumbel";
}

MarkedBody mark_body(const UserText& body, const UserText& preamble, const Signature& signature, bool is_rowwise) {
  refuse_thread_code(preamble);
  refuse_thread_code(body);
  MarkedBody marked = BodyMarker(body, preamble, signature, is_rowwise).mark();
  share_passes(body, preamble, signature, marked.reductions);
  return marked;
}

}  // namespace kiln::detail
