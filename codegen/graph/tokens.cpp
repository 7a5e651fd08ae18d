#include "codegen/graph/tokens.h"

#include <llvm/ADT/StringExtras.h>

#include <algorithm>
#include <string>

namespace kiln::detail {
namespace {

bool is_word(char c) { return llvm::isAlnum(c) || c == '_'; }

// The length of `rest` up to and including `end`, which is looked for from `from`; or all of it.
std::size_t through(std::string_view rest, std::string_view end, std::size_t from) {
  const std::size_t found = rest.find(end, from);
  return found == std::string_view::npos ? rest.size() : found + end.size();
}

std::size_t quoted_length(std::string_view rest) {
  std::size_t i = 1;
  while (i < rest.size() && rest[i] != rest[0] && rest[i] != '\n') i += rest[i] == '\\' ? 2 : 1;
  return std::min(i + 1, rest.size());
}

std::size_t raw_string_length(std::string_view rest) {
  const std::size_t open = rest.substr(0, 19).find('(');
  if (open == std::string_view::npos) return 2;
  return through(rest, ")" + std::string(rest.substr(2, open - 2)) + "\"", open);
}

std::size_t number_length(std::string_view rest) {
  std::size_t i = 1;
  for (; i < rest.size(); ++i) {
    const bool exponent_sign =
        (rest[i] == '+' || rest[i] == '-') && std::string_view("eEpP").find(rest[i - 1]) != std::string_view::npos;
    if (!is_word(rest[i]) && rest[i] != '.' && rest[i] != '\'' && !exponent_sign) break;
  }
  return i;
}

std::size_t punctuation_length(std::string_view rest) {
  for (const std::string_view mark : {"<<=", ">>=", "::", "->", "&&", "||", "==", "!=", "<=", ">=",
                                      "+=",  "-=",  "*=", "/=", "%=", "&=", "|=", "^=", "++", "--"}) {
    if (rest.starts_with(mark)) return mark.size();
  }
  return 1;
}

}  // namespace

std::vector<Token> tokenize(std::string_view source) {
  std::vector<Token> tokens;
  while (!source.empty()) {
    const char first = source.front();
    std::size_t length = 1;
    const auto add = [&](Token::Type type, std::size_t size) {
      tokens.push_back({type, source.substr(0, length = size)});
    };
    if (source.starts_with("//")) {
      length = through(source, "\n", 2);
    } else if (source.starts_with("/*")) {
      length = through(source, "*/", 2);
    } else if (source.starts_with("R\"")) {
      add(Token::Type::literal, raw_string_length(source));
    } else if (first == '"' || first == '\'') {
      add(Token::Type::literal, quoted_length(source));
    } else if (llvm::isDigit(first) || (first == '.' && source.size() > 1 && llvm::isDigit(source[1]))) {
      add(Token::Type::literal, number_length(source));
    } else if (is_word(first)) {
      add(Token::Type::identifier,
          static_cast<std::size_t>(std::ranges::find_if_not(source, is_word) - source.begin()));
    } else if (!llvm::isSpace(first)) {
      add(Token::Type::punctuation, punctuation_length(source));
    }
    source.remove_prefix(length);
  }
  return tokens;
}

}  // namespace kiln::detail
