// Schedules in which neighbouring threads take neighbouring elements of one row.
#include <algorithm>

#include "codegen/schedule/rows/row_access.h"
#include "codegen/schedule/rows/row_batch.h"

namespace kiln::detail {
namespace {

// Such rows go through shared memory, where a thread may take any elements.
bool is_odd(const RowProblem& problem, int width) {
  return problem.has_contiguous && problem.space.columns.rank() == 1 && width * problem.widest < 8;
}

// Long rows of bytes or halves, an odd number of them. Storing their vectors at any place would cost more than it
// saves.
bool is_ragged(const RowProblem& problem) {
  const int width = problem.width_along_row();
  return is_odd(problem, width) && !problem.stores && problem.most_elements >= 8 && width * problem.widest <= 2 &&
         problem.length() >= tuning::row::shortest_ragged_row && problem.length() <= longest_unsplit_row;
}

RowChoice ragged_rows(const RowProblem& problem) {
  const RowSchedule schedule{.threads = tuning::row::held_threads,
                             .lanes = std::max(power_at_least(problem.length() / tuning::row::ragged_elements), warp),
                             .width = problem.vector_width(),
                             .ragged = true};
  const int elements = std::min(tuning::row::streamed_bytes / problem.loaded_bytes, problem.most_elements);
  return {evened(streaming(schedule, elements), problem.length()),
          "rows of narrow elements start anywhere in a word, so their vectors are shifted into place"};
}

// A schedule with only its width. Where a row is long, its bits may depend on its alignment, so it can be peeled.
RowSchedule in_vectors(const RowProblem& problem) {
  const RowSpace& space = problem.space;
  const RowSchedule unpeeled{.width = problem.width_along_row()};
  const int width = problem.vector_width();
  if (problem.length() <= longest_unsplit_row || space.columns.rank() > 1 || width == 1 ||
      problem.work.needs_whole_chunks())
    return unpeeled;
  if (unpeeled.width == width && can_pack(space, space.columns, space.lead, width)) return unpeeled;
  for (std::size_t i = 0; i < space.columns.operands.size(); ++i) {
    if (decides_width(space, i) && !lines_up_with_lead(space, i, width)) return unpeeled;
  }
  return {.width = width, .peeled = static_cast<int>(space.lead)};
}

// Until a team's loads cover whole sectors, more lanes are better than more chunks.
int lanes_to_hold(const RowProblem& problem, int width, int elements, int most_chunks = 32) {
  // But each lane adds a merge, and a spread's is dear.
  const int team_bytes = problem.work.has_spread && width * problem.widest < 8 ? vector_bytes : tuning::row::team_bytes;
  for (int lanes = 1;; lanes *= 2) {
    const bool is_narrow = lanes * width * problem.widest < team_bytes && lanes < warp && !is_odd(problem, width);
    const int most = std::max(1, std::min(elements / width, !is_narrow ? most_chunks : problem.stores ? 2 : 3));
    if (ceil_div(problem.length() / width, lanes) <= most || lanes > 1 << 20) return lanes;
  }
}

// A second or third input is most often a weight, which needs no registers until it is used. Up to
// longest_unsplit_row, the choice can't depend on whether it is one, nor on the lead: a single row would not show
// either.
bool should_hold_lead_only(const RowProblem& problem, int width) {
  const RowSpace& space = problem.space;
  const RowWork& work = problem.work;
  if (problem.has_inout || work.sums_columns || problem.inputs < 2 || problem.inputs > 3) return false;
  if (problem.length() <= longest_unsplit_row) {
    // Fewer lanes merge less. But a pass that loads an input again repeats all that follows from it.
    const int most_lanes = work.reducing_passes > 1 && work.reduces_one_tensor ? warp / 2 : tuning::row::most_lanes;
    return is_odd(problem, width) ||
           (work.passes() > 1 && lanes_to_hold(problem, width, problem.most_elements) > most_lanes);
  }
  for (std::size_t i = 0; i < space.rows.operands.size(); ++i) {
    if (i != space.lead && space.columns.operands[i].is_read() && !space.is_shared(i)) return false;
  }
  return work.passes() > 1;
}

// What it takes to keep a row in registers.
struct Registers {
  bool lead_only;
  int elements;  // For each thread.
  int lanes;
};

Registers registers_for(const RowProblem& problem, int width) {
  namespace row = tuning::row;
  const bool lead_only = should_hold_lead_only(problem, width);
  const int of_one = std::min(unroll_limit(problem.work.cost), row::register_bytes / std::max(problem.widest, 4));
  int elements = std::max(problem.most_elements, lead_only ? of_one : 0);
  int most_chunks = 32;
  if (problem.work.sums_columns)
    return {lead_only, elements, std::min(lanes_to_hold(problem, width, elements), row::most_lanes)};
  if (problem.loads_nibbles && problem.work.passes() <= 1 && !problem.stores && width >= 4 && !problem.has_inout) {
    // It takes many of them to keep memory busy, so a vector that the rows share is loaded as it is used.
    elements =
        std::min(row::nibbles_for_each_unrolled * unroll_limit(problem.work.cost), row::most_nibble_chunks * width);
    return {true, elements, lanes_to_hold(problem, width, elements)};
  }
  if (problem.widest == 2 && problem.work.passes() <= 1) {
    // A single pass keeps no floats, and the fewer lanes a row has, the less they merge.
    if (problem.loaded_bytes == 2 && problem.has_contiguous) elements *= 2;
  } else if (problem.widest == 2 && elements >= unroll_limit(0) && problem.work.reduces_one_tensor &&
             problem.length() <= longest_unsplit_row) {
    // A light kernel has room for more halves. Fewer lanes then stand idle, and fewer rows need a block so large that
    // an SM holds only two.
    const bool avoids_large_block = width == 8 && problem.length() > row::held_halves * row::most_lanes / 2;
    elements = avoids_large_block ? row::most_held_halves : row::held_halves;
    if (!lead_only || problem.length() <= row::longest_row_of_many_weights) most_chunks = row::held_halves;
  }
  // With two chunks for each thread, a row such as 768 or 3,072 would leave a quarter of them empty.
  const std::int64_t thirds = problem.length() / 3;
  if (elements == 16 && width == 8 && problem.loaded_bytes <= 12 && problem.length() == 3L * power_at_most(thirds))
    elements = 24;
  return {lead_only, elements, lanes_to_hold(problem, width, elements, most_chunks)};
}

RowChoice held_in_a_block(const RowProblem& problem, RowSchedule schedule, const Registers& registers) {
  namespace row = tuning::row;
  const int lanes = registers.lanes;
  const bool is_staged =
      problem.has_contiguous && lanes < warp &&
      (is_odd(problem, schedule.width) || schedule.width * problem.widest * std::max(lanes, 2) < sector_bytes);
  // Small blocks wait less at their barriers, as long as each has a few kilobytes to move.
  const bool takes_more = is_staged && (problem.widest <= 2 || lanes < warp / 2) &&
                          problem.space.rows.count >= row::many_staged_elements / problem.length();
  schedule.lanes = lanes;
  schedule.threads = std::max(lanes, lanes < warp && !takes_more ? 256 : row::held_threads);
  schedule = holding(schedule, problem.length());
  schedule.depth = depth_to_load(problem.work, std::int64_t{schedule.chunks} * schedule.width, problem.loaded_bytes,
                                 takes_more ? row::fewest_staged_bytes : row::fewest_bytes, registers.elements);
  return {schedule,
          lanes < warp ? "rows are short, so a warp takes several" : "a row fits in the registers of one block"};
}

// A cluster, a relay or large batches for rows that take several passes, if one of them suits.
std::optional<RowChoice> long_rows(const RowProblem& problem, RowSchedule schedule, int most_elements) {
  namespace row = tuning::row;
  const std::int64_t length = problem.length();
  const int own_bytes = problem.space.own_bytes();
  schedule.lanes = schedule.threads = row::streamed_lanes;
  const bool takes_clusters = problem.target.has_clusters && problem.space.rows.count >= row::fewest_cluster_rows &&
                              length <= row::longest_cluster_row;
  const int lanes = lanes_to_hold(problem, schedule.width, most_elements + most_elements / 4);
  // Halves that are held as floats leave too few bytes in flight.
  if (takes_clusters && lanes <= row::most_lanes * largest_cluster &&
      (problem.lead_bytes >= 4 || !problem.outgrows_cache())) {
    schedule.cluster = std::clamp(lanes / schedule.lanes, 1, largest_cluster);
    schedule.lanes = schedule.threads = lanes / schedule.cluster;
    return RowChoice{holding(schedule, length), "a row fits in the registers of a cluster of blocks"};
  }
  const auto batched = [&](int shares) {
    const int elements = row::streamed_bytes / std::max(own_bytes, problem.lead_bytes) / shares;
    return evened(streaming(schedule, std::min(elements, most_elements)), length);
  };
  // Several reductions with a spread among them take longer to merge than L2 takes to miss.
  const int room = problem.work.has_spread && problem.work.shares_passes() ? 2 : 1;
  const bool stays_in_cache =
      length <= room * row::cached_row_bytes / std::max(2 * problem.lead_bytes, problem.loaded_bytes);
  if (!(takes_clusters && stays_in_cache) && can_relay(problem, schedule)) {
    // A relay takes one row after another, so it would then read a weight from memory again for each.
    if (problem.loaded_bytes > own_bytes && length > problem.target.kept_bytes() / problem.loaded_bytes)
      return RowChoice{batched(1), "a row and its weights outgrow L2, so each pass streams all rows side by side"};
    return relayed(problem, {batched(1)});
  }
  if (!takes_clusters) return std::nullopt;
  schedule.cluster =
      std::min(power_at_least(ceil_div(length * problem.lead_bytes, room * row::cluster_block_bytes)), largest_cluster);
  // Two weights that are shifted into place take many registers, and so do two reductions at once.
  schedule = batched((problem.inputs > 2 && schedule.peeled >= 0) || problem.work.shares_passes() ? 2 : 1);
  if (problem.work.draws) schedule.tested = schedule.chunks - 1;
  return RowChoice{schedule,
                   "a cluster of blocks streams each row, so that few are under way and later passes find them in L2"};
}

RowChoice unheld_rows(const RowProblem& problem, RowSchedule schedule, int most_elements) {
  namespace row = tuning::row;
  const bool revisits = problem.work.passes() > 1;
  if (revisits && problem.length() > longest_unsplit_row && !problem.work.needs_one_team()) {
    if (const std::optional<RowChoice> choice = long_rows(problem, schedule, most_elements)) return *choice;
  }
  schedule.lanes = problem.length() == 0 ? 1 : revisits ? row::most_lanes : row::streamed_lanes;
  schedule.threads = std::max(schedule.lanes, 256);
  return {streaming(schedule, std::min(row::streamed_bytes / problem.loaded_bytes, most_elements)),
          "a row is too long for registers, so each pass streams it"};
}

// A team's scan of 8-byte totals is dear, and with one run for each thread there is only one to a batch.
bool scans_wide_runs(const RowProblem& problem, int width) {
  const Space& columns = problem.space.columns;
  if (width > 1 && problem.loaded_bytes >= 4 && columns.count > tuning::row::longest_row_in_wide_runs) return false;
  const auto follows = [](const Operand& operand) { return operand.stride(0) == 0 || operand.stride(0) == 1; };
  return problem.widest == 8 && columns.rank() == 1 && std::ranges::all_of(columns.operands, follows) &&
         (width == 1 || columns.count > std::int64_t{warp} * tuning::row::scan_elements);
}

RowChoice scan_along(const RowProblem& problem) {
  namespace row = tuning::row;
  const std::int64_t length = problem.length();
  const bool in_wide_runs = scans_wide_runs(problem, problem.width_along_row());
  const int width = in_wide_runs ? 1 : problem.width_along_row();
  RowSchedule schedule{.width = width};
  if (in_wide_runs || is_odd(problem, width)) {
    const int elements =
        std::min(problem.most_elements, row::scan_elements * (problem.widest < 4 && length > 1024 ? 2 : 1));
    schedule = in_odd_runs(schedule, length, std::max(elements / width, 1));
  } else {
    const int elements = std::min({problem.most_elements, (width > 1 ? 4 : 8) * width, row::scan_elements});
    const int lanes = lanes_to_hold(problem, width, elements);
    schedule.lanes = std::min(lanes, length > longest_unsplit_row ? 256 : lanes <= 4 * warp ? warp : row::scan_lanes);
    schedule = streaming(schedule, std::min(elements, power_at_least(ceil_div(length, schedule.lanes))));
  }
  // A scan of bytes loads little, but holds a wide total for each of them.
  if (schedule.lanes <= warp) {
    schedule.depth =
        depth_to_load(problem.work, std::int64_t{schedule.chunks} * width,
                      std::max(problem.loaded_bytes, problem.widest / 2), row::fewest_bytes, problem.most_elements);
  }
  return {schedule, "a team scans its row a batch at a time, and carries the total"};
}

}  // namespace

RowChoice rows_along(const RowProblem& problem) {
  if (problem.work.scans) return scan_along(problem);
  if (is_ragged(problem) && !problem.work.needs_whole_chunks()) return ragged_rows(problem);
  const RowSchedule vectors = in_vectors(problem);
  const Registers registers = registers_for(problem, vectors.width);
  const bool fits =
      problem.length() > 0 &&
      registers.lanes <= (problem.work.passes() > 1 || problem.work.sums_columns ? tuning::row::most_lanes : 256);
  RowChoice choice =
      fits ? held_in_a_block(problem, vectors, registers) : unheld_rows(problem, vectors, registers.elements);
  // A streamed batch has room for one weight.
  choice.holds_lead_only = registers.lead_only && (choice.schedule.span == Span::held || problem.inputs >= 3);
  return choice;
}

}  // namespace kiln::detail
