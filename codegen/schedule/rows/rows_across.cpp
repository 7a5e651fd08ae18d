// Schedules for rows that run across the contiguous dimension. A line is the rows that neighbour each other there.
#include <algorithm>

#include "codegen/schedule/rows/row_access.h"
#include "codegen/schedule/rows/row_batch.h"

namespace kiln::detail {
namespace {

std::int64_t line_of(const RowProblem& problem) { return problem.space.rows.sizes[0]; }

// Each row costs a state and its merges, and a batch has fewer of its elements to take at once.
int deepest_team(const RowProblem& problem) {
  namespace row = tuning::row;
  const RowWork& work = problem.work;
  if (work.has_own_merge) return 1;
  if (problem.lengths.limits_columns) return 8;
  const bool only_spreads = work.has_spread && !work.has_effects;
  const std::int64_t longest_deep = only_spreads ? row::longest_deep_spread : row::longest_deep_row;
  if (problem.length() <= longest_deep || !(work.has_effects || work.has_spread)) return 8;
  const bool takes_pairs = problem.lead_bytes == 4 ||
                           (problem.lead_bytes == 2 && only_spreads && problem.length() >= row::shortest_paired_spread);
  return takes_pairs && line_of(problem) > 4 ? 2 : 4;
}

// How many adjacent rows a thread takes in one vector.
int rows_in_vector(const RowProblem& problem) {
  const RowSpace& space = problem.space;
  const auto packs = [&](int depth) {
    for (std::size_t i = 0; i < space.rows.operands.size(); ++i) {
      if (decides_width(space, i) && !can_pack(space, space.rows, i, depth)) return false;
    }
    return line_of(problem) % depth == 0;
  };
  int depth = problem.lines_share_lengths() ? std::min(problem.vector_width(), deepest_team(problem)) : 1;
  while (depth > 1 && !packs(depth)) depth /= 2;
  return depth;
}

// How many neighbouring teams it takes to cover so many bytes, or else all of a line.
int teams_to_cover(const RowProblem& problem, const RowSchedule& schedule, std::int64_t bytes, int most) {
  const int team_rows = schedule.has_adjacent_rows() ? schedule.depth : 1;
  return std::min({power_at_least(ceil_div(line_of(problem), team_rows)),
                   power_at_most(bytes / team_rows / problem.lead_bytes), most});
}

// Enough to keep the GPU busy, and to load a short line's rows in runs.
int lanes_to_fill(const RowProblem& problem, const RowSchedule& schedule) {
  const std::int64_t teams = ceil_div(problem.space.rows.count, schedule.depth);
  const std::int64_t bytes = line_of(problem) * schedule.width * problem.lead_bytes;
  return std::max(power_at_least(ceil_div(tuning::row::enough_to_reduce(problem.target), teams)),
                  std::min(warp / teams_to_cover(problem, schedule, INT32_MAX, warp),
                           power_at_least(ceil_div(tuning::row::team_bytes, bytes))));
}

int interleaved_chunks(const RowProblem& problem, int elements) {
  return std::max(std::min(elements, tuning::row::register_bytes / problem.widest) / static_cast<int>(line_of(problem)),
                  1);
}

// A few rows whose elements alternate, like the channels of pixels.
bool is_interleaved(const RowProblem& problem) {
  constexpr std::int64_t longest = tuning::row::longest_interleaved_row;
  const RowSpace& space = problem.space;
  const std::int64_t rows = line_of(problem);
  const std::int64_t length = problem.length();
  if (problem.has_lengths || space.columns.rank() > 1 || problem.lead_step(space.rows) != 1 ||
      problem.lead_step(space.columns) != rows || rows > std::min(8, problem.most_elements) ||
      rows * problem.widest > 32 || problem.work.has_own_merge)
    return false;
  if (problem.work.scans) return true;
  // Going across is the same where a vector has the whole line, once a team's lanes fill a warp.
  const bool line_is_vector = rows_in_vector(problem) == rows;
  if (!problem.stores) return length >= tuning::row::few_elements && (!line_is_vector || length <= longest);
  if (line_is_vector) return length > 4 && length <= longest / 8;
  // Streaming rows through shared memory twice is slower than going across.
  const std::int64_t in_one_batch =
      std::int64_t{interleaved_chunks(problem, problem.most_elements)} * RowSchedule{}.threads;
  return length <= (can_pack(space, space.rows, space.lead, static_cast<int>(rows)) ? longest : in_one_batch);
}

RowSchedule interleaved_rows(const RowProblem& problem) {
  const std::int64_t length = problem.length();
  RowSchedule schedule{.depth = static_cast<int>(line_of(problem)), .teams = Teams::interleaved};
  const auto lanes_for = [&](int elements) {
    return power_at_least(ceil_div(length, interleaved_chunks(problem, elements)));
  };
  // A single pass keeps no floats.
  const bool is_single_pass = problem.work.passes() == 1 && !problem.stores;
  const int elements = problem.most_elements * (is_single_pass ? 2 : 1);
  schedule.chunks = interleaved_chunks(problem, elements);
  if (problem.work.scans) return in_odd_runs(schedule, length, schedule.chunks);
  // Rows of a round length put a warp's teams in the same banks of shared memory, unless they have enough lanes to do
  // without it, or to spread out.
  const int bytes = schedule.depth * problem.lead_bytes;
  const bool packs = can_pack(problem.space, problem.space.rows, problem.space.lead, schedule.depth);
  const int for_banks =
      packs ? static_cast<int>(sector_bytes) / bytes : std::min(lanes_for(problem.most_elements), warp / 2);
  const int to_hold = std::max(lanes_for(elements), length * bytes % (2 * sector_bytes) == 0 ? for_banks : 1);
  schedule.lanes = std::min(to_hold, schedule.threads);
  // Each lane merges a state for each row, and a spread's merge is dear.
  if (is_single_pass && problem.work.has_spread)
    schedule.lanes = std::min(schedule.lanes, lanes_to_fill(problem, schedule));
  return schedule.lanes == to_hold ? holding(schedule, length) : evened(schedule, length);
}

// If a block falls short of its rows anyway, longer runs are worth more than lanes. To a deep team they only are where
// they start inside a cache line.
int lanes_for_long_runs(const RowProblem& problem, const RowSchedule& schedule) {
  const bool is_single_pass = problem.work.passes() == 1;
  if (!schedule.has_adjacent_rows() || schedule.depth < 8) {
    const int most_teams = !schedule.has_adjacent_rows() && is_single_pass ? 2 * warp : 4 * warp;
    return schedule.threads / teams_to_cover(problem, schedule, 4 * line_bytes, most_teams);
  }
  if (!is_single_pass || problem.work.needs_order || line_of(problem) * problem.lead_bytes % line_bytes == 0)
    return schedule.lanes;
  return std::min(schedule.lanes, schedule.threads / teams_to_cover(problem, schedule, 2 * line_bytes, warp));
}

// Neighbouring teams should cover a cache line. The rest of a block goes down the rows, as far as that keeps it busy.
RowSchedule with_lanes_across(const RowProblem& problem, RowSchedule schedule) {
  const RowWork& work = problem.work;
  const auto lanes_for = [&](int most_chunks) {
    const int chunks = std::clamp(problem.most_elements / (schedule.depth * schedule.width), 1, most_chunks);
    return power_at_least(ceil_div(problem.length() / schedule.width, chunks));
  };
  const int most_lanes = schedule.threads / teams_to_cover(problem, schedule, line_bytes, warp);
  const int useful = work.passes() > 1 ? INT32_MAX : lanes_to_fill(problem, schedule);
  // More than 16 chunks take many registers for their addresses.
  const bool takes_more = lanes_for(16) > std::min(useful, most_lanes) && !work.scans;
  const int to_hold = lanes_for(!takes_more ? 16 : work.passes() == 1 ? 32 : 24);
  schedule.lanes = std::min({to_hold, useful, most_lanes});
  if (most_lanes < std::min(to_hold, useful) && !work.scans) {
    // A larger block and shorter runs are better than reading the rows again.
    const int fewest_teams =
        teams_to_cover(problem, schedule, sector_bytes * (schedule.has_adjacent_rows() ? 1 : 2), warp);
    const bool grows = work.passes() > 1 && !work.has_own_merge && !work.has_spread &&
                       to_hold <= tuning::row::most_lanes / fewest_teams;
    schedule.lanes = grows ? to_hold : lanes_for_long_runs(problem, schedule);
    if (grows) schedule.threads = tuning::row::most_lanes;
  }
  if (schedule.lanes == to_hold && !work.scans) return holding(schedule, problem.length());
  const int elements =
      std::min({tuning::row::streamed_bytes / problem.loaded_bytes * (work.scans ? 2 : 1),
                power_at_least(std::min<std::int64_t>(problem.length(), 64)) * schedule.depth, problem.most_elements});
  return evened(streaming(schedule, elements), problem.length());
}

// Rows may be far shorter than their room, so they get only the lanes that the GPU needs.
RowSchedule with_lanes_for_any_length(const RowProblem& problem, RowSchedule schedule) {
  const int wanted = std::min(std::max(lanes_to_fill(problem, schedule), tuning::length::fewest_lanes),
                              power_at_least(problem.length()));
  schedule.lanes = std::min(wanted, schedule.threads / teams_to_cover(problem, schedule, line_bytes, warp));
  // A block lasts as long as its longest row.
  if (schedule.lanes <= tuning::length::fewest_lanes) {
    const int teams = teams_to_cover(problem, schedule, INT32_MAX, schedule.threads / schedule.lanes);
    schedule.threads = std::max(teams * schedule.lanes, warp);
  }
  if (row_groups(problem, schedule) < problem.target.multiprocessors && !problem.work.has_own_merge) {
    // Large blocks and short runs are better than a second launch.
    RowSchedule whole = schedule;
    whole.threads = tuning::row::most_lanes;
    whole.lanes = std::min(wanted, whole.threads / teams_to_cover(problem, schedule, 2 * sector_bytes, warp));
    whole.chunks = problem.inputs <= 2 ? tuning::length::most_chunks : streaming_to_any_end(problem, whole).chunks;
    whole.tested = whole.chunks - 1;
    if (whole.lanes > schedule.lanes && problem.length() <= tuning::row::most_unsplit_batches * whole.batch())
      return whole;
  }
  return streaming_to_any_end(problem, schedule);
}

}  // namespace

bool goes_across(const RowProblem& problem) {
  const RowSpace& space = problem.space;
  if (space.rows.count <= 1 || problem.length() == 0 || problem.lead_step(space.rows) == 0) return false;
  if (problem.length() == 1 || problem.crosses_table()) return true;
  // A run of less than a sector or two counts for nothing.
  const bool runs_are_short =
      space.columns.rank() > 1 && space.columns.sizes[0] * problem.lead_step(space.columns) * problem.lead_bytes < 64;
  return problem.lead_step(space.rows) < problem.lead_step(space.columns, runs_are_short ? 1 : 0);
}

RowChoice rows_across(const RowProblem& problem) {
  constexpr std::string_view reason =
      "rows run across the contiguous dimension, so neighbouring threads take neighbouring rows";
  if (is_interleaved(problem))
    return {interleaved_rows(problem), "the elements of a few rows alternate, so each thread takes all of those rows"};
  const bool has_runs = problem.length() > 1 && !problem.crosses_table() &&
                        problem.lead_step(problem.space.columns) < problem.lead_step(problem.space.rows);
  // Every thread's state goes through shared memory, and the author's own may be large.
  RowSchedule schedule{.threads = problem.work.has_own_merge ? 128 : 256,
                       .depth = has_runs ? 1 : rows_in_vector(problem),
                       .width = has_runs ? problem.width_along_row() : 1};
  schedule.teams = schedule.depth > 1 ? Teams::across_in_vectors : Teams::across;
  if (problem.lengths.limits_columns) return {with_lanes_for_any_length(problem, schedule), reason};
  if (schedule.teams == Teams::across && problem.length() < tuning::row::few_elements) {
    schedule.depth = depth_to_load(problem.work, problem.length(), problem.loaded_bytes, tuning::row::fewest_bytes,
                                   problem.most_elements);
  }
  return {with_lanes_across(problem, schedule), reason};
}

}  // namespace kiln::detail
