#include "cache/file_names.h"

#include <cstddef>
#include <random>

namespace kiln::cache {
namespace {

constexpr std::string_view hex_digits = "0123456789abcdef";
constexpr std::string_view letters_and_digits = "0123456789abcdefghijklmnopqrstuvwxyz";
constexpr std::string_view entry_suffix = ".kiln";
constexpr std::string_view lock_suffix = ".lock";
constexpr std::string_view temporary_suffix = ".tmp";
constexpr std::size_t random_digits = 16;

bool is_word(std::string_view text, std::string_view alphabet, std::size_t shortest, std::size_t longest) {
  return text.size() >= shortest && text.size() <= longest &&
         text.find_first_not_of(alphabet) == std::string_view::npos;
}

bool drop_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

}  // namespace

bool is_entry_name(std::string_view name) {
  const std::size_t dot = name.find('.');
  return dot != std::string_view::npos && is_word(name.substr(0, dot), hex_digits, 32, 64) &&
         is_word(name.substr(dot + 1), letters_and_digits, 1, 16);
}

std::string entry_file_name(std::string_view name) { return std::string(name).append(entry_suffix); }

std::string lock_file_name(std::string_view name) { return entry_file_name(name).append(lock_suffix); }

std::string temporary_file_name(std::string_view name) {
  // Process ids repeat across hosts and containers, and a seeded generator repeats after a fork.
  std::random_device source;
  std::uint64_t bits = std::uniform_int_distribution<std::uint64_t>()(source);
  std::string result = entry_file_name(name) + '.';
  for (std::size_t i = 0; i < random_digits; ++i, bits >>= 4) result += hex_digits[bits % 16];
  return result.append(temporary_suffix);
}

FileRole role_of(std::string_view file_name) {
  const std::string_view name = entry_name_of(file_name);
  std::string_view rest = file_name.substr(name.size());
  if (!is_entry_name(name) || !drop_prefix(rest, entry_suffix)) return FileRole::foreign;
  if (rest.empty()) return FileRole::entry;
  if (rest == lock_suffix) return FileRole::lock;
  const bool temporary = drop_prefix(rest, ".") &&
                         is_word(rest.substr(0, random_digits), hex_digits, random_digits, random_digits) &&
                         rest.substr(random_digits) == temporary_suffix;
  return temporary ? FileRole::temporary : FileRole::foreign;
}

std::string_view entry_name_of(std::string_view file_name) {
  return file_name.substr(0, file_name.find('.', file_name.find('.') + 1));
}

}  // namespace kiln::cache
