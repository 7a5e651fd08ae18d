// Schedules for rows whose groups are reduced or stored. A group must lie within one chunk of neighbouring lanes.
#include <algorithm>

#include "codegen/schedule/rows/row_batch.h"
#include "codegen/schedule/rows/row_choice.h"

namespace kiln::detail {

RowChoice rows_in_groups(const RowProblem& problem) {
  namespace row = tuning::row;
  const std::int64_t length = problem.length();
  const int width = problem.width_along_row();
  const int lanes = std::max(std::min(problem.work.merged_group, power_at_least(length)) / width, 1);

  RowSchedule apart{.width = width};
  apart.threads = apart.lanes = std::max(lanes, row::group_threads);
  const int elements = std::clamp(row::group_bytes / std::max(problem.loaded_bytes, 1), 8, std::max(4 * width, 8));
  // A small call lasts as long as one thread does.
  const bool is_small = problem.space.rows.count * problem.space.length() <= problem.target.threads() * width;
  apart = streaming(apart, std::min(problem.most_elements, is_small ? 4 : elements));
  if (problem.work.reductions == 0 && problem.work.has_effects && length > apart.batch()) {
    apart.span = Span::split;
    const std::int64_t batches = problem.space.rows.count * ceil_div(problem.space.length(), apart.batch());
    const std::int64_t for_each_block =
        std::clamp<std::int64_t>(batches / row::group_blocks(problem.target), 1, row::most_group_batches);
    return {.schedule = apart,
            .reason = "only groups are reduced, so each block takes a segment of one row",
            .segment = for_each_block * apart.batch()};
  }

  RowChoice choice = rows_in_one_team(problem);
  RowSchedule& schedule = choice.schedule;
  if (schedule.lanes >= lanes) return choice;
  schedule.lanes = lanes;
  schedule.threads = std::max(schedule.threads, lanes);
  schedule = schedule.span == Span::held ? holding(schedule, length) : evened(schedule, length);
  return choice;
}

}  // namespace kiln::detail
