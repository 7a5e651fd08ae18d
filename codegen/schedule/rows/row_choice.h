// Chooses how threads share rows.
#pragma once

#include <string_view>

#include "codegen/schedule/rows/row_problem.h"

namespace kiln::detail {

// The most blocks that CUDA allows in a cluster on every GPU that has clusters.
inline constexpr int largest_cluster = 8;

struct RowChoice {
  RowSchedule schedule;
  std::string_view reason;
  // A thread has registers for the lead alone, so operands that rows share are loaded when they are needed.
  bool holds_lead_only = false;
  std::int64_t segment = 0;  // The elements that one team takes of a row that is split.
  // Of a relay: the segments whose shares one block merges, and the rounds between two passes over a piece.
  std::int64_t window = 0;
  std::int64_t lag = 0;  // Or how many groups of rows a prefetch is ahead.
};

// For a contiguous row of a problem that is invariant, the order of its merges depends only on its length and the
// kernel: not on the number of rows, nor on their alignment.
RowChoice choose_row_schedule(const RowProblem& problem);
RowChoice general_row_schedule(const RowProblem& problem);

// How many blocks it takes to give each row one team, and how many share each row.
std::int64_t row_groups(const RowProblem& problem, const RowSchedule& schedule);
std::int64_t row_segments(const RowProblem& problem, const RowChoice& choice);
// Whether there are too many for one block to merge. The order of a row with a length can't depend on its room.
bool merges_in_two_steps(const RowProblem& problem, const RowSchedule& schedule, std::int64_t segments);

// The parts of that choice. Teams go along their rows or across them, and may then be split or relayed.
RowChoice rows_along(const RowProblem& problem);
RowChoice rows_in_one_team(const RowProblem& problem);
RowChoice rows_in_groups(const RowProblem& problem);
RowChoice rows_in_fixed_order(const RowProblem& problem);
bool goes_across(const RowProblem& problem);
RowChoice rows_across(const RowProblem& problem);
bool can_relay(const RowProblem& problem, const RowSchedule& schedule);
RowChoice relayed(const RowProblem& problem, RowChoice choice, bool keeps_segment = false);

}  // namespace kiln::detail
