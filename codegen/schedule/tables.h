// What a user's tables are specialised for, and what they ask of a schedule.
#pragma once

#include "codegen/schedule/choose.h"

namespace kiln::detail {

// The dimension of a table that probably follows a counter of `extent` values, if each `columns` steps along it make an
// aligned vector. A wrong guess only costs time.
std::optional<int> lined_dim(const View& table, std::int64_t extent, int columns);

// The counter that a body's indices probably follow: the first that it names and that has columns.
std::optional<std::size_t> column_counter(const IrKernel& kernel, const OperandSpecs& operands);
std::int64_t counter_extent(const IrKernel& kernel, const Counting& counting);

TableSpecs table_specs(const IrKernel& kernel, const Stage& stage);

}  // namespace kiln::detail
