// Rows of similar lengths share a kernel, which is scheduled for the longest of them.
#pragma once

#include "codegen/schedule/rows/row_problem.h"

namespace kiln::detail {

struct LengthClass {
  std::int64_t shortest, longest;
};

// Along rows, it can't depend on their number, since their bits would.
LengthClass length_class(const RowProblem& problem, bool is_across);

// With each chunk tested that some row of the class lacks. A call of very many rows drops those that its own lack,
// which changes no bit.
RowSchedule for_whole_class(RowSchedule schedule, LengthClass lengths, const RowSpace& space);

}  // namespace kiln::detail
