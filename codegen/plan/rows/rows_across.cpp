// Schedules for rows that run across the contiguous dimension.
#include <algorithm>

#include "codegen/plan/rows/row_access.h"
#include "codegen/plan/rows/row_scheduler.h"
#include "codegen/plan/tuning.h"

namespace kiln::detail {

bool RowScheduler::goes_across() const {
  if (space_.rows.count <= 1 || space_.length() == 0 || lead_step(space_.rows) == 0) return false;
  if (space_.length() == 1) return true;
  // A run of less than a sector or two counts for nothing.
  const bool runs_are_short =
      space_.columns.rank() > 1 && space_.columns.sizes[0] * lead_step(space_.columns) * lead_bytes_ < 64;
  return lead_step(space_.rows) < lead_step(space_.columns, runs_are_short ? 1 : 0);
}

int RowScheduler::depth_abreast() const {
  const auto stores_well = [&](int depth) {
    for (std::size_t i = 0; i < space_.rows.operands.size(); ++i) {
      const Operand& operand = space_.rows.operands[i];
      const bool matters = i == space_.lead || (operand.is_written() && !operand.spec.per_row);
      if (matters && !can_pack(space_, space_.rows, i, depth)) return false;
    }
    return space_.rows.sizes[0] % depth == 0;
  };
  int depth = work_.has_own_merge ? 1 : std::min({vector_bytes / widest_, most_elements_, 8});
  while (depth > 1 && !stores_well(depth)) depth /= 2;
  return depth;
}

// A few rows whose elements alternate, like the channels of pixels.
bool RowScheduler::is_woven() const {
  const std::int64_t rows = space_.rows.sizes[0];
  return space_.columns.rank() == 1 && lead_step(space_.rows) == 1 && lead_step(space_.columns) == rows &&
         rows <= std::min(8, most_elements_) && rows * widest_ <= 32 && !work_.has_own_merge &&
         (work_.scan || (depth_abreast() < rows && (stores_ || space_.length() >= tuning::row::few_elements)));
}

void RowScheduler::choose_woven() {
  schedule_.teams = Teams::woven;
  schedule_.depth = static_cast<int>(space_.rows.sizes[0]);
  const int chunks = std::max(std::min(most_elements_, 128 / widest_) / schedule_.depth, 1);
  if (work_.scan) {
    take_odd_runs(chunks);
  } else if (space_.length() <= std::int64_t{chunks} * schedule_.threads) {
    schedule_.lanes = power_at_least(ceil_div(space_.length(), chunks));
    hold(schedule_.lanes);
  } else {
    schedule_.lanes = schedule_.threads;
    schedule_.chunks = chunks;
  }
  choice_.reason = "the elements of a few rows alternate, so each thread takes all of those rows";
}

void RowScheduler::choose_across() {
  const bool has_runs = space_.length() > 1 && lead_step(space_.columns) < lead_step(space_.rows);
  schedule_.width = has_runs ? width_along_row() : 1;
  schedule_.depth = has_runs ? 1 : depth_abreast();
  schedule_.teams = schedule_.depth > 1 ? Teams::abreast : Teams::across;
  const int team_rows = schedule_.depth;
  // Every thread's state goes through shared memory, and the author's own may be large.
  if (work_.has_own_merge) schedule_.threads = 4 * warp;
  if (schedule_.teams == Teams::across && space_.length() < tuning::row::few_elements)
    deepen(std::max<std::int64_t>(space_.length(), 1));

  // Neighbouring teams should cover a line. The rest of a block goes down the rows, as far as that keeps it busy.
  const std::int64_t neighbours = ceil_div(space_.rows.sizes[0], team_rows);
  const auto teams_to_cover = [&](std::int64_t bytes, int most) {
    return std::min({power_at_least(neighbours), power_at_most(bytes / (team_rows * lead_bytes_)), most});
  };
  const int chunks = std::max(1, std::min(most_elements_ / (schedule_.depth * schedule_.width), 16));
  const int to_hold = power_at_least(ceil_div(space_.length() / schedule_.width, chunks));
  const int to_fill =
      std::max(power_at_least(ceil_div(tuning::row::enough_to_reduce, ceil_div(space_.rows.count, schedule_.depth))),
               warp / power_at_least(neighbours));
  const int wanted = std::min(to_hold, work_.passes() > 1 ? to_hold : to_fill);
  schedule_.lanes = std::min(wanted, schedule_.threads / teams_to_cover(line_bytes, warp));
  // If a block falls short anyway, longer runs are worth more than lanes, except to a scan or a deep team.
  if (schedule_.lanes < wanted && !work_.scan && team_rows < 8)
    schedule_.lanes = schedule_.threads / teams_to_cover(4 * line_bytes, 4 * warp);
  if (schedule_.lanes == to_hold && !work_.scan) {
    hold(schedule_.lanes);
  } else {
    stream(std::min<int>(tuning::row::streamed_bytes / loaded_bytes_ * (work_.scan ? 2 : 1),
                         power_at_least(space_.length()) * schedule_.depth));
  }
  choice_.reason = "rows run across the contiguous dimension, so neighbouring threads take neighbouring rows";
}

}  // namespace kiln::detail
