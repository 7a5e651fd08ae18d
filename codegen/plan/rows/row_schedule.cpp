#include "codegen/plan/rows/row_schedule.h"

#include <algorithm>
#include <numeric>

#include "codegen/plan/rows/row_scheduler.h"
#include "codegen/plan/tuning.h"
#include "templates/arguments.h"

namespace kiln::detail {
namespace {

// A spread computes too much to leave part of the GPU idle, so its waves must be four fifths full.
std::int64_t segments_to_fill_waves(std::int64_t threads) {
  constexpr std::int64_t wave = tuning::row::wave_threads;
  std::int64_t segments = std::max<std::int64_t>(wave / threads, 1);
  while (4 * ((wave - segments * threads % wave) % wave) > segments * threads) ++segments;
  return segments;
}

// Given the threads that rows take if they aren't split.
std::int64_t wanted_segments(const RowSpace& space, const RowWork& work, Teams teams, std::int64_t threads) {
  namespace row = tuning::row;
  if (teams == Teams::abreast && work.passes() == 1 && !work.scan)
    return work.has_spread ? segments_to_fill_waves(threads) : row::wave_threads / threads;
  const bool merges_are_dear = work.has_spread || work.has_own_merge || teams == Teams::woven;
  const bool wants_more = space.outgrows_cache() && (work.rereads() || !merges_are_dear);
  return ceil_div(wants_more ? row::wanted_threads_past_cache : row::wanted_threads, threads);
}

// Splits rows that are too few to fill the GPU, and any that is so long that one thread's sum would lose accuracy.
void split_if_few(const RowSpace& space, const RowWork& work, RowChoice& choice) {
  constexpr std::int64_t most_batches = 1024;
  RowSchedule& schedule = choice.schedule;
  const bool along = schedule.teams == Teams::along || schedule.teams == Teams::woven;
  const int thread_bytes =
      schedule.chunks * schedule.width * schedule.depth * space.columns.operands[space.lead].bytes();
  const std::int64_t enough_threads =
      work.scan ? std::max(tuning::row::enough_to_scan, tuning::row::scan_bytes / thread_bytes)
      : work.passes() > 1 && schedule.teams == Teams::along ? tuning::row::enough_to_revisit
                                                            : tuning::row::enough_to_reduce;
  const std::int64_t threads = std::max<std::int64_t>(row_groups(space, choice), 1) * schedule.threads;
  const std::int64_t batches = ceil_div(space.length(), schedule.batch());
  if (space.length() <= (schedule.teams == Teams::along ? longest_unsplit_row : 8 * schedule.batch()) ||
      (threads >= enough_threads && batches <= most_batches))
    return;
  // Every block of a scan reads the totals of all the segments before its own.
  const std::int64_t most_segments = work.scan ? tuning::row::scan_segments_per_lane * schedule.lanes : INT32_MAX;
  const std::int64_t segments = std::max(
      std::min({wanted_segments(space, work, schedule.teams, threads), batches / (along ? 1 : 4), most_segments}),
      ceil_div(batches, most_batches));
  if (segments < 2) return;
  schedule.span = Span::split;
  choice.segment = ceil_div(batches, segments) * schedule.batch();
  choice.reason = along ? "rows are few and long, so each is split over blocks, whose results merge in a fixed order"
                        : "rows run across the contiguous dimension and are few, so each is split over blocks";
}

}  // namespace

RowScheduler::RowScheduler(const RowSpace& space, const RowWork& work)
    : space_(space), work_(work), lead_bytes_(space.columns.operands[space.lead].bytes()) {
  int register_bytes = 0;
  int operands = 0;
  for (const Operand& operand : space.columns.operands) {
    // Two inputs may be the same view only because the call has one row, which must not change its bits.
    const int uses = space.length() <= longest_unsplit_row ? operand.uses : 1;
    operands += uses;
    if (operand.spec.per_row || operand.is_counter() || operand.stride(0) == 0) continue;
    widest_ = std::max(widest_, operand.bytes());
    has_contiguous_ |= std::abs(operand.stride(0)) == 1;
    stores_ |= operand.is_written();
    inputs_ += operand.is_read() ? uses : 0;
    has_inout_ |= operand.is_written() && operand.is_read();
    loaded_bytes_ += operand.is_read() ? uses * operand.bytes() : 0;
    register_bytes += operand.is_read() ? uses * std::max(operand.bytes(), 4) : 0;
  }
  loaded_bytes_ = std::max(loaded_bytes_, 1);
  const int by_registers = std::max(power_at_most(tuning::row::register_bytes / std::max(register_bytes, 4)),
                                    operands <= 8 ? 2 * vector_bytes / widest_ : 1);
  // Two operands of halves that are loaded as vectors stay packed, in the registers that one would take as floats.
  const bool stays_packed = widest_ == 2 && loaded_bytes_ == 4 && work.reductions == 1 &&
                            space.columns.sizes[0] % 8 == 0 && space.length() <= longest_unsplit_row;
  most_elements_ = std::min(unroll_limit(work.cost), by_registers * (stays_packed ? 2 : 1));
  choice_.segment = space.length();
  schedule_ = {.rows_rank = static_cast<int>(space.rows.rank()),
               .columns_rank = static_cast<int>(space.columns.rank()),
               .scan = work.scan,
               .has_effects = work.has_effects};
}

RowChoice RowScheduler::choose() && {
  if (!goes_across()) {
    choose_along();
  } else if (is_woven()) {
    choose_woven();
  } else {
    choose_across();
  }
  schedule_.in_one_run |= work_.scan && (schedule_.teams != Teams::along || schedule_.lanes == 1);
  if (schedule_.span == Span::streamed && schedule_.cluster == 1) split_if_few(space_, work_, choice_);
  if (schedule_.span == Span::split && work_.scan && schedule_.teams != Teams::woven && can_relay()) relay();
  if (schedule_.is_across() && !choice_.line &&
      (schedule_.span == Span::split || (schedule_.span == Span::streamed && stores_)))
    keep_groups_in_lines();
  // A split aims for full waves of blocks. With one register too many, part of another is left over.
  if (schedule_.span == Span::split && is_plain_fold()) schedule_.registers = Registers::fewest;
  // One block alone can't load while it computes.
  if (schedule_.span == Span::held && schedule_.threads == tuning::row::most_lanes)
    schedule_.registers = Registers::few;
  return choice_;
}

// Whether it only folds contiguous floats into one value. Anything more spills when it has 32 registers.
bool RowScheduler::is_plain_fold() const {
  const bool keeps_one_value = work_.reductions == 1 && !work_.needs_order && !work_.has_spread && !work_.has_own_merge;
  return keeps_one_value && !work_.has_effects && work_.cost <= tuning::row::bare_reduction_cost &&
         space_.columns.operands.size() == 2 &&
         kind_of(space_.columns.operands[space_.lead].spec.dtype) == Kind::floating && lead_bytes_ > 1 &&
         schedule_.teams == Teams::along && space_.columns.rank() == 1 && lead_step(space_.columns) == 1 &&
         !space_.needs_wide_offsets();
}

// Two blocks that each take part of a line of neighbouring rows both fetch, or both write, the sectors between them.
void RowScheduler::keep_groups_in_lines() {
  const std::int64_t packed = row_groups(space_, choice_);
  RowChoice in_lines = choice_;
  in_lines.line = space_.rows.sizes[0];
  // A block of fewer warps leaves fewer teams idle at the end of a short line.
  const std::int64_t groups = ceil_div(*in_lines.line, schedule_.block_rows());
  const std::int64_t warps = ceil_div(ceil_div(*in_lines.line, groups * schedule_.depth) * schedule_.lanes, warp);
  if (schedule_.lanes > 1 && schedule_.lanes <= warp && warps * warp > schedule_.threads / 2 && !work_.has_own_merge)
    in_lines.schedule.threads = static_cast<int>(warps * warp);
  const std::int64_t threads = row_groups(space_, in_lines) * in_lines.schedule.threads;
  if (threads <= (packed + packed / (work_.has_effects ? 1 : 5)) * schedule_.threads) choice_ = in_lines;
}

std::int64_t RowScheduler::lead_step(const Space& of, std::size_t d) const {
  return std::abs(of.operands[space_.lead].stride(d));
}

int RowScheduler::width_along_row() const {
  const int widest = has_contiguous_ ? vector_width() : 1;
  if (space_.length() == 0) return 1;
  const std::int64_t run = space_.columns.sizes[0];
  const auto width = static_cast<int>(std::gcd<std::int64_t>(widest, run));
  const bool is_short = run * widest_ <= 2 * sector_bytes;
  if (space_.columns.rank() == 1 || width > 1 || (!is_short && (widest_ > 2 || stores_))) return width;
  // A chunk is located once, so an odd one pays even though its elements are loaded one by one.
  int odd = std::min(most_elements_, is_short ? 31 : 7);
  while (run % odd != 0) --odd;
  return odd;
}

// Each count of chunks is a kernel of its own, so large counts are rounded up.
void RowScheduler::hold(int lanes) {
  const std::int64_t team_elements = std::int64_t{lanes} * schedule_.width;
  const std::int64_t needed = ceil_div(space_.length(), team_elements);
  const int granule = needed > 16 ? 4 : needed > 8 && schedule_.width < 4 ? 2 : 1;
  schedule_.span = Span::held;
  schedule_.chunks = static_cast<int>(round_up(needed, granule));
  schedule_.tested = schedule_.chunks * team_elements == space_.length() ? 0 : granule;
  if (schedule_.peeled >= 0)
    schedule_.tested = schedule_.chunks - static_cast<int>((space_.length() - 2 * schedule_.width) / team_elements);
}

void RowScheduler::stream(int elements) {
  schedule_.chunks = std::clamp(std::min(elements, most_elements_) / (schedule_.width * schedule_.depth), 1, 16);
}

// Up to `most`, so that a row's last batch is not mostly empty.
int RowScheduler::evened_chunks(int most) const {
  const std::int64_t chunks =
      ceil_div(space_.length(), std::int64_t{schedule_.lanes} * schedule_.cluster * schedule_.width);
  return chunks > 4 * most ? most
                           : static_cast<int>(ceil_div(chunks, std::max<std::int64_t>(ceil_div(chunks, most), 1)));
}

// A thread with little to load takes several rows.
void RowScheduler::deepen(std::int64_t elements, int element_bytes, int fewest_bytes) {
  const int depth = std::min(
      {power_at_least(ceil_div(fewest_bytes, elements * element_bytes)), power_at_most(most_elements_ / elements), 8});
  schedule_.depth = work_.has_own_merge ? 1 : depth;
}

// An odd count of elements for each thread spreads them over the banks of shared memory.
void RowScheduler::take_odd_runs(int most) {
  const std::int64_t chunks = space_.length() / schedule_.width;
  schedule_.lanes = std::min(power_at_least(ceil_div(chunks, (most - 1) | 1)), schedule_.threads);
  schedule_.chunks = (evened_chunks((most - 1) | 1)) | 1;
  // Only a block's one row is sure to be contiguous.
  if (schedule_.lanes > warp) schedule_.threads = schedule_.lanes;
  schedule_.in_one_run = true;
}

RowChoice choose_row_schedule(const RowSpace& space, const RowWork& work) {
  if (std::max(space.rows.rank(), space.columns.rank()) >= device::max_rank) return general_row_schedule(space, work);
  return RowScheduler(space, work).choose();
}

RowChoice general_row_schedule(const RowSpace& space, const RowWork& work) {
  RowChoice choice{{.rows_rank = device::max_rank,
                    .columns_rank = device::max_rank,
                    .threads = 128,
                    .lanes = warp,
                    .scan = work.scan,
                    .has_effects = work.has_effects},
                   space.length()};
  split_if_few(space, work, choice);
  choice.schedule.span = Span::split;
  choice.reason = "it serves any layout, for when compiling is off";
  return choice;
}

std::int64_t row_groups(const RowSpace& space, const RowChoice& choice) {
  const std::int64_t block_rows = choice.schedule.block_rows();
  return choice.line ? ceil_div(space.rows.count, *choice.line) * ceil_div(*choice.line, block_rows)
                     : ceil_div(space.rows.count, block_rows);
}

// The last segment takes what is left, which peeling must not make nothing.
std::int64_t row_segments(const RowSpace& space, const RowChoice& choice) {
  const int peeled = choice.schedule.peeled >= 0 ? 2 * choice.schedule.width : 0;
  return choice.segment > 0 ? ceil_div(space.length() - peeled, choice.segment) : 1;
}

}  // namespace kiln::detail
