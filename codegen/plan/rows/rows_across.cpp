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

// Each row costs a state and its merges, and a batch has fewer of its elements to take at once.
int RowScheduler::deepest_team() const {
  if (work_.has_own_merge) return 1;
  const bool only_spreads = work_.has_spread && !work_.has_effects;
  const std::int64_t longest_deep = only_spreads ? tuning::row::longest_deep_spread : tuning::row::longest_deep_row;
  if (space_.length() <= longest_deep || !(work_.has_effects || work_.has_spread)) return 8;
  const bool takes_pairs =
      lead_bytes_ == 4 || (lead_bytes_ == 2 && only_spreads && space_.length() >= tuning::row::shortest_paired_spread);
  return takes_pairs && space_.rows.sizes[0] > 4 ? 2 : 4;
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
  int depth = std::min(vector_width(), deepest_team());
  while (depth > 1 && !stores_well(depth)) depth /= 2;
  return depth;
}

int RowScheduler::woven_chunks(int elements) const {
  return std::max(std::min(elements, tuning::row::register_bytes / widest_) / static_cast<int>(space_.rows.sizes[0]),
                  1);
}

// A few rows whose elements alternate, like the channels of pixels.
bool RowScheduler::is_woven() const {
  const std::int64_t rows = space_.rows.sizes[0];
  const std::int64_t length = space_.length();
  if (space_.columns.rank() > 1 || lead_step(space_.rows) != 1 || lead_step(space_.columns) != rows ||
      rows > std::min(8, most_elements_) || rows * widest_ > 32 || work_.has_own_merge)
    return false;
  if (work_.scan) return true;
  if (!stores_ && length < tuning::row::few_elements) return false;
  // Streaming rows through shared memory twice is slower than going across.
  const std::int64_t longest = can_pack(space_, space_.rows, space_.lead, static_cast<int>(rows))
                                   ? tuning::row::longest_woven_row
                                   : std::int64_t{woven_chunks(most_elements_)} * schedule_.threads;
  if (depth_abreast() < rows) return !stores_ || length <= longest;
  // Going across is then the same, once a team's lanes fill a warp.
  return stores_ ? length > 4 && length <= tuning::row::longest_woven_row / 8
                 : length <= tuning::row::longest_woven_row;
}

void RowScheduler::choose_woven() {
  schedule_.teams = Teams::woven;
  schedule_.depth = static_cast<int>(space_.rows.sizes[0]);
  choice_.reason = "the elements of a few rows alternate, so each thread takes all of those rows";
  const auto lanes_for = [&](int chunks) { return power_at_least(ceil_div(space_.length(), chunks)); };
  // A single pass keeps no floats.
  const bool is_single_pass = work_.passes() == 1 && !stores_;
  const int chunks = woven_chunks(most_elements_ * (is_single_pass ? 2 : 1));
  if (work_.scan) return take_odd_runs(chunks);

  // Rows of a round length put a warp's teams in the same banks of shared memory, unless they have enough lanes to do
  // without it, or to spread out.
  const int line = schedule_.depth * lead_bytes_;
  const bool packs = can_pack(space_, space_.rows, space_.lead, schedule_.depth);
  const int fewest_lanes = space_.length() * line % (2 * sector_bytes) != 0 ? 1
                           : packs                                          ? static_cast<int>(sector_bytes) / line
                                   : std::min(lanes_for(woven_chunks(most_elements_)), warp / 2);
  const int to_hold = std::max(lanes_for(chunks), fewest_lanes);
  schedule_.lanes = std::min(to_hold, schedule_.threads);
  // Each lane merges a state for each row, and a spread's merge is dear.
  if (is_single_pass && work_.has_spread) schedule_.lanes = std::min(schedule_.lanes, lanes_to_fill());
  if (schedule_.lanes == to_hold) return hold(to_hold);
  schedule_.chunks = evened_chunks(chunks);
}

// How many neighbouring teams it takes to cover so many bytes, or else all of a line.
int RowScheduler::teams_to_cover(std::int64_t bytes, int most) const {
  const int team_rows = schedule_.is_abreast() ? schedule_.depth : 1;
  return std::min({power_at_least(ceil_div(space_.rows.sizes[0], team_rows)),
                   power_at_most(bytes / (team_rows * lead_bytes_)), most});
}

// Whether a line of neighbouring rows is all that lies between two of their elements, and ends inside a sector.
bool RowScheduler::has_ragged_lines() const {
  const std::int64_t line = space_.rows.sizes[0];
  return space_.columns.rank() == 1 && lead_step(space_.rows) == 1 && lead_step(space_.columns) == line &&
         line * lead_bytes_ % sector_bytes != 0;
}

// Two blocks then both fetch, and both write in part, the sector between their runs, so long runs matter most.
bool RowScheduler::scans_ragged_lines_past_cache() const {
  return work_.scan && widest_ == lead_bytes_ && has_ragged_lines() && space_.outgrows_cache();
}

// A block that has all of some short lines' rows, in one batch, can take them through shared memory.
void RowScheduler::take_whole_lines() {
  const std::int64_t line = space_.rows.sizes[0];
  if (line > schedule_.block_rows()) return;
  if (2 * line > schedule_.block_rows()) return keep_groups_in_lines();
  choice_.line = schedule_.block_rows() / line * line;
}

