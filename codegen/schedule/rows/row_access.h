// How a row or scan kernel reaches each of its operands.
#pragma once

#include "codegen/schedule/rows/row_choice.h"

namespace kiln::detail {

// The lead and the stores must be taken in whole vectors. Other operands make do.
bool decides_width(const RowSpace& space, std::size_t i);

// Whether `width` neighbours along the innermost dimension of `inner`, which is one of the two spaces, are one access.
bool can_pack(const RowSpace& space, const Space& inner, std::size_t i, int width);

// Whether, in every row, the operand's vectors of `width` elements are aligned where the lead's are.
bool lines_up_with_lead(const RowSpace& space, std::size_t i, int width);

// The first column at which the lead's vectors are aligned, in the row at offset 0.
int aligned_column(const RowSpace& space, int width);

OperandSpecs row_operand_specs(const RowProblem& problem, const RowChoice& choice);

}  // namespace kiln::detail
