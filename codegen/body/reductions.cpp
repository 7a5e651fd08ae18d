#include "codegen/body/reductions.h"

#include <algorithm>
#include <set>

#include "core/text.h"

namespace kiln::detail {
namespace {

// Compile time grows with the square of their number.
constexpr std::size_t most_reductions = 32;

// What a macro's use can do to the code around it.
enum class Sway : std::uint8_t { none, statement, rest_of_body };

class ReductionFinder {
 public:
  ReductionFinder(const BodySyntax& syntax, std::string_view preamble, const Signature& signature) : syntax_(syntax) {
    const Preprocessed helpers = split_directives(preamble);
    for (const Parameter& parameter : signature.parameters) plain_names_.erase(parameter.name);
    hide_helpers(helpers.tokens);
    for (std::size_t i = 0; i < syntax.size(); ++i) {
      if (syntax.at(i + 1) == "=" && syntax.at(i + 2) == "[") plain_names_.erase(syntax.at(i));
    }
    read_macros({&helpers, &syntax.text()});
  }

  std::vector<Reduction> find() && {
    visit(syntax_.root(), "");
    for (std::size_t i = 0; i < syntax_.size() && !found_.empty(); ++i) {
      if (syntax_.at(i) == "goto") syntax_.refuse(syntax_.at(i), "a body with reductions can't have a goto");
    }
    return std::move(found_);
  }

 private:
  static std::set<std::string_view> all_names() {
    return {"sum", "prod", "mean", "amax",      "amin",   "argmax",      "argmin",
            "any", "all",  "var",  "logsumexp", "reduce", "kiln_powers", "kiln_moments"};
  }

  void hide_helpers(const std::vector<Token>& tokens) {
    int depth = 0;
    for (std::size_t i = 0; i + 1 < tokens.size(); ++i) {
      depth += tokens[i].text == "{" ? 1 : tokens[i].text == "}" ? -1 : 0;
      if (depth == 0 && tokens[i + 1].text == "(") plain_names_.erase(tokens[i].text);
    }
  }

  static Sway sway_of(const std::vector<Token>& replacement) {
    Sway sway = Sway::none;
    int depth = 0;
    for (const Token& token : replacement) {
      const auto is_any = [&](std::initializer_list<std::string_view> words) {
        return std::ranges::count(words, token.text) > 0;
      };
      depth += is_any({"{", "("}) ? 1 : is_any({"}", ")"}) ? -1 : 0;
      if (is_any({"return", "goto"}) || depth < 0) return Sway::rest_of_body;
      if (is_any({"if", "else", "for", "while", "do", "switch", "["}) ||
          (depth == 0 && is_any({"?", "&&", "||", "and", "or"})))
        sway = Sway::statement;
    }
    return depth != 0 ? Sway::rest_of_body : sway;
  }

  void read_macros(std::initializer_list<const Preprocessed*> texts) {
    std::multimap<std::string_view, std::string_view> users;
    std::vector<std::string_view> changed;
    for (const Preprocessed* text : texts) {
      for (const auto& [name, replacement] : text->macros) {
        plain_names_.erase(name);
        macros_[name] = std::max(macros_[name], sway_of(replacement));
        changed.push_back(name);
        for (const Token& token : replacement) users.emplace(token.text, name);
      }
    }
    for (const std::string_view name : plain_names_) {
      for (auto [use, end] = users.equal_range(name); use != end; ++use) {
        if (use->first.data()[name.size()] == '(') reducing_macros_.insert(use->second);
      }
    }
    while (!changed.empty()) {
      const std::string_view name = changed.back();
      changed.pop_back();
      for (auto [use, end] = users.equal_range(name); use != end; ++use) {
        if (macros_[use->second] >= macros_[name]) continue;
        macros_[use->second] = macros_[name];
        changed.push_back(use->second);
      }
    }
  }

  // Where the reduction that is named at `i` begins, if it is one.
  [[nodiscard]] std::optional<std::size_t> reduction_at(std::size_t i) const {
    if (syntax_.at(i + 1) != "(") return std::nullopt;
    if (syntax_.at(i - 1) == "::") {
      if (syntax_.at(i - 2) != "kiln" || !names_.contains(syntax_.at(i))) return std::nullopt;
      return syntax_.at(i - 3) == "::" ? i - 3 : i - 2;
    }
    const bool is_declared = syntax_.is_name(i - 1) &&
                             !syntax_.is_any(i - 1, {"return", "else", "do", "and", "or", "not", "sizeof"}) &&
                             !macros_.contains(syntax_.at(i - 1));
    const bool is_plain = !is_declared && !syntax_.is_any(i - 1, {".", "->"});
    return is_plain && plain_names_.contains(syntax_.at(i)) ? std::optional(i) : std::nullopt;
  }

