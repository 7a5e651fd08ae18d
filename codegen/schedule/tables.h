// What a kernel's tables are specialised for, and what they ask of a schedule.
#pragma once

#include "codegen/schedule/choose.h"

namespace kiln::detail {

// Of a table that is looked up: the load that counts along its contiguous dimension, give or take a number.
std::optional<std::size_t> counter_along(const IrKernel& kernel, std::size_t table);

// The counter that indices follow: the first with columns that a body names, or along which a table is looked up.
std::optional<std::size_t> column_counter(const IrKernel& kernel, const OperandSpecs& operands);

// The dimension of a table that follows that counter, if a chunk's steps along it make an aligned vector. For a user's
// table it is a guess from shapes, and a wrong one only costs time.
std::optional<int> lined_dim(const IrKernel& kernel, std::size_t number, const OperandSpecs& operands,
                             std::size_t column);

TableSpecs table_specs(const IrKernel& kernel, const Stage& stage);

// If a row body streams nothing, and a table that it reads looks as if it is contiguous along this dimension, which is
// none of the row's: the size of that table's elements. Else 0.
int bytes_across_rows(const IrKernel& kernel, std::size_t dim);

}  // namespace kiln::detail