// Enough to keep the GPU busy, and to load a short line's rows in runs.
int RowScheduler::lanes_to_fill() const {
  const std::int64_t line = space_.rows.sizes[0] * schedule_.width * lead_bytes_;
  return std::max(
      power_at_least(ceil_div(tuning::row::enough_to_reduce, ceil_div(space_.rows.count, schedule_.depth))),
      std::min(warp / teams_to_cover(INT32_MAX, warp), power_at_least(ceil_div(tuning::row::team_bytes, line))));
}

// Neighbouring teams should cover a line. The rest of a block goes down the rows, as far as that keeps it busy. Returns
// whether a batch can cover a row.
bool RowScheduler::choose_lanes_across(bool stages_lines) {
  const auto lanes_for = [&](int most_chunks) {
    const int chunks = std::clamp(most_elements_ / (schedule_.depth * schedule_.width), 1, most_chunks);
    return power_at_least(ceil_div(space_.length() / schedule_.width, chunks));
  };
  const int team_rows = schedule_.is_abreast() ? schedule_.depth : 1;
  const bool scans_line = work_.scan && has_ragged_lines() && space_.rows.sizes[0] <= 4 * warp * team_rows;
  const int most_lanes =
      schedule_.threads / (scans_line ? teams_to_cover(INT32_MAX, 4 * warp)
                                      : teams_to_cover(line_bytes, scans_ragged_lines_past_cache() ? 2 * warp : warp));
  const int useful = work_.passes() > 1 || scans_line ? INT32_MAX : lanes_to_fill();
  // More than 16 chunks take many registers for their addresses, except in shared memory.
  int to_hold = lanes_for(stages_lines ? 24 : 16);
  if (to_hold > std::min(useful, most_lanes) && !work_.scan)
    to_hold = lanes_for(work_.passes() == 1 || stages_lines ? 32 : 24);
  schedule_.lanes = std::min({to_hold, useful, most_lanes});
  if (schedule_.lanes == std::min(to_hold, useful)) return schedule_.lanes == to_hold;

  // A larger block and shorter runs are better than reading the rows again.
  const int fewest_teams = teams_to_cover(team_rows > 1 ? sector_bytes : 2 * sector_bytes, warp);
  if (work_.passes() > 1 && !work_.has_own_merge && !work_.has_spread &&
      to_hold <= tuning::row::most_lanes / fewest_teams) {
    schedule_.lanes = to_hold;
    schedule_.threads = tuning::row::most_lanes;
    return true;
  }
  if (!work_.scan) lengthen_runs(team_rows);
  return false;
}

// If a block falls short of its rows anyway, longer runs are worth more than lanes. To a deep team they only are where
// they start inside a cache line.
void RowScheduler::lengthen_runs(int team_rows) {
  if (team_rows < 8) {
    const int most_teams = team_rows == 1 && work_.passes() == 1 ? 2 * warp : 4 * warp;
    schedule_.lanes = schedule_.threads / teams_to_cover(4 * line_bytes, most_teams);
  } else if (work_.passes() == 1 && !work_.needs_order && space_.rows.sizes[0] * lead_bytes_ % line_bytes != 0) {
    schedule_.lanes = std::min(schedule_.lanes, schedule_.threads / teams_to_cover(2 * line_bytes, warp));
  }
}

void RowScheduler::choose_across() {
  const bool has_runs = space_.length() > 1 && lead_step(space_.columns) < lead_step(space_.rows);
  schedule_.width = has_runs ? width_along_row() : 1;
  schedule_.depth = has_runs ? 1 : depth_abreast();
  schedule_.teams = schedule_.depth > 1 ? Teams::abreast : Teams::across;
  // Every thread's state goes through shared memory, and the author's own may be large. And a block only narrows to
  // three teams if each is a warp at most.
  const bool has_three_teams = space_.rows.sizes[0] == 3 * schedule_.depth && space_.length() > 32 * warp;
  if (work_.has_own_merge || has_three_teams) schedule_.threads = 4 * warp;
  if (schedule_.teams == Teams::across && space_.length() < tuning::row::few_elements)
    deepen(std::max<std::int64_t>(space_.length(), 1), loaded_bytes_);

  const bool stages_lines = stores_ && has_ragged_lines() && space_.rows.sizes[0] <= warp;
  const bool covers = choose_lanes_across(stages_lines);
  if (covers && !work_.scan) {
    hold(schedule_.lanes);
  } else if (covers && stages_lines) {
    schedule_.chunks = static_cast<int>(ceil_div(space_.length(), schedule_.lanes));
  } else {
    stream(std::min<int>(tuning::row::streamed_bytes / loaded_bytes_ * (work_.scan ? 2 : 1),
                         power_at_least(space_.length()) * schedule_.depth));
    schedule_.chunks = evened_chunks(schedule_.chunks);
    // As in take_odd_runs(), for the scans that go through shared memory.
    if (work_.scan && space_.rows.sizes[0] <= schedule_.block_rows() && schedule_.depth == 2 &&
        schedule_.chunks == 16 && !covers)
      --schedule_.chunks;
  }
  if (covers && stages_lines) take_whole_lines();
  choice_.reason = "rows run across the contiguous dimension, so neighbouring threads take neighbouring rows";
}

}  // namespace kiln::detail
