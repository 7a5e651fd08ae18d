#include "codegen/plan/row_schedule.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "codegen/plan/row_access.h"
#include "codegen/plan/schedules.h"
#include "codegen/plan/tuning.h"

namespace kiln::detail {
namespace {

constexpr int warp = 32;
constexpr int most_lanes = 512;
constexpr std::int64_t longest_unsplit_row = 16'384;
// Across rows this short, there is about as much to store as to load.
constexpr std::int64_t few_elements = 16;

int power_at_least(std::int64_t n) {
  return static_cast<int>(std::bit_ceil(static_cast<std::uint64_t>(std::clamp<std::int64_t>(n, 1, 1 << 30))));
}
int power_at_most(std::int64_t n) {
  return static_cast<int>(std::bit_floor(static_cast<std::uint64_t>(std::clamp<std::int64_t>(n, 1, 1 << 30))));
}

// Two blocks that each take part of a line of neighbouring rows both fetch, or both write, the sectors between them.
void keep_groups_in_lines(const RowSpace& space, const RowWork& work, RowChoice& choice) {
  const std::int64_t packed = row_groups(space, choice);
  choice.line = space.rows.sizes[0];
  if (row_groups(space, choice) > packed + packed / (work.has_effects ? 1 : 5)) choice.line.reset();
}

// Splits rows that are too few to fill the GPU, and any that is so long that one thread's sum would lose accuracy.
void split_if_few(const RowSpace& space, const RowWork& work, RowChoice& choice) {
  constexpr std::int64_t most_batches = 1024;
  RowSchedule& schedule = choice.schedule;
  const bool along = schedule.teams == Teams::along || schedule.teams == Teams::woven;
  const std::int64_t enough_threads = work.scan ? tuning::row::enough_to_scan
                                      : work.passes() > 1 && schedule.teams == Teams::along
                                          ? tuning::row::enough_to_revisit
                                          : tuning::row::enough_to_reduce;
  const bool in_one_wave = schedule.teams == Teams::abreast && work.passes() == 1 && !work.scan;
  const std::int64_t wanted_threads = in_one_wave ? tuning::row::wanted_threads_abreast : tuning::row::wanted_threads;
  const std::int64_t threads = std::max<std::int64_t>(row_groups(space, choice), 1) * schedule.threads;
  const std::int64_t batches = ceil_div(space.length(), schedule.batch());
  if (space.length() <= (schedule.teams == Teams::along ? longest_unsplit_row : 8 * schedule.batch()) ||
      (threads >= enough_threads && batches <= most_batches))
    return;
  // Every block of a scan reads the totals of all the segments before its own.
  const std::int64_t most_segments = work.scan ? tuning::row::scan_segments_per_lane * schedule.lanes : INT32_MAX;
  const std::int64_t segments =
      std::max(std::min({ceil_div(wanted_threads, threads), batches / (along ? 1 : 4), most_segments}),
               ceil_div(batches, most_batches));
  if (segments < 2) return;
  schedule.span = Span::split;
  choice.segment = ceil_div(batches, segments) * schedule.batch();
  if (!along) keep_groups_in_lines(space, work, choice);
  choice.reason = along ? "rows are few and long, so each is split over blocks, whose results merge in a fixed order"
                        : "rows run across the contiguous dimension and are few, so each is split over blocks";
}

class RowScheduler {
 public:
  RowScheduler(const RowSpace& space, const RowWork& work)
      : space_(space), work_(work), lead_bytes_(space.columns.operands[space.lead].bytes()) {
    int register_bytes = 0;
    for (const Operand& operand : space.columns.operands) {
      if (operand.spec.per_row || operand.is_counter() || operand.stride(0) == 0) continue;
      widest_ = std::max(widest_, operand.bytes());
      has_contiguous_ |= std::abs(operand.stride(0)) == 1;
      stores_ |= operand.is_written();
      inputs_ += operand.is_read() ? 1 : 0;
      has_inout_ |= operand.is_written() && operand.is_read();
      loaded_bytes_ += operand.is_read() ? operand.bytes() : 0;
      register_bytes += operand.is_read() ? std::max(operand.bytes(), 4) : 0;
    }
    loaded_bytes_ = std::max(loaded_bytes_, 1);
    const int by_registers = std::max(power_at_most(tuning::row::register_bytes / std::max(register_bytes, 4)),
                                      space.columns.operands.size() <= 8 ? 2 * vector_bytes / widest_ : 1);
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

  RowChoice choose() && {
    if (!goes_across()) {
      choose_along();
    } else if (is_woven()) {
      choose_woven();
    } else {
      choose_across();
    }
    schedule_.in_one_run |= work_.scan && (schedule_.teams != Teams::along || schedule_.lanes == 1);
    if (schedule_.span != Span::held && schedule_.cluster == 1) split_if_few(space_, work_, choice_);
    return choice_;
  }

 private:
  [[nodiscard]] std::int64_t lead_step(const Space& of, std::size_t d = 0) const {
    return std::abs(of.operands[space_.lead].stride(d));
  }

  [[nodiscard]] bool goes_across() const {
    if (space_.rows.count <= 1 || space_.length() == 0 || lead_step(space_.rows) == 0) return false;
    if (space_.length() == 1) return true;
    // A run of less than a sector or two counts for nothing.
    const bool runs_are_short =
        space_.columns.rank() > 1 && space_.columns.sizes[0] * lead_step(space_.columns) * lead_bytes_ < 64;
    return lead_step(space_.rows) < lead_step(space_.columns, runs_are_short ? 1 : 0);
  }

  [[nodiscard]] int width_along_row() const {
    const int widest = has_contiguous_ ? std::min(vector_bytes / widest_, most_elements_) : 1;
    return space_.length() > 0 ? static_cast<int>(std::gcd<std::int64_t>(widest, space_.columns.sizes[0])) : 1;
  }

  // Where a row is this long, its bits may depend on its alignment.
  void peel_if_misaligned() {
    const int width = std::min(vector_bytes / widest_, most_elements_);
    const Space& columns = space_.columns;
    if (space_.length() <= longest_unsplit_row || columns.rank() > 1 || width == 1) return;
    if (schedule_.width == width && can_pack(space_, columns, space_.lead, width)) return;
    for (std::size_t i = 0; i < columns.operands.size(); ++i) {
      const bool matters = i == space_.lead || (columns.operands[i].is_written() && !columns.operands[i].spec.per_row);
      if (matters && !lines_up_with_lead(space_, i, width)) return;
    }
    schedule_.width = width;
    schedule_.peeled = static_cast<int>(space_.lead);
  }

  // Such rows go through shared memory, where a thread may take any elements.
  [[nodiscard]] bool is_odd() const {
    return has_contiguous_ && space_.columns.rank() == 1 && schedule_.width * widest_ < 8;
  }

  // Each count of chunks is a kernel of its own, so large counts are rounded up.
  void hold(int lanes) {
    const std::int64_t team_elements = std::int64_t{lanes} * schedule_.width;
    const std::int64_t needed = ceil_div(space_.length(), team_elements);
    const int granule = needed > 16 ? 4 : needed > 8 && schedule_.width < 4 ? 2 : 1;
    schedule_.span = Span::held;
    schedule_.chunks = static_cast<int>(round_up(needed, granule));
    schedule_.tested = schedule_.chunks * team_elements == space_.length() ? 0 : granule;
    if (schedule_.peeled >= 0)
      schedule_.tested = schedule_.chunks - static_cast<int>((space_.length() - 2 * schedule_.width) / team_elements);
  }

  void stream(int elements) {
    schedule_.chunks = std::clamp(std::min(elements, most_elements_) / (schedule_.width * schedule_.depth), 1, 16);
  }

  // Up to `most`, so that a row's last batch is not mostly empty.
  [[nodiscard]] int evened_chunks(int most) const {
    const std::int64_t chunks =
        ceil_div(space_.length(), std::int64_t{schedule_.lanes} * schedule_.cluster * schedule_.width);
    return chunks > 4 * most ? most
                             : static_cast<int>(ceil_div(chunks, std::max<std::int64_t>(ceil_div(chunks, most), 1)));
  }

  // A thread with little to load takes several rows.
  void deepen(std::int64_t elements) {
    const int depth = std::min({power_at_least(ceil_div(tuning::row::fewest_bytes, elements * loaded_bytes_)),
                                power_at_most(most_elements_ / elements), 8});
    schedule_.depth = work_.has_own_merge ? 1 : depth;
  }

  // Until a team's loads cover whole sectors, more lanes are better than more chunks.
  [[nodiscard]] int lanes_to_hold(int elements) const {
    const std::int64_t chunks = space_.length() / schedule_.width;
    int lanes = 1;
    for (;; lanes *= 2) {
      const bool is_narrow = lanes * schedule_.width * widest_ < tuning::row::team_bytes && lanes < warp && !is_odd();
      const int most = std::max(1, std::min(elements / schedule_.width, !is_narrow ? 32 : stores_ ? 2 : 4));
      if (ceil_div(chunks, lanes) <= most || lanes > 1 << 20) return lanes;
    }
  }

  // Long rows of bytes or halves, an odd number of them. Storing their vectors at any place would cost more than it
  // saves.
  [[nodiscard]] bool is_ragged() const {
    return is_odd() && !stores_ && most_elements_ >= 8 && schedule_.width * widest_ <= 2 &&
           space_.length() >= tuning::row::shortest_ragged_row && space_.length() <= longest_unsplit_row;
  }

  void choose_ragged() {
    schedule_.ragged = true;
    schedule_.width = std::min(vector_bytes / widest_, most_elements_);
    schedule_.lanes = std::max(power_at_least(space_.length() / tuning::row::ragged_elements), warp);
    schedule_.threads = tuning::row::held_threads;
    stream(tuning::row::streamed_bytes / loaded_bytes_);
    schedule_.chunks = evened_chunks(schedule_.chunks);
    choice_.reason = "rows of narrow elements start anywhere in a word, so their vectors are shifted into place";
  }

  // A second or third input is most often a weight, which needs no registers until it is used. Up to
  // longest_unsplit_row, the choice can't depend on whether it is one, nor on the lead: a single row would not show
  // either.
  [[nodiscard]] bool should_hold_lead_only() const {
    if (has_inout_ || inputs_ < 2 || inputs_ > 3) return false;
    if (space_.length() <= longest_unsplit_row)
      return is_odd() || (work_.passes() > 1 && lanes_to_hold(most_elements_) > most_lanes);
    for (std::size_t i = 0; i < space_.rows.operands.size(); ++i) {
      if (i != space_.lead && space_.columns.operands[i].is_read() && !space_.is_shared(i)) return false;
    }
    return work_.passes() > 1 && (lead_bytes_ >= 4 || space_.length() <= tuning::row::longest_weighted_halves);
  }

  void choose_along() {
    constexpr int largest_cluster = 8;
    // With fewer, a GPU without clusters would be mostly idle, and the rows stay in L2 anyway.
    constexpr std::int64_t fewest_cluster_rows = 32;
    schedule_.width = width_along_row();
    if (work_.scan) return choose_scan_along();
    if (is_ragged()) return choose_ragged();
    peel_if_misaligned();
    const bool revisits = work_.passes() > 1;
    choice_.holds_lead_only = should_hold_lead_only();
    if (choice_.holds_lead_only) {
      const int of_one = tuning::row::register_bytes / std::max(widest_, 4);
      most_elements_ = std::max(most_elements_, std::min(unroll_limit(work_.cost), of_one));
    }
    // A single pass keeps no floats, and the fewer lanes a row has, the less they merge.
    if (!revisits && widest_ == 2 && loaded_bytes_ == 2 && has_contiguous_) most_elements_ *= 2;
    const int lanes = lanes_to_hold(most_elements_);
    const int stretched = lanes_to_hold(most_elements_ + most_elements_ / 4);
    if (space_.length() > 0 && lanes <= (revisits ? most_lanes : 256)) {
      schedule_.lanes = lanes;
      schedule_.threads = std::max(lanes, lanes < warp ? 256 : tuning::row::held_threads);
      hold(lanes);
      deepen(std::int64_t{schedule_.chunks} * schedule_.width);
      choice_.reason =
          lanes < warp ? "rows are short, so a warp takes several" : "a row fits in the registers of one block";
    } else if (revisits && space_.length() > longest_unsplit_row && space_.rows.count >= fewest_cluster_rows &&
               space_.length() <= tuning::row::longest_cluster_row) {
      schedule_.lanes = schedule_.threads = tuning::row::streamed_lanes;
      schedule_.cluster = std::clamp(stretched / schedule_.lanes, 1, largest_cluster);
      if (stretched <= most_lanes * largest_cluster) {
        schedule_.lanes = schedule_.threads = stretched / schedule_.cluster;
        hold(stretched);
        choice_.reason =
            "a row fits in the registers of a cluster of blocks; where there are no clusters, it is streamed";
      } else {
        stream(tuning::row::streamed_bytes / lead_bytes_);
        schedule_.chunks = evened_chunks(schedule_.chunks);
        choice_.reason =
            "a cluster of blocks streams each row, so that few are under way and later passes find them in L2";
      }
    } else {
      schedule_.lanes = space_.length() == 0 ? 1 : revisits ? most_lanes : tuning::row::streamed_lanes;
      schedule_.threads = std::max(schedule_.lanes, 256);
      stream(tuning::row::streamed_bytes / loaded_bytes_);
      choice_.reason = "a row is too long for registers, so each pass streams it";
    }
  }

  // An odd count of elements for each thread spreads them over the banks of shared memory.
  void take_odd_runs(int most) {
    const std::int64_t chunks = space_.length() / schedule_.width;
    schedule_.lanes = std::min(power_at_least(ceil_div(chunks, (most - 1) | 1)), schedule_.threads);
    schedule_.chunks = (evened_chunks((most - 1) | 1)) | 1;
    // Only a block's one row is sure to be contiguous.
    if (schedule_.lanes > warp) schedule_.threads = schedule_.lanes;
    schedule_.in_one_run = true;
  }

  void choose_scan_along() {
    choice_.reason = "a team scans its row a batch at a time, and carries the total";
    if (is_odd()) {
      take_odd_runs(std::max(
          std::min(most_elements_, tuning::row::scan_elements * (widest_ < 4 && space_.length() > 1024 ? 2 : 1)) /
              schedule_.width,
          1));
      if (schedule_.lanes <= warp) deepen(std::int64_t{schedule_.chunks} * schedule_.width);
      return;
    }
    const int elements =
        std::min({most_elements_, (schedule_.width > 1 ? 4 : 8) * schedule_.width, tuning::row::scan_elements});
    const int lanes = lanes_to_hold(elements);
    schedule_.lanes = std::min(lanes, space_.length() > longest_unsplit_row ? 256
                                      : lanes <= 4 * warp                   ? warp
                                                                            : tuning::row::scan_lanes);
    stream(std::min(elements, power_at_least(ceil_div(space_.length(), schedule_.lanes))));
    deepen(std::int64_t{schedule_.chunks} * schedule_.width);
  }

  [[nodiscard]] int depth_abreast() const {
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
  [[nodiscard]] bool is_woven() const {
    const std::int64_t rows = space_.rows.sizes[0];
    return space_.columns.rank() == 1 && lead_step(space_.rows) == 1 && lead_step(space_.columns) == rows &&
           rows <= std::min(8, most_elements_) && rows * widest_ <= 32 && !work_.has_own_merge &&
           (work_.scan || (depth_abreast() < rows && (stores_ || space_.length() >= few_elements)));
  }

  void choose_woven() {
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

  void choose_across() {
    constexpr std::int64_t line_bytes = 128;
    const bool has_runs = space_.length() > 1 && lead_step(space_.columns) < lead_step(space_.rows);
    schedule_.width = has_runs ? width_along_row() : 1;
    schedule_.depth = has_runs ? 1 : depth_abreast();
    schedule_.teams = schedule_.depth > 1 ? Teams::abreast : Teams::across;
    const int team_rows = schedule_.depth;
    if (schedule_.teams == Teams::across && space_.length() < few_elements)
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

  const RowSpace& space_;
  const RowWork& work_;
  int lead_bytes_;
  int widest_ = 1;
  int inputs_ = 0;
  int loaded_bytes_ = 0;
  bool stores_ = false;
  bool has_inout_ = false;
  bool has_contiguous_ = false;
  int most_elements_ = 1;  // That a thread keeps in registers.
  RowChoice choice_;
  RowSchedule& schedule_ = choice_.schedule;
};

}  // namespace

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
  return choice.line ? space.rows.count / *choice.line * ceil_div(*choice.line, block_rows)
                     : ceil_div(space.rows.count, block_rows);
}

}  // namespace kiln::detail
