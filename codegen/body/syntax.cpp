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

// One text of a kernel, to place mistakes in.
struct Part {
  std::string_view kernel;
  std::string_view source;
  std::string_view name;

  [[noreturn]] void refuse(std::string_view token, std::string_view cause) const {
    fail<CompileError>("{}: at line {} of the {}: {}", kernel, 1 + std::count(source.data(), token.data(), '\n'), name,
                       cause);
  }
};

std::vector<std::size_t> match_brackets(const Part& part, const std::vector<Token>& tokens, std::size_t most_open) {
  constexpr std::string_view opening = "([{", closing = ")]}";
  std::vector<std::size_t> partners(tokens.size());
  std::iota(partners.begin(), partners.end(), 0);
  std::vector<std::size_t> open;
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    const std::string_view token = tokens[i].text;
    if (opening.find(token[0]) != std::string_view::npos) {
      open.push_back(i);
      if (open.size() > most_open) part.refuse(token, "brackets nest too deeply");
    } else if (const std::size_t kind = closing.find(token[0]); kind != std::string_view::npos) {
      if (open.empty() || tokens[open.back()].text[0] != opening[kind])
        part.refuse(token, in_quotes(token) + " closes nothing");
      std::swap(partners[i], partners[open.back()]);
      open.pop_back();
    }
  }
  if (!open.empty()) part.refuse(tokens[open.back()].text, in_quotes(tokens[open.back()].text) + " is never closed");
  return partners;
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

void require_closed(std::string_view kernel, std::string_view body, std::string_view preamble) {
  // With #if or macros, brackets that don't match here may still match for the compiler.
  bool has_directives = false;
  for (const auto& [name, source] : {std::pair("preamble", preamble), std::pair("body", body)}) {
    const std::string probed = std::string(source) + "\nend";
    const std::vector<Token> tokens = tokenize(probed);
    const Part part{kernel, probed, name};
    const std::size_t read = tokens.empty() ? 0 : tokens.back().text.end() - part.source.begin();
    if (read < probed.size())
      part.refuse(part.source.substr(std::min(probed.find("/*", read), probed.size())), "a comment is never closed");
    has_directives |= std::ranges::count(tokens, "#", &Token::text) > 0;
    if (!has_directives) match_brackets(part, tokens, tokens.size());
  }
}

BodySyntax::BodySyntax(std::string_view kernel, std::string_view body)
    : kernel_(kernel), body_(body), text_(split_directives(body)) {
  partner_ = match_brackets({kernel, body, "body"}, text_.tokens, deepest);
  root_ = parse_block({0, size()}, 0);
}

bool BodySyntax::is_any(std::size_t i, std::initializer_list<std::string_view> words) const {
  return std::ranges::count(words, at(i)) > 0;
}

void BodySyntax::refuse(std::string_view token, std::string_view cause) const {
  Part{kernel_, body_, "body"}.refuse(token, cause);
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
