#include "codegen/emit/spec.h"

#include <algorithm>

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

std::string_view row_schedule_name(const RowSchedule& row, bool scans) {
  if (row.is_general) return "general";
  if (row.span == Span::relayed) return "relay";
  if (scans) return "scan";
  if (row.teams != Teams::along) return "across";
  if (row.ragged) return "ragged";
  if (row.cluster > 1) return "cluster";
  if (row.span != Span::held) return row.span == Span::split ? "split" : "streamed";
  return row.lanes < 32 ? "short" : "held";
}

}  // namespace

std::string_view KernelSpec::schedule_name() const {
  if (is_raw()) return "raw";
  if (only_checks()) return "check";
  if (std::holds_alternative<TileSchedule>(schedule)) return "tile";
  if (std::holds_alternative<ExchangeSchedule>(schedule)) return "exchange";
  if (std::holds_alternative<StagedGatherSchedule>(schedule)) return "staged";
  if (const auto* row = std::get_if<RowSchedule>(&schedule)) return row_schedule_name(*row, program.scan().has_value());
  if (std::get<WalkSchedule>(schedule).rank == device::max_rank) return "general";
  if (index && index->in_runs) return "ordered";
  return index ? "indexed" : "vector";
}

int KernelSpec::threads() const {
  return std::visit([](const auto& held) { return held.threads; }, schedule);
}

bool KernelSpec::cooperates() const {
  if (is_raw()) return true;
  if (const auto* row = std::get_if<RowSchedule>(&schedule)) {
    const auto needs_barrier = [](const OperandSpec& operand) { return operand.staged || operand.role == Role::inout; };
    return row->lanes > 1 || program.has_lengths() || row->span == Span::relayed ||
           (row->passes != Passes::reductions && !program.scan()) || std::ranges::any_of(operands, needs_barrier);
  }
  return !std::holds_alternative<WalkSchedule>(schedule) || only_checks() || (index && index->checks_itself);
}

std::string KernelSpec::key() const {
  std::string key = key_without_headers();
  if (program.analysis().headers != Digest{}) append(key, program.analysis().headers);
  return key;
}

std::string KernelSpec::key_without_headers() const {
  std::string key;
  key.reserve(512);
  append(key, *this);
  return key;
}

std::string_view stored_type(DType dtype) { return dtype == DType::boolean ? "boolean" : value_type(dtype); }

std::string_view value_type(DType dtype) {
  return dtype == DType::f32 ? "float" : dtype == DType::f64 ? "double" : name_of(dtype);
}

}  // namespace kiln::detail
