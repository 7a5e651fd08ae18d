// The schedule for long rows that are read more than once, in a call too large for L2: see templates/rows/relay.h.
#include <algorithm>

#include "codegen/plan/rows/row_scheduler.h"
#include "codegen/plan/tuning.h"

namespace kiln::detail {

bool RowScheduler::can_relay() const {
  return work_.rereads() && !space_.has_row_inout() && space_.outgrows_cache() &&
         std::min(schedule_.block_rows(), space_.rows.count) * space_.length() >=
             3 * tuning::relay::piece_bytes / space_.own_bytes();
}

// A relay takes one row after another, so it would then read a weight from memory again for each.
bool RowScheduler::shares_more_than_cache() const {
  return loaded_bytes_ > space_.own_bytes() && space_.length() > tuning::row::cache_bytes / loaded_bytes_;
}

// A relay has blocks enough, so it can spend lanes on longer runs, and take twice as many single halves at once.
void RowScheduler::enlarge_batch_across() {
  schedule_.lanes = std::min(schedule_.lanes, schedule_.threads / teams_to_cover(2 * line_bytes, 4 * warp));
  if (schedule_.depth > 1 || loaded_bytes_ != 2 || most_elements_ < 32) return;
  // An odd count spreads the lanes over the banks of shared memory.
  schedule_.chunks = 31;
  // Left to itself, the compiler takes so many that an SM holds only two blocks.
  if (work_.state_bytes <= 4) schedule_.registers = Registers::few;
}

void RowScheduler::relay() {
  if (schedule_.is_across() && scans_ragged_lines_past_cache()) enlarge_batch_across();
  const std::int64_t batch_bytes =
      std::min(schedule_.block_rows(), space_.rows.count) * schedule_.batch() * space_.own_bytes();
  std::int64_t batches = std::max<std::int64_t>((tuning::relay::piece_bytes + batch_bytes / 2) / batch_bytes, 1);
  const std::int64_t row_batches = ceil_div(space_.length(), schedule_.batch());
  std::int64_t segments = ceil_div(row_batches, batches);
  // One block merges all the shares of a reduction.
  if (!work_.scan) segments = std::min(segments, tuning::row::shares_per_lane * schedule_.lanes);
  batches = ceil_div(row_batches, segments);
  schedule_.span = Span::relayed;
  choice_.segment = batches * schedule_.batch();
  segments = row_segments(space_, choice_);
  if (schedule_.is_across()) keep_groups_in_lines();

  const std::int64_t piece_bytes = batches * batch_bytes;
  std::int64_t window = work_.scan ? ceil_div(tuning::relay::window_bytes, piece_bytes) : segments;
  // Across, neighbouring groups should run together, and their windows lie between two of one group.
  if (schedule_.is_across())
    window = std::max(ceil_div(window, row_groups(space_, choice_)), tuning::relay::fewest_in_window);
  choice_.window = ceil_div(segments, ceil_div(segments, window));
  const std::int64_t margin = schedule_.is_across() ? tuning::relay::margin_bytes_across : tuning::relay::margin_bytes;
  choice_.lag = choice_.window + margin / piece_bytes;
  choice_.reason = "rows are long and are read again, so blocks take them in pieces and return while those are in L2";
}

}  // namespace kiln::detail
