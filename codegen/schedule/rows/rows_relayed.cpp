// The schedule for long rows that are read more than once, in a call too large for L2: see templates/rows/relay.h.
#include <algorithm>

#include "codegen/schedule/rows/row_choice.h"
#include "codegen/schedule/tuning.h"

namespace kiln::detail {

bool can_relay(const RowProblem& problem, const RowSchedule& schedule) {
  const RowSpace& space = problem.space;
  return problem.work.rereads() && !problem.has_lengths && !space.has_row_inout() && problem.outgrows_cache() &&
         std::min(schedule.block_rows(), space.rows.count) * space.length() >=
             3 * tuning::relay::piece_bytes / space.own_bytes();
}

RowChoice relayed(const RowProblem& problem, RowChoice choice, bool keeps_segment) {
  namespace relay = tuning::relay;
  const RowSchedule& schedule = choice.schedule;
  const std::int64_t batch_bytes =
      std::min(schedule.block_rows(), problem.space.rows.count) * schedule.batch() * problem.space.own_bytes();
  const std::int64_t row_batches = ceil_div(problem.length(), schedule.batch());
  const std::int64_t wanted_batches = std::max<std::int64_t>((relay::piece_bytes + batch_bytes / 2) / batch_bytes, 1);
  // One block merges all the shares of a reduction.
  const std::int64_t most_segments = problem.work.scans ? INT64_MAX : tuning::row::shares_per_lane * schedule.lanes;
  const std::int64_t batches =
      keeps_segment ? choice.segment / schedule.batch()
                    : ceil_div(row_batches, std::min(ceil_div(row_batches, wanted_batches), most_segments));
  choice.schedule.span = Span::relayed;
  choice.segment = batches * schedule.batch();

  const std::int64_t segments = row_segments(problem, choice);
  const std::int64_t piece_bytes = batches * batch_bytes;
  std::int64_t window = problem.work.scans ? ceil_div(relay::window_bytes(problem.target), piece_bytes) : segments;
  // Across, neighbouring groups should run together, and their windows lie between two of one group.
  if (schedule.is_across()) window = std::max(ceil_div(window, row_groups(problem, schedule)), relay::fewest_in_window);
  choice.window = ceil_div(segments, ceil_div(segments, window));
  choice.lag = choice.window + relay::margin_bytes(problem.target, schedule.is_across()) / piece_bytes;
  choice.reason = "rows are long and are read again, so blocks take them in pieces and return while those are in L2";
  return choice;
}

}  // namespace kiln::detail
