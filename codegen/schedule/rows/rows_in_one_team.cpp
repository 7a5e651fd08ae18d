// Schedules for rows that can't be split over launches: those that are searched, looked up, or scanned beside other
// work.
#include <algorithm>

#include "codegen/schedule/rows/row_batch.h"
#include "codegen/schedule/rows/row_choice.h"

namespace kiln::detail {

RowChoice rows_in_one_team(const RowProblem& problem) {
  namespace row = tuning::row;
  const RowWork& work = problem.work;
  const std::int64_t length = problem.length();
  if (!work.shares_row() && (length <= longest_unsplit_row || work.sums_columns)) return rows_along(problem);
  const bool searches = work.searches > 0;
  RowSchedule schedule{.width = problem.width_along_row()};
  const int elements = std::min(problem.most_elements, row::searched_elements);
  const int lanes =
      power_at_least(ceil_div(length, std::max(schedule.width, std::min(elements, row::fewest_searched))));
  schedule.lanes = std::clamp(lanes, searches ? warp : 1, row::most_lanes);
  schedule.threads = searches ? schedule.lanes : std::max(schedule.lanes, row::held_threads);

  // What the buffers of searches and merges leave of a block's 48 KiB.
  const std::int64_t room = searches ? 8 << 10 : 32 << 10;
  const RowSchedule held = holding(schedule, length);
  const bool has_room = work.lookups * held.block_rows() * held.batch() * device::looked_up_bytes <= room;
  if (length > 0 && length <= std::int64_t{schedule.lanes} * std::max(elements, schedule.width) && has_room)
    return {held, "a row is searched or looked up, and fits in the registers of one block"};

  schedule.lanes = schedule.threads;
  if (problem.target.has_clusters && schedule.lanes == row::most_lanes)
    schedule.cluster = std::min(power_at_least(ceil_div(length, row::searched_in_a_block)), largest_cluster);
  // Larger shares merge less, once the rows fill the GPU.
  if (schedule.cluster == largest_cluster && !problem.is_invariant() &&
      problem.space.rows.count > problem.target.multiprocessors / largest_cluster)
    schedule.cluster /= 2;
  // Each search has several copies of a batch to compile.
  const int streamed = work.searches > 1 ? std::min(elements, row::fewest_searched) : elements;
  schedule = evened(streaming(schedule, streamed), std::max<std::int64_t>(length, 1));
  if (searches && !work.keeps_running_totals) schedule.tested = schedule.chunks - 1;
  return {schedule, "a row is searched, looked up or scanned, so one block or cluster streams all of it for each pass"};
}

}  // namespace kiln::detail
