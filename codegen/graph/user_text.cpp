#include "codegen/graph/user_text.h"

#include <llvm/ADT/StringRef.h>

#include <algorithm>
#include <numeric>

#include "core/text.h"
#include "kiln/error.h"

namespace kiln::detail {
namespace {

const char* end_of_directive(llvm::StringRef rest) {
  for (llvm::StringRef line; !rest.empty();) {
    std::tie(line, rest) = rest.split('\n');
    if (!line.rtrim().endswith("\\") || rest.empty()) return line.end();
  }
  return rest.end();
}

// Where a comment starts that is never closed, or npos.
std::size_t open_comment(std::string_view source) {
  const std::string probed = std::string(source) + "\nend";
  const std::vector<Token> tokens = tokenize(probed);
  const std::size_t read = tokens.empty() ? 0 : tokens.back().text.end() - probed.data();
  return read < probed.size() ? std::min(source.find("/*", read), source.size()) : std::string_view::npos;
}

}  // namespace

UserText::UserText(std::string_view kernel, std::string_view part, std::string_view source, bool after_directives)
    : kernel_(kernel), part_(part), source_(source) {
  if (const std::size_t comment = open_comment(source); comment != std::string_view::npos)
    refuse(source.substr(comment), "a comment is never closed");
  const std::vector<Token> all = tokenize(source);
  for (auto token = all.begin(); token != all.end();) {
    if (token->text != "#") {
      tokens_.push_back(*token++);
      continue;
    }
    has_directives_ = true;
    const char* end = end_of_directive(source.substr(token->text.data() - source.data()));
    const auto next = std::find_if(token + 1, all.end(), [&](const Token& later) { return later.text.data() >= end; });
    if (next - token > 2 && token[1].text == "define") macros_.insert(token[2].text);
    token = next;
  }
  match_brackets(!has_directives_ && !after_directives);
}

void UserText::match_brackets(bool must_match) {
  constexpr std::string_view opening = "([{", closing = ")]}";
  partners_.resize(size());
  std::iota(partners_.begin(), partners_.end(), 0);
  std::vector<std::size_t> open;
  for (std::size_t i = 0; i < size(); ++i) {
    if (opening.find(at(i)[0]) != std::string_view::npos) open.push_back(i);
    const std::size_t kind = closing.find(at(i)[0]);
    if (kind == std::string_view::npos) continue;
    if (!open.empty() && at(open.back())[0] == opening[kind]) {
      std::swap(partners_[i], partners_[open.back()]);
      open.pop_back();
    } else if (must_match) {
      refuse(at(i), in_quotes(at(i)) + " closes nothing");
    }
  }
  if (must_match && !open.empty()) refuse(at(open.back()), in_quotes(at(open.back())) + " is never closed");
}

bool UserText::is_any(std::size_t i, std::initializer_list<std::string_view> words) const {
  return std::ranges::count(words, at(i)) > 0;
}

int UserText::line_of(std::size_t i) const {
  return 1 + static_cast<int>(std::count(source_.data(), at(i).data(), '\n'));
}

std::vector<std::size_t> UserText::functions() const {
  std::vector<std::size_t> names;
  for (std::size_t i = 0; i < size(); i = std::max(i, partner(i)) + 1) {
    if (is_name(i) && at(i + 1) == "(" && (is_name(i - 1) || is_any(i - 1, {">", "*", "&", ")"}))) names.push_back(i);
  }
  return names;
}

void UserText::refuse(std::string_view token, std::string_view cause) const {
  fail<CompileError>("{}: at line {} of the {}: {}", kernel_, 1 + std::count(source_.data(), token.data(), '\n'), part_,
                     cause);
}

}  // namespace kiln::detail
