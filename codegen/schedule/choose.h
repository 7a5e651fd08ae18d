// How threads share a kernel's domain. All of it is pure.
#pragma once

#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "codegen/schedule/records.h"
#include "codegen/schedule/schedule.h"
#include "codegen/schedule/target.h"

namespace kiln::detail {

// One launch of a kernel.
struct Stage {
  Schedule schedule;
  // The loads, the stores, the index, and any counters: those of coordinates, then that of row-major positions.
  OperandSpecs operands;
  bool wide = false;  // 64-bit offsets.
  std::int64_t blocks = 0;
  std::string_view reason;
  std::variant<device::WalkArguments<>, device::TileArguments<>, device::ExchangeArguments<>, device::RowArguments<>>
      space;
  std::optional<device::IndexArguments<>> index = {};
  std::optional<device::LengthArguments<>> lengths = {};
  TableSpecs tables = {};
};

struct Choice {
  std::vector<Stage> stages;
  std::int64_t workspace_bytes = 0;
  bool workspace_starts_as_zeros = false;
};

// Each throws ValueError for more rows than a grid takes.
Choice choose(const IrKernel& kernel, const Target& target);
// Its kernels serve any sizes and layouts.
Choice choose_general(const IrKernel& kernel, const Target& target);

// Whether choose() would keep the kernel's rows in registers.
bool holds_rows(const IrKernel& kernel, const Target& target);
// For a kernel with column stores, its IrKernel::partial_rows. Nothing unless its rows are many, contiguous and held.
std::optional<std::int64_t> partial_rows_for(const IrKernel& kernel, const Target& target);

}  // namespace kiln::detail
