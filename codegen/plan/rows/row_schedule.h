// Chooses how threads share rows. All of it is pure.
#pragma once

#include <string_view>

#include "codegen/plan/rows/row_space.h"
#include "codegen/plan/rows/row_work.h"

namespace kiln::detail {

struct RowChoice {
  RowSchedule schedule;
  std::int64_t segment = 0;  // The elements of a row that one team takes.
  std::string_view reason;
  // Rows are taken in lines of so many, and no block has rows of two.
  std::optional<std::int64_t> line = {};
  // A thread has registers for the lead alone, so operands that rows share are loaded when they are needed.
  bool holds_lead_only = false;
  // Of a relay: the segments whose shares one block settles, and the rounds between two passes over a piece.
  std::int64_t window = 0;
  std::int64_t lag = 0;
};

// For a contiguous row of up to 16,384 elements, the order of its merges depends only on its length and the kernel: not
// on the number of rows, nor on their alignment.
RowChoice choose_row_schedule(const RowSpace& space, const RowWork& work);
RowChoice general_row_schedule(const RowSpace& space, const RowWork& work);

// How many blocks it takes to give each row one team.
std::int64_t row_groups(const RowSpace& space, const RowChoice& choice);
// How many blocks share each row.
std::int64_t row_segments(const RowSpace& space, const RowChoice& choice);

}  // namespace kiln::detail
