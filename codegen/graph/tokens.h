// Splits C++ text into tokens: enough to find names, brackets and statements, and to pass over comments and literals.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace kiln::detail {

struct Token {
  enum class Type : std::uint8_t { identifier, literal, punctuation };

  Type type;
  std::string_view text;  // Points into the source.

  [[nodiscard]] bool is_identifier() const { return type == Type::identifier; }
};

// Never fails: what is malformed is left for the compiler to report.
std::vector<Token> tokenize(std::string_view source);

}  // namespace kiln::detail
