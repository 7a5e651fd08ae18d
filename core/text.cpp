#define FMT_HEADER_ONLY
#include "core/text.h"

#include <fmt/format.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringRef.h>

#include <algorithm>
#include <cstdio>

namespace kiln::detail {

std::string format_text(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

std::string list_text(std::span<const std::int64_t> items) {
  std::string list;
  for (const std::int64_t item : items) list += (list.empty() ? "" : ", ") + std::to_string(item);
  return "[" + list + "]";
}

std::string joined(const std::vector<std::string>& items, std::string_view separator) {
  return llvm::join(items, separator);
}

std::string normalized(std::string_view name) { return llvm::StringRef(name).trim().lower(); }

std::string in_quotes(std::string_view text) {
  constexpr std::size_t longest = 200;
  std::string result = "\"";
  for (const char c : text.substr(0, longest)) {
    const auto byte = static_cast<unsigned char>(c);
    if (c == '"' || c == '\\') result += '\\';
    result += byte < 0x20 || byte == 0x7f ? fmt::format("\\{:03o}", byte) : std::string(1, c);
  }
  return result + (text.size() > longest ? "...\"" : "\"");
}

std::string as_identifier(std::string_view text) {
  std::string identifier(text.substr(0, 48));
  std::ranges::replace_if(
      identifier, [](char c) { return !llvm::isAlnum(c); }, '_');
  return identifier.empty() ? "kernel" : identifier;
}

std::string suggestion(std::string_view given, std::span<const std::string_view> known) {
  if (known.empty()) return "";
  const std::string start = normalized(given.substr(0, 64));
  const auto distance = [&](std::string_view name) {
    // Two letters swapped count as two edits, so a tie goes to the name that has the same letters.
    return std::pair(llvm::StringRef(start).edit_distance(name), !std::ranges::is_permutation(start, name));
  };
  const std::string_view nearest = *std::ranges::min_element(known, {}, distance);
  const auto [edits, has_other_letters] = distance(nearest);
  const bool is_unlike = has_other_letters && 2 * std::size_t{edits} > std::max(start.size(), nearest.size());
  if (is_unlike && known.size() <= 8) return "; the choices are " + joined({known.begin(), known.end()});
  return "; did you mean " + in_quotes(nearest) + "?";
}

void print_line(std::string_view message) {
  const std::string line = "kiln: " + std::string(message) + "\n";
  std::fwrite(line.data(), 1, line.size(), stderr);
}

}  // namespace kiln::detail
