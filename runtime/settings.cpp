#include "runtime/settings.h"

#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringRef.h>

#include <charconv>
#include <cmath>
#include <cstdlib>

#include "core/text.h"
#include "kiln/error.h"

namespace kiln::detail {
namespace {

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// Whether the variable is `word`. It may otherwise be empty or `usual`.
bool is_set_to(const char* name, std::string_view word, std::string_view usual) {
  const std::string value = normalized(variable(name));
  if (!value.empty() && value != word && value != usual)
    fail<ValueError>("{} is {}, but must be {}, {} or empty", name, in_quotes(value), word, usual);
  return value == word;
}

template <class ErrorType, class Parse, class Value>
void read_if_set(const char* name, const Parse& parse, Value& setting) {
  try {
    if (!normalized(variable(name)).empty()) setting = parse(variable(name));
  } catch (const ErrorType& error) {
    fail<ErrorType>("{}: {}", name, error.what());
  }
}

std::filesystem::path cache_directory() {
  if (const char* given = std::getenv("KILN_CACHE_DIR")) return given;
  const std::filesystem::path shared = variable("XDG_CACHE_HOME");
  if (shared.is_absolute()) return shared / "kiln";
  const std::filesystem::path home = variable("HOME");
  return home.empty() ? home : home / ".cache" / "kiln";
}

}  // namespace

Settings settings_from_environment() {
  Settings settings;
  read_if_set<DeviceError>(
      "KILN_DEVICE", [](const std::string& name) { return Device(name); }, settings.device);
  read_if_set<ValueError>("KILN_CACHE_MAX", parse_size, settings.cache_max);
  settings.dump = variable("KILN_DUMP");
  settings.log_cache = is_set_to("KILN_LOG", "cache", "none");
  settings.debug = is_set_to("KILN_DEBUG", "1", "0");
  settings.cache_dir = cache_directory();
  settings.record = variable("KILN_RECORD");
  settings.compile = !is_set_to("KILN_COMPILE", "never", "auto");
  settings.nvrtc = variable("KILN_NVRTC");
  if (!variable("KILN_CXX").empty()) settings.host_compiler = variable("KILN_CXX");
  const std::string bundles = variable("KILN_BUNDLES");
  llvm::SmallVector<llvm::StringRef, 4> paths;
  llvm::StringRef(bundles).split(paths, ':', -1, false);
  for (const llvm::StringRef path : paths) settings.bundles.emplace_back(path.str());
  return settings;
}

std::uint64_t parse_size(std::string_view size) {
  const std::string word = normalized(size);
  double amount = -1;
  const char* unit_start =
      std::from_chars(word.data(), word.data() + word.size(), amount, std::chars_format::fixed).ptr;
  llvm::StringRef unit = llvm::StringRef(word).drop_front(unit_start - word.data()).trim();
  if (!unit.consume_back("ib")) unit.consume_back("b");
  const std::size_t power = unit.empty()       ? 0
                            : unit.size() == 1 ? std::string_view(" kmgt").find(unit[0])
                                               : std::string_view::npos;
  const double bytes = power == std::string_view::npos ? -1 : std::ldexp(amount, 10 * static_cast<int>(power));
  if (!(bytes >= 0 && bytes < 0x1p63))
    fail<ValueError>("{} is not a size: expected one like 4096, 200M or 1.5G", in_quotes(size));
  return static_cast<std::uint64_t>(bytes);
}

}  // namespace kiln::detail
