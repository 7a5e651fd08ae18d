#include "codegen/schedule/tables.h"

#include <algorithm>
#include <numeric>

#include "codegen/schedule/hardware.h"
#include "codegen/schedule/tuning.h"

namespace kiln::detail {
namespace {

// The last dimension with that stride. One of size 1 has no stride to speak of.
std::optional<int> dim_with_stride(const View& table, std::int64_t stride) {
  for (std::size_t d = table.shape.size(); d-- > 0;) {
    if (table.shape[d] > 1 && table.strides[d] == stride) return static_cast<int>(d);
  }
  return std::nullopt;
}

bool needs_wide_offsets(const View& table) {
  const std::optional<Reach> reach = reach_of(table.shape, table.strides, 1);
  return !reach || reach->highest - reach->lowest >= INT32_MAX ||
         std::ranges::any_of(table.shape, [](std::int64_t size) { return size >= INT32_MAX; });
}

// How many elements a thread runs the body for, one after another, before its schedule ends the chunk.
int chunk_width(const Schedule& schedule) {
  if (const auto* walk = std::get_if<WalkSchedule>(&schedule)) return walk->width;
  const auto* row = std::get_if<RowSchedule>(&schedule);
  return row != nullptr && !row->has_adjacent_rows() ? row->width : 1;
}

std::optional<std::size_t> largest_lined_table(const IrKernel& kernel, const TableSpecs& specs) {
  std::optional<std::size_t> largest;
  const auto elements = [&](std::size_t i) { return count_elements(kernel.tables[i].view.shape, kernel.name); };
  for (std::size_t i = 0; i < specs.each.size(); ++i) {
    if (specs.each[i].lined >= 0 && (!largest || elements(i) > elements(*largest))) largest = i;
  }
  return largest;
}

std::int64_t counter_extent(const IrKernel& kernel, const OperandSpecs& operands, std::size_t counter) {
  if (counter < kernel.loads.size()) return kernel.loads[counter].view.highest_count() + 1;
  const std::optional<int> named = operands[counter].counting.dim;
  if (!named) return kernel.elements();
  const std::optional<std::size_t> dim = kernel.dim_named(*named);
  return dim ? kernel.domain[*dim] : 1;
}

}  // namespace

std::optional<std::size_t> counter_along(const IrKernel& kernel, std::size_t table) {
  const std::vector<Instruction>& instructions = kernel.program.instructions;
  const std::optional<int> unit = dim_with_stride(kernel.tables[table].view, 1);
  for (const Instruction& lookup : instructions) {
    if (!unit || lookup.code != Instruction::Code::lookup || lookup.slot != table) continue;
    ValueId index = lookup.arguments[*unit];
    if (instructions[index].function == "sub") index = instructions[index].arguments[0];
    if (kernel.counter_of(index) != nullptr) return instructions[index].slot;
  }
  return std::nullopt;
}

int bytes_across_rows(const IrKernel& kernel, std::size_t dim) {
  const auto streams = [](const ViewAccess& access) {
    return access.mapping == Mapping::element && !access.view.is_counter();
  };
  if (!kernel.row_dims || dim + 1 != kernel.domain.size() || (*kernel.row_dims)[dim] ||
      std::ranges::any_of(accesses_in(kernel.loads, kernel.stores), streams))
    return 0;
  for (const ViewAccess& table : kernel.tables) {
    const std::optional<int> unit = dim_with_stride(table.view, 1);
    if (table.role == Role::in && unit && table.view.shape[*unit] == kernel.domain[dim]) return table.view.bytes();
  }
  return 0;
}

std::optional<int> lined_dim(const IrKernel& kernel, std::size_t number, const OperandSpecs& operands,
                             std::size_t column) {
  const View& table = kernel.tables[number].view;
  const std::optional<int> unit = dim_with_stride(table, 1);
  const bool guesses = kernel.program.body.has_value();
  if (!unit || (!guesses && counter_along(kernel, number) != column)) return std::nullopt;
  // What a body that ranks writes most often goes to its rank.
  if (kernel.tables[number].role != Role::in && kernel.program.analysis().body.count("top_rank") > 0)
    return std::nullopt;
  const std::int64_t extent = counter_extent(kernel, operands, column);
  const int columns = operands[column].counting.columns;
  const auto follows = [&](int dim) {
    const std::int64_t size = table.shape[dim];
    return size % columns == 0 && (!guesses || size == extent || (table.shape.size() > 1 && size % extent == 0));
  };
  const bool has_few = guesses && table.shape[*unit] <= tuning::table::longest_fixed_dim;
  const std::optional<int> lined = follows(*unit) ? unit
                                   : has_few      ? dim_with_stride(table, table.shape[*unit])
                                                  : std::nullopt;
  if (!lined || !follows(*lined)) return std::nullopt;
  const std::int64_t alignment = std::gcd(columns * table.strides[*lined] * table.bytes(), vector_bytes);
  for (int d = 0; d < std::ssize(table.shape); ++d) {
    if (d != unit && d != lined && table.shape[d] > 1 && table.strides[d] % alignment * table.bytes() % alignment != 0)
      return std::nullopt;
  }
  return table.address % static_cast<std::uintptr_t>(alignment) == 0 ? lined : std::nullopt;
}

std::optional<std::size_t> column_counter(const IrKernel& kernel, const OperandSpecs& operands) {
  for (std::size_t table = 0; table < kernel.tables.size(); ++table) {
    const std::optional<std::size_t> counter = counter_along(kernel, table);
    if (counter && operands[*counter].counting.columns > 1) return counter;
  }
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const Counting& counting = operands[i].counting;
    if (counting.columns > 1 && (counting.dim || kernel.program.analysis().uses_flat_index)) return i;
  }
  return std::nullopt;
}

TableSpecs table_specs(const IrKernel& kernel, const Stage& stage) {
  if (kernel.tables.empty()) return {};
  const KernelAnalysis& analysis = kernel.program.analysis();
  TableSpecs specs{.column = column_counter(kernel, stage.operands), .chunk_width = chunk_width(stage.schedule)};
  for (const ViewAccess& table : kernel.tables) {
    const View& view = table.view;
    TableSpec& spec = specs.each.emplace_back();
    if (std::ranges::count(view.shape, 0) > 0) continue;
    spec = {.wide = needs_wide_offsets(view), .may_be_empty = false, .unit = dim_with_stride(view, 1).value_or(-1)};
    if (specs.column) spec.lined = lined_dim(kernel, specs.each.size() - 1, stage.operands, *specs.column).value_or(-1);
    spec.covers_column =
        spec.lined < 0 || view.shape[spec.lined] >= counter_extent(kernel, stage.operands, *specs.column);
    // A loop over a few elements is then unrolled.
    const bool fixes_size = analysis.has_loops || (spec.lined >= 0 && spec.lined != spec.unit);
    if (fixes_size && spec.unit >= 0 && view.shape[spec.unit] <= tuning::table::longest_fixed_dim)
      spec.unit_size = static_cast<int>(view.shape[spec.unit]);
    // An atomic must follow the stores before it.
    spec.holds_stores = table.role != Role::in && spec.lined >= 0 && specs.chunk_width > 1 && !analysis.has_atomics;
  }
  // A trial run must leave nothing behind. One that keeps a loop would cost more than it saves.
  if (analysis.has_conditions && !analysis.has_loops && !analysis.has_atomics && !analysis.prints && !analysis.asserts)
    specs.guarded = largest_lined_table(kernel, specs);
  return specs;
}

}  // namespace kiln::detail
