// Given a row schedule's lanes and width, each of these gives it its chunks.
#pragma once

#include <algorithm>

#include "codegen/schedule/rows/row_problem.h"
#include "codegen/schedule/tuning.h"

namespace kiln::detail {

// One batch covers the row. Each count of chunks is a kernel of its own, so large counts are rounded up.
inline RowSchedule holding(RowSchedule schedule, std::int64_t length) {
  const std::int64_t team_elements = std::int64_t{schedule.lanes} * schedule.cluster * schedule.width;
  const std::int64_t needed = ceil_div(length, team_elements);
  const int granule = needed > 16 ? 4 : needed > 8 && schedule.width < 4 ? 2 : 1;
  schedule.span = Span::held;
  schedule.chunks = static_cast<int>(round_up(needed, granule));
  schedule.tested = schedule.chunks * team_elements == length ? 0 : granule;
  if (schedule.peeled >= 0)
    schedule.tested = schedule.chunks - static_cast<int>((length - 2L * schedule.width) / team_elements);
  return schedule;
}

// A thread takes up to so many elements at a time.
inline RowSchedule streaming(RowSchedule schedule, int elements) {
  schedule.chunks = std::clamp(elements / (schedule.width * schedule.depth), 1, 16);
  return schedule;
}

// With fewer chunks, if a row's last batch would be mostly empty.
inline RowSchedule evened(RowSchedule schedule, std::int64_t length) {
  const std::int64_t chunks = ceil_div(length, std::int64_t{schedule.lanes} * schedule.cluster * schedule.width);
  if (chunks <= 4L * schedule.chunks)
    schedule.chunks = static_cast<int>(ceil_div(chunks, std::max<std::int64_t>(ceil_div(chunks, schedule.chunks), 1)));
  return schedule;
}

// All of a batch's loads are in flight together, wherever the row ends. Chunks are added one by one, so their number
// changes no bit. It is a power of two.
inline RowSchedule streaming_to_any_end(const RowProblem& problem, RowSchedule schedule) {
  const std::int64_t needed = ceil_div(problem.length(), std::int64_t{schedule.lanes} * schedule.width);
  schedule = streaming(schedule, std::min(tuning::row::streamed_bytes / problem.loaded_bytes, problem.most_elements));
  schedule.chunks = std::min(power_at_most(schedule.chunks), power_at_least(needed));
  if (problem.lengths.limits_columns) schedule.chunks = std::min(schedule.chunks, tuning::length::most_chunks);
  schedule.tested = schedule.chunks - 1;
  return schedule;
}

// For a scan, with its lanes too. An odd count of chunks for each thread spreads them over the banks of shared memory.
inline RowSchedule in_odd_runs(RowSchedule schedule, std::int64_t length, int most_chunks) {
  schedule.chunks = (most_chunks - 1) | 1;
  schedule.lanes = std::min(power_at_least(ceil_div(length / schedule.width, schedule.chunks)), schedule.threads);
  schedule.chunks = evened(schedule, length).chunks | 1;
  // Only a block's one row is sure to be contiguous.
  if (schedule.lanes > warp) schedule.threads = schedule.lanes;
  schedule.in_one_run = true;
  return schedule;
}

// A thread with little to load takes several rows: as many as make up `wanted_bytes`, within `most_elements`.
inline int depth_to_load(const RowWork& work, std::int64_t elements, int element_bytes, int wanted_bytes,
                         int most_elements) {
  if (work.has_own_merge) return 1;
  return std::min(
      {power_at_least(ceil_div(wanted_bytes, elements * element_bytes)), power_at_most(most_elements / elements), 8});
}

}  // namespace kiln::detail
