#include "codegen/body/syntax.h"

#include <llvm/ADT/StringRef.h>

#include <algorithm>
#include <numeric>

#include "core/text.h"
#include "kiln/error.h"

namespace kiln::detail {
namespace {

// What compilers allow too. It bounds every recursion over a body.
constexpr int deepest = 256;

const char* end_of_directive(llvm::StringRef rest) {
  for (llvm::StringRef line; !rest.empty();) {
    std::tie(line, rest) = rest.split('\n');
    if (!line.rtrim().endswith("\\") || rest.empty()) return line.end();
  }
  return rest.end();
}

}  // namespace

Preprocessed split_directives(std::string_view source) {
  const std::vector<Token> all = tokenize(source);
  Preprocessed text;
  int open_ifs = 0;
  for (auto token = all.begin(); token != all.end();) {
    if (token->text != "#") {
      text.tokens.push_back(*token++);
      text.under_if.push_back(open_ifs > 0);
      continue;
    }
    const char* end = end_of_directive(source.substr(token->text.data() - source.data()));
    const auto next = std::find_if(token + 1, all.end(), [&](const Token& later) { return later.text.data() >= end; });
    const std::string_view word = next - token > 1 ? token[1].text : "";
    open_ifs += word.starts_with("if") ? 1 : word == "endif" ? -1 : 0;
    if (word == "define" && next - token > 2) {
      std::vector<Token>& replacement = text.macros[token[2].text];
      replacement.insert(replacement.end(), token + 3, next);
    }
    token = next;
  }
  return text;
}

BodySyntax::BodySyntax(std::string_view kernel, std::string_view body)
    : kernel_(kernel), body_(body), text_(split_directives(body)), partner_(size()) {
  match_brackets();
  root_ = parse_block({0, size()}, 0);
}

bool BodySyntax::is_any(std::size_t i, std::initializer_list<std::string_view> words) const {
  return std::ranges::count(words, at(i)) > 0;
}

void BodySyntax::refuse(std::string_view token, std::string_view cause) const {
  fail<CompileError>("{}: at line {} of the body: {}", kernel_, 1 + std::count(body_.data(), token.data(), '\n'),
                     cause);
}

void BodySyntax::match_brackets() {
  std::iota(partner_.begin(), partner_.end(), 0);
  std::vector<std::size_t> open;
  for (std::size_t i = 0; i < size(); ++i) {
    if (is_any(i, {"(", "[", "{"})) {
      open.push_back(i);
      if (open.size() > deepest) refuse(at(i), "brackets nest too deeply");
    } else if (is_any(i, {")", "]", "}"})) {
      if (open.empty() || at(open.back()) != (at(i) == ")" ? "(" : at(i) == "]" ? "[" : "{"))
        refuse(at(i), in_quotes(at(i)) + " closes nothing");
      std::swap(partner_[i], partner_[open.back()]);
      open.pop_back();
    }
  }
  if (!open.empty()) refuse(at(open.back()), in_quotes(at(open.back())) + " is never closed");
}

Statement BodySyntax::parse_block(TokenRange inside, int depth) const {
  Statement block{.form = Statement::Form::block, .end = inside.end + 1};
  for (std::size_t next = inside.begin; next < inside.end; next = block.children.back().end) {
    block.children.push_back(parse(next, inside.end, depth + 1));
  }
  return block;
}

Statement BodySyntax::parse(std::size_t begin, std::size_t limit, int depth) const {
  if (depth > deepest) refuse(at(begin), "statements nest too deeply");
  if (at(begin) == "{") return parse_block({begin + 1, partner(begin)}, depth);
  Statement statement{.end = begin};
  const auto add_child = [&](std::size_t from) {
    statement.end = from;
    if (from < limit) statement.end = statement.children.emplace_back(parse(from, limit, depth + 1)).end;
  };
  const std::size_t open = begin + (at(begin + 1) == "constexpr" ? 2 : 1);
  if (is_any(begin, {"if", "switch", "for", "while"}) && at(open) == "(") {
    statement.form = is_any(begin, {"if", "switch"}) ? Statement::Form::branch : Statement::Form::loop;
    statement.head = {open + 1, partner(open)};
    add_child(partner(open) + 1);
    if (at(begin) == "if" && at(statement.end) == "else") add_child(statement.end + 1);
  } else if (at(begin) == "do") {
    // Its "while (...);" reads as a loop of its own.
    statement.form = Statement::Form::loop;
    add_child(begin + 1);
    add_child(statement.end);
    if (statement.children.size() == 2) statement.head = statement.children[1].head;
  } else {
    while (statement.end < limit && at(statement.end) != ";") statement.end = partner(statement.end) + 1;
    statement.head = {begin, statement.end};
    statement.end = std::min(statement.end + 1, limit);
  }
  return statement;
}

bool BodySyntax::holds_code(std::size_t i) const {
  if (at(i) != "{") return false;
  for (std::size_t inner = i + 1; inner < partner(i); inner = partner(inner) + 1) {
    if (is_any(inner, {";", "if", "switch", "for", "while"})) return true;
  }
  return at(i - 1) == ")" && at(i + 1) == "{";
}

// `open` itself, unless it is a "<" that plainly starts template arguments.
std::size_t BodySyntax::end_of_template_arguments(std::size_t open) const {
  constexpr std::size_t longest = 64;
  if (at(open) != "<" || !is_name(open - 1)) return open;
  int depth = 0;
  for (std::size_t i = open; i < std::min(size(), open + longest); i = partner(i) + 1) {
    depth += at(i) == "<" ? 1 : at(i) == ">" ? -1 : 0;
    if (depth == 0) return i;
    if (is_any(i, {";", ")", "]", "}", "=", "?"})) break;
  }
  return open;
}

std::vector<TokenRange> BodySyntax::split_at_commas(TokenRange range) const {
  std::vector<TokenRange> pieces{range};
  int questions = 0;
  for (std::size_t i = range.begin; i < range.end; i = partner(end_of_template_arguments(i)) + 1) {
    questions = std::max(0, questions + (at(i) == "?" ? 1 : at(i) == ":" ? -1 : 0));
    if (!is_any(i, {",", ";"}) || questions > 0) continue;
    pieces.back().end = i;
    pieces.push_back({i + 1, range.end});
  }
  return pieces;
}

}  // namespace kiln::detail
