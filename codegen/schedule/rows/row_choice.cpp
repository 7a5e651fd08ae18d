#include "codegen/schedule/rows/row_choice.h"

#include <algorithm>

#include "codegen/schedule/choosers.h"
#include "codegen/schedule/rows/length_class.h"
#include "codegen/schedule/tuning.h"

namespace kiln::detail {
namespace {

constexpr int most_teams_in_block = 256;

// A spread computes too much to leave part of the GPU idle, so its waves must be four fifths full.
std::int64_t segments_to_fill_waves(std::int64_t threads, std::int64_t wave) {
  std::int64_t segments = std::max<std::int64_t>(wave / threads, 1);
  while (4 * ((wave - segments * threads % wave) % wave) > segments * threads) ++segments;
  return segments;
}

// Given the threads that rows take if they aren't split.
std::int64_t wanted_segments(const RowProblem& problem, Teams teams, std::int64_t threads) {
  const RowWork& work = problem.work;
  const std::int64_t wave = tuning::row::wave_threads(problem.target);
  if (work.has_spread && work.shares_passes() && work.passes() == 1)
    return segments_to_fill_waves(threads, tuning::row::heavy_wave_threads(problem.target));
  if (teams == Teams::across_in_vectors && work.passes() == 1 && !work.scans)
    return work.has_spread ? segments_to_fill_waves(threads, wave) : wave / threads;
  const bool merges_are_dear = work.has_spread || work.has_own_merge || teams == Teams::interleaved;
  const bool wants_more = problem.outgrows_cache() && (work.rereads() || !merges_are_dear);
  return ceil_div(tuning::row::wanted_threads(problem.target, wants_more), threads);
}

std::int64_t enough_threads(const RowProblem& problem, const RowSchedule& schedule) {
  namespace row = tuning::row;
  const Target& target = problem.target;
  const int thread_bytes = schedule.chunks * schedule.width * schedule.depth * problem.lead_bytes;
  if (problem.work.scans) return std::max(row::enough_to_scan(target), row::scan_bytes(target) / thread_bytes);
  const bool revisits = problem.work.passes() > 1 && schedule.teams == Teams::along;
  return revisits ? row::enough_to_revisit(target) : row::enough_to_reduce(target);
}

// Splits rows that are too few to fill the GPU, and any that is so long that one thread's sum would lose accuracy.
RowChoice split_if_few(const RowProblem& problem, RowChoice choice) {
  // A row with a length is not split for its room, which may be far larger.
  const std::int64_t most_batches = problem.lengths.limits_columns ? INT64_MAX : 1024;
  const RowSchedule& schedule = choice.schedule;
  const std::int64_t threads = std::max<std::int64_t>(row_groups(problem, schedule), 1) * schedule.threads;
  const std::int64_t batches = ceil_div(problem.length(), schedule.batch());
  const bool is_short = schedule.teams == Teams::along ? problem.length() <= longest_unsplit_row
                                                       : batches <= tuning::row::most_unsplit_batches;
  if (is_short || (threads >= enough_threads(problem, schedule) && batches <= most_batches)) return choice;
  // Every block of a scan reads the totals of all the segments before its own.
  const std::int64_t most_segments =
      problem.work.scans ? tuning::row::scan_segments_per_lane * schedule.lanes : INT32_MAX;
  const std::int64_t segments = std::max(std::min({wanted_segments(problem, schedule.teams, threads),
                                                   batches / (schedule.is_across() ? 4 : 1), most_segments}),
                                         ceil_div(batches, most_batches));
  if (segments < 2) return choice;
  choice.schedule.span = Span::split;
  choice.segment = ceil_div(batches, segments) * schedule.batch();
  choice.reason = schedule.is_across()
                      ? "rows run across the contiguous dimension and are few, so each is split over blocks"
                      : "rows are few and long, so each is split over blocks, whose results merge in a fixed order";
  return choice;
}

RowChoice for_length_class(RowProblem problem, RowChoice (*choose)(const RowProblem&)) {
  const LengthClass lengths = length_class(problem, choose == rows_across);
  problem.planned_length = lengths.longest;
  RowChoice choice = choose(problem);
  choice.schedule = for_whole_class(choice.schedule, lengths, problem.space);
  return choice;
}

RowChoice choose_teams(const RowProblem& problem) {
  if (problem.work.needs_one_team() && problem.lengths.limits_columns) return rows_in_fixed_order(problem);
  if (problem.work.merged_group > 0) return for_length_class(problem, rows_in_groups);
  if (problem.work.needs_one_team()) return for_length_class(problem, rows_in_one_team);
  if (std::max(problem.space.rows.rank(), problem.space.columns.rank()) >= device::max_rank)
    return general_row_schedule(problem);
  const bool is_across = goes_across(problem) && !problem.work.has_groups;
  const bool is_long = problem.length() > longest_unsplit_row;
  if (!is_across && (problem.lengths.limits_columns || (is_long && problem.is_invariant())))
    return rows_in_fixed_order(problem);
  RowChoice choice = for_length_class(problem, is_across ? rows_across : rows_along);
  RowSchedule& schedule = choice.schedule;
  schedule.in_one_run |= problem.work.scans && (schedule.teams != Teams::along || schedule.lanes == 1);
  if (schedule.span == Span::streamed && schedule.cluster == 1) choice = split_if_few(problem, choice);
  const bool relays_scan = problem.work.scans && schedule.span == Span::split && schedule.teams != Teams::interleaved &&
                           can_relay(problem, schedule);
  return relays_scan ? relayed(problem, choice) : choice;
}

RowChoice with_prefetch(const RowProblem& problem, RowChoice choice) {
  const RowWork& work = problem.work;
  const bool computes_long = work.merged_group > 0 && work.reductions > 0 && problem.widest <= 2;
  const std::int64_t bytes = choice.schedule.block_rows() * problem.space.length() * problem.space.own_bytes();
  if (!computes_long || choice.schedule.span != Span::held || choice.schedule.lanes < tuning::row::held_threads ||
      problem.space.columns.rank() > 1 || problem.has_lengths)
    return choice;
  choice.schedule.prefetches = true;
  choice.lag = ceil_div(tuning::row::prefetched_bytes(problem.target), std::max<std::int64_t>(bytes, 1));
  return choice;
}

}  // namespace

RowChoice choose_row_schedule(const RowProblem& problem) {
  RowChoice choice = choose_teams(problem);
  // A thread's rows must have one length.
  if (problem.has_lengths && !choice.schedule.has_adjacent_rows()) choice.schedule.depth = 1;
  return with_prefetch(problem, choice);
}

RowChoice general_row_schedule(const RowProblem& problem) {
  const int lanes = std::max(128, problem.work.merged_group);
  if (problem.work.needs_one_team()) return {{.threads = lanes, .lanes = lanes, .is_general = true}, general_reason};
  RowChoice choice = split_if_few(
      problem, {.schedule = {.threads = 128, .lanes = warp, .is_general = true}, .segment = problem.length()});
  // Then the segments must not follow from the number of rows, nor their number from the room that a length has.
  if (problem.longest_invariant_row > longest_unsplit_row && problem.length() > 0)
    choice.segment = problem.lengths.limits_columns ? problem.length() : tuning::fixed_order::segment;
  choice.schedule.span = Span::split;
  choice.reason = general_reason;
  return choice;
}

bool holds_rows(const IrKernel& kernel, const Target& target) {
  return choose_row_schedule(RowProblem(kernel, target)).schedule.span == Span::held;
}

std::optional<std::int64_t> partial_rows_for(const IrKernel& kernel, const Target& target) {
  constexpr std::int64_t most_rows_in_a_sum = 1024;
  const RowProblem problem(kernel, target);
  const RowSchedule schedule = for_length_class(problem, rows_along).schedule;
  const std::int64_t rows = problem.space.rows.count;
  const std::int64_t blocks = std::int64_t{target.multiprocessors} *
                              tuning::row::summing_blocks(schedule.threads, schedule.chunks * schedule.width);
  const std::int64_t teams = std::max<std::int64_t>(blocks * schedule.threads / schedule.lanes, most_teams_in_block);
  if (goes_across(problem) || schedule.chunks * schedule.width > problem.most_elements ||
      rows < teams * tuning::row::fewest_rows_in_a_sum)
    return std::nullopt;
  return teams * ceil_div(rows, teams * most_rows_in_a_sum);
}

std::int64_t row_groups(const RowProblem& problem, const RowSchedule& schedule) {
  return ceil_div(problem.space.rows.count, schedule.block_rows());
}

bool merges_in_two_steps(const RowProblem& problem, const RowSchedule& schedule, std::int64_t segments) {
  return !problem.lengths.limits_columns && ceil_div(segments, schedule.lanes) > tuning::row::shares_per_lane;
}

// The last segment takes what is left, which peeling must not make nothing.
std::int64_t row_segments(const RowProblem& problem, const RowChoice& choice) {
  const int peeled = choice.schedule.peeled >= 0 ? 2 * choice.schedule.width : 0;
  return choice.segment > 0 ? ceil_div(problem.length() - peeled, choice.segment) : 1;
}

}  // namespace kiln::detail
