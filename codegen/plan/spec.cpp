#include "codegen/plan/spec.h"

#include <type_traits>

namespace kiln::detail {
namespace {

template <class T>
void append(std::string& key, const T& value) {
  if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
    key.append(reinterpret_cast<const char*>(&value), sizeof value);
  } else if constexpr (requires { value.fields(); }) {
    std::apply([&](const auto&... field) { (append(key, field), ...); }, value.fields());
  } else if constexpr (requires { value.has_value(); }) {
    append(key, value.has_value());
    if (value) append(key, *value);
  } else if constexpr (requires { value.valueless_by_exception(); }) {
    append(key, static_cast<std::uint8_t>(value.index()));
    std::visit([&](const auto& held) { append(key, held); }, value);
  } else {
    append(key, static_cast<std::uint32_t>(value.size()));
    for (const auto& item : value) append(key, item);
  }
}

}  // namespace

std::string_view KernelSpec::schedule_name() const {
  if (index && index->only_checks) return "check";
  if (std::holds_alternative<GeneralSchedule>(schedule)) return "general";
  if (std::holds_alternative<TileSchedule>(schedule)) return "tile";
  if (std::holds_alternative<StagedGatherSchedule>(schedule)) return "staged";
  return index ? "indexed" : "vector";
}

int KernelSpec::threads() const {
  return std::visit([](const auto& held) { return held.threads; }, schedule);
}

bool KernelSpec::cooperates() const {
  const bool walks =
      std::holds_alternative<GeneralSchedule>(schedule) || std::holds_alternative<VectorSchedule>(schedule);
  return !walks || (index && index->only_checks);
}

std::string KernelSpec::key() const {
  std::string key;
  key.reserve(256);
  append(key, *this);
  return key;
}

}  // namespace kiln::detail
