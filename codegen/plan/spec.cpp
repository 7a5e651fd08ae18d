#include "codegen/plan/spec.h"

#include <algorithm>
#include <type_traits>

#include "templates/arguments.h"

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

std::string_view name_of(const RowSchedule& row) {
  if (row.columns_rank == device::max_rank) return "general";
  if (row.span == Span::relayed) return "relay";
  if (row.scan) return "scan";
  if (row.teams != Teams::along) return "across";
  if (row.ragged) return "ragged";
  if (row.cluster > 1) return "cluster";
  if (row.span != Span::held) return row.span == Span::split ? "split" : "streamed";
  return row.lanes < 32 ? "short" : "held";
}

}  // namespace

std::string_view KernelSpec::schedule_name() const {
  if (index && index->only_checks) return "check";
  if (std::holds_alternative<GeneralSchedule>(schedule)) return "general";
  if (std::holds_alternative<TileSchedule>(schedule)) return "tile";
  if (std::holds_alternative<ExchangeSchedule>(schedule)) return "exchange";
  if (std::holds_alternative<StagedGatherSchedule>(schedule)) return "staged";
  if (const auto* row = std::get_if<RowSchedule>(&schedule)) return name_of(*row);
  return index ? "indexed" : "vector";
}

int KernelSpec::threads() const {
  return std::visit([](const auto& held) { return held.threads; }, schedule);
}

bool KernelSpec::cooperates() const {
  if (const auto* row = std::get_if<RowSchedule>(&schedule)) {
    const auto needs_barrier = [](const OperandSpec& operand) { return operand.staged || operand.role == Role::inout; };
    return row->lanes > 1 || row->span == Span::relayed || (row->has_effects && !row->scan) ||
           std::ranges::any_of(operands, needs_barrier);
  }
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