  // `under` says why a reduction can't be here, or is empty.
  void visit(const Statement& statement, std::string_view under) {
    using Form = Statement::Form;
    if (under.empty() && statement.form == Form::loop) under = "under a loop";
    scan(statement.head, under, statement.end, false);
    if (under.empty() && statement.form == Form::branch) under = "under a branch";
    for (const Statement& child : statement.children) visit(child, under);
  }

  void scan(TokenRange range, std::string_view outer, std::size_t statement_end, bool in_lambda) {
    for (const TokenRange piece : syntax_.split_at_commas(range)) {
      std::string_view under = outer;
      for (std::size_t i = piece.begin; i < piece.end; i = syntax_.partner(i) + 1) {
        const auto macro = macros_.find(syntax_.at(i));
        const bool is_reference = syntax_.at(i - 1) == "auto" || (syntax_.is_name(i + 1) && syntax_.at(i + 2) == "=");
        if (reducing_macros_.contains(syntax_.at(i))) refuse(i, "under a macro");
        if (macro != macros_.end() && macro->second != Sway::none) under = outer = "under a macro";
        if (macro != macros_.end() && macro->second == Sway::rest_of_body)
          too_late_ = "after a macro that may return or open a block";
        if (syntax_.at(i) == "return" && !in_lambda) too_late_ = "after a return";
        if (under.empty() && syntax_.at(i) == "?") under = "under a ?:";
        if (under.empty() && syntax_.is_any(i, {"&&", "||", "and", "or"}) && !is_reference)
          under = "on the right of && or ||";
        if (syntax_.opens(i)) scan_brackets(i, under, statement_end, in_lambda);
      }
    }
  }

  void scan_brackets(std::size_t open, std::string_view under, std::size_t statement_end, bool in_lambda) {
    const bool is_code = syntax_.holds_code(open);
    const bool is_call = syntax_.at(open) == "(";
    const std::string_view inner = !under.empty()                                      ? under
                                   : is_code                                           ? "in a lambda"
                                   : is_call && macros_.contains(syntax_.at(open - 1)) ? "under a macro"
                                   : syntax_.is_any(open - 1, {"sizeof", "decltype"})  ? "in sizeof or decltype"
                                                                                       : "";
    scan({open + 1, syntax_.partner(open)}, inner, statement_end, in_lambda || is_code);
    const std::optional<std::size_t> begin = reduction_at(open - 1);
    if (!begin) return;
    if (!under.empty() || !too_late_.empty()) refuse(open - 1, under.empty() ? too_late_ : under);
    if (syntax_.text().under_if[open]) refuse(open - 1, "under an #if");
    if (found_.size() == most_reductions)
      syntax_.refuse(syntax_.at(open), text("there are more than {} reductions, which is the limit", most_reductions));
    found_.push_back({*begin, open, statement_end});
  }

  [[noreturn]] void refuse(std::size_t name, std::string_view where) const {
    syntax_.refuse(syntax_.at(name), text("a reduction can't be {}, since every element must reach it once; compute {} "
                                          "in a plain statement of its own first",
                                          where, syntax_.at(name)));
  }

  const BodySyntax& syntax_;
  const std::set<std::string_view> names_ = all_names();
  std::set<std::string_view> plain_names_ = names_;  // Those that nothing hides.
  std::map<std::string_view, Sway> macros_;
  std::set<std::string_view> reducing_macros_;
  std::string_view too_late_;
  std::vector<Reduction> found_;
};

}  // namespace

std::vector<Reduction> find_reductions(const BodySyntax& syntax, std::string_view preamble,
                                       const Signature& signature) {
  return ReductionFinder(syntax, preamble, signature).find();
}

std::string number_reductions(const BodySyntax& syntax, const std::vector<Reduction>& reductions) {
  std::map<std::size_t, std::string> replacements;
  std::map<std::size_t, std::size_t> last_of_statement;
  for (std::size_t k = 0; k < reductions.size(); ++k) {
    const Reduction& reduction = reductions[k];
    for (std::size_t i = reduction.begin; i < reduction.open; ++i) replacements[i] = "";
    replacements[reduction.open] = text("KILN_REDUCE({}, {}, ", k, syntax.at(reduction.open - 1));
    last_of_statement[reduction.statement_end - 1] = k;
  }
  for (const auto& [i, k] : last_of_statement) {
    replacements.try_emplace(i, syntax.at(i)).first->second += text(" KILN_STOP_AFTER({})", k);
  }
  std::string numbered;
  const char* copied = syntax.body().data();
  for (const auto& [i, replacement] : replacements) {
    numbered.append(copied, syntax.at(i).data()).append(replacement);
    copied = syntax.at(i).data() + syntax.at(i).size();
  }
  return numbered.append(copied, syntax.body().data() + syntax.body().size());
}

}  // namespace kiln::detail
