// A body or preamble as tokens. It is never parsed: the compiler decides what it means.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <set>
#include <string_view>
#include <vector>

#include "codegen/graph/tokens.h"

namespace kiln::detail {

class UserText {
 public:
  // `part` is "body" or "preamble". Throws CompileError for a comment or bracket that is not closed, which would
  // swallow generated code. Brackets are left to the compiler if this text or an earlier one has directives.
  UserText(std::string_view kernel, std::string_view part, std::string_view source, bool after_directives = false);

  [[nodiscard]] std::string_view source() const { return source_; }
  // These leave out the lines of directives. A place before the first token or after the last holds nothing.
  [[nodiscard]] std::size_t size() const { return tokens_.size(); }
  [[nodiscard]] std::string_view at(std::size_t i) const { return i < size() ? tokens_[i].text : ""; }
  [[nodiscard]] bool is_name(std::size_t i) const { return i < size() && tokens_[i].is_identifier(); }
  [[nodiscard]] bool is_literal(std::size_t i) const { return i < size() && tokens_[i].type == Token::Type::literal; }
  [[nodiscard]] bool is_any(std::size_t i, std::initializer_list<std::string_view> words) const;
  // The bracket that matches this one, or else `i`.
  [[nodiscard]] std::size_t partner(std::size_t i) const { return i < size() ? partners_[i] : i; }
  [[nodiscard]] int line_of(std::size_t i) const;

  [[nodiscard]] bool has_directives() const { return has_directives_; }
  [[nodiscard]] const std::set<std::string_view>& macros() const { return macros_; }
  // The places of the names of the functions that it declares outside any braces.
  [[nodiscard]] std::vector<std::size_t> functions() const;

  // Throws CompileError.
  [[noreturn]] void refuse(std::string_view token, std::string_view cause) const;

 private:
  void match_brackets(bool must_match);

  std::string_view kernel_, part_, source_;
  std::vector<Token> tokens_;
  std::vector<std::size_t> partners_;
  std::set<std::string_view> macros_;
  bool has_directives_ = false;
};

}  // namespace kiln::detail
