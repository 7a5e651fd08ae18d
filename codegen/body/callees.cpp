#include "codegen/body/callees.h"

#include <algorithm>
#include <set>

namespace kiln::detail {
namespace {

using Callees = std::map<std::string_view, Callee>;

bool is_among(std::string_view token, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, token) > 0;
}

// The references, pointers and arrays that are not const. None, unless a function's body follows the parentheses.
std::uint64_t writable_parameters(const std::vector<Token>& tokens, std::size_t open) {
  std::uint64_t writable = 0;
  std::uint64_t parameter = 1;
  bool is_const = false;
  for (std::size_t i = open + 1; i + 1 < tokens.size() && tokens[i].text != "("; ++i) {
    const std::string_view token = tokens[i].text;
    if (token == ")") return is_among(tokens[i + 1].text, {"{", "->", "const", "noexcept", "mutable"}) ? writable : 0;
    if (token == ",") parameter <<= 1;
    is_const = token == "const" || (is_const && token != ",");
    if (!is_const && is_among(token, {"&", "*", "["})) writable |= parameter;
  }
  return 0;
}

void add_functions(const std::vector<Token>& tokens, Callees& callees) {
  std::string_view lambda;
  for (std::size_t i = 1; i + 1 < tokens.size(); ++i) {
    const std::string_view before = tokens[i - 1].text;
    if (tokens[i].text == "=" && tokens[i + 1].text == "[") lambda = before;
    if (tokens[i].text != "(" || is_among(before, {"if", "constexpr", "for", "while", "switch"})) continue;
    if (const std::uint64_t writable = writable_parameters(tokens, i))
      callees[before == "]" ? lambda : before].written_arguments |= writable;
  }
}

Callee read_macro(std::string_view name, const std::vector<Token>& text) {
  Callee macro;
  std::set<std::string_view> parameters;
  bool in_parameters = !text.empty() && text[0].text == "(" && text[0].text.data() == name.data() + name.size();
  for (const Token& token : text) {
    in_parameters &= token.text != ")";
    if (in_parameters) parameters.insert(token.text);
    if (token.is_identifier() && !parameters.contains(token.text)) macro.names.push_back(token.text);
    if (is_assignment(token.text)) macro.written_arguments = ~std::uint64_t{0};
  }
  return macro;
}

}  // namespace

Callees find_callees(const Preprocessed& preamble, const Preprocessed& body) {
  Callees callees;
  for (const Preprocessed* text : {&preamble, &body}) {
    add_functions(text->tokens, callees);
    for (const auto& [name, replacement] : text->macros) callees[name] = read_macro(name, replacement);
  }
  return callees;
}

bool is_assignment(std::string_view token) {
  return is_among(token, {"=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>="});
}

}  // namespace kiln::detail
