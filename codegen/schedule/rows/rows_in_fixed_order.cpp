// Schedules in which the order of a row's merges follows from its columns alone. Chunks start at column 0 and go to the
// lanes in turn, segments have one size, and a lane or segment that has nothing merges its identity. So a row's bits
// depend on neither the other rows, its alignment, nor the room that its length leaves.
#include <algorithm>

#include "codegen/schedule/rows/row_batch.h"
#include "codegen/schedule/rows/row_choice.h"

namespace kiln::detail {
namespace {

// Its threads work through each batch together, so no other row can share their block, and no chunk may end in part.
RowChoice limited_row_in_one_team(const RowProblem& problem) {
  const int lanes = std::max(tuning::row::streamed_lanes, problem.work.merged_group);
  const int elements = std::min(problem.most_elements, tuning::row::fewest_searched);
  return {streaming({.threads = lanes, .lanes = lanes}, elements),
          "a row has a length, and is searched, looked up, scanned or grouped, so one block streams it"};
}

RowChoice scan_in_fixed_order(const RowProblem& problem) {
  RowChoice choice = rows_along(problem);
  const std::int64_t most_segments = tuning::row::scan_segments_per_lane * choice.schedule.lanes;
  choice.schedule.span = Span::split;
  choice.segment = round_up(std::max(tuning::fixed_order::segment, ceil_div(problem.length(), most_segments)),
                            choice.schedule.batch());
  choice.reason = "a row's bits must not depend on the other rows, so its segments follow from its length";
  return choice;
}

}  // namespace

RowChoice rows_in_fixed_order(const RowProblem& problem) {
  namespace fixed = tuning::fixed_order;
  if (problem.work.scans) return scan_in_fixed_order(problem);
  if (problem.work.needs_one_team()) return limited_row_in_one_team(problem);
  const bool is_one_run = problem.space.columns.rank() == 1 && problem.has_contiguous;
  RowSchedule schedule{.threads = fixed::lanes,
                       .width = is_one_run ? problem.vector_width() : problem.width_along_row()};
  schedule.ragged = is_one_run && schedule.width > 1;
  schedule.lanes = std::clamp(power_at_least(ceil_div(problem.length(), schedule.width)),
                              power_at_least(schedule.width), fixed::lanes);
  RowChoice choice{streaming_to_any_end(problem, schedule),
                   "a row's bits must depend on nothing else, so its columns are merged in a fixed order"};
  if (problem.length() <= fixed::segment) return choice;
  RowChoice split = choice;
  split.schedule.span = Span::split;
  split.segment = round_up(fixed::segment, choice.schedule.batch());
  // A relay and a single team merge as launches do, unless those would take two steps.
  if (merges_in_two_steps(problem, split.schedule, row_segments(problem, split))) return split;
  if (can_relay(problem, split.schedule)) return relayed(problem, split, true);
  if (problem.space.rows.count < fixed::enough_rows(problem.target)) return split;
  choice.schedule.segment_in_turn = static_cast<int>(split.segment);
  return choice;
}

}  // namespace kiln::detail
