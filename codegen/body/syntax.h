// As much of a body's structure as can be told without compiling it: macros, brackets and statements.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <string_view>
#include <vector>

#include "codegen/call/tokens.h"

namespace kiln::detail {

// Tokens, by their places.
struct TokenRange {
  std::size_t begin = 0;
  std::size_t end = 0;
};

struct Statement {
  enum class Form : std::uint8_t { simple, block, branch, loop };

  Form form = Form::simple;
  TokenRange head;  // All of a simple statement; otherwise what is in its parentheses.
  std::vector<Statement> children;
  std::size_t end = 0;
};

// A text's tokens, apart from its preprocessor directives.
struct Preprocessed {
  std::vector<Token> tokens;
  std::vector<bool> under_if;
  std::map<std::string_view, std::vector<Token>> macros;
};

Preprocessed split_directives(std::string_view source);

// Throws CompileError for a comment or bracket that would take in the generated code after it, where a
// compiler would blame a line that the user never wrote.
void require_closed(std::string_view kernel, std::string_view body, std::string_view preamble);

class BodySyntax {
 public:
  // Throws CompileError for brackets that don't match or nest too deeply.
  BodySyntax(std::string_view kernel, std::string_view body);

  [[nodiscard]] std::string_view body() const { return body_; }
  [[nodiscard]] const Preprocessed& text() const { return text_; }
  [[nodiscard]] std::size_t size() const { return text_.tokens.size(); }
  [[nodiscard]] const Statement& root() const { return root_; }

  // Empty for a place that is outside the body.
  [[nodiscard]] std::string_view at(std::size_t i) const { return i < size() ? text_.tokens[i].text : ""; }
  [[nodiscard]] bool is_any(std::size_t i, std::initializer_list<std::string_view> words) const;
  [[nodiscard]] bool is_name(std::size_t i) const { return i < size() && text_.tokens[i].is_identifier(); }
  [[nodiscard]] bool opens(std::size_t i) const { return i < size() && partner_[i] > i; }
  // The bracket that matches this one; for any other token, itself.
  [[nodiscard]] std::size_t partner(std::size_t i) const { return partner_[i]; }
  // Whether these are the braces of a lambda or a class, not of a list.
  [[nodiscard]] bool holds_code(std::size_t i) const;
  // Cuts at the commas and semicolons that are outside brackets, template arguments and the middle of a ?:.
  [[nodiscard]] std::vector<TokenRange> split_at_commas(TokenRange range) const;

  // Throws CompileError, with the line of a token that points into the body.
  [[noreturn]] void refuse(std::string_view token, std::string_view cause) const;

 private:
  [[nodiscard]] Statement parse(std::size_t begin, std::size_t limit, int depth) const;
  [[nodiscard]] Statement parse_block(TokenRange inside, int depth) const;
  [[nodiscard]] std::size_t end_of_template_arguments(std::size_t open) const;

  std::string_view kernel_;
  std::string_view body_;
  Preprocessed text_;
  std::vector<std::size_t> partner_;
  Statement root_;
};

}  // namespace kiln::detail
