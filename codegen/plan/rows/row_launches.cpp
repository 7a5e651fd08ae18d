#include "codegen/plan/rows/row_launches.h"

#include <algorithm>
#include <cmath>

#include "codegen/plan/rows/row_access.h"
#include "codegen/plan/rows/row_schedule.h"
#include "codegen/plan/schedules.h"
#include "codegen/plan/tuning.h"
#include "core/text.h"
#include "kiln/error.h"

namespace kiln::detail {
namespace {

void append_space(const Space& space, int rank, Launch& launch) {
  append_walk(space, {.count = static_cast<std::uint64_t>(space.count), .rank = space.rank()}, rank, launch);
}

class RowLauncher {
 public:
  RowLauncher(Planner& planner, Launch launch, const RowSpace& space, const RowWork& work,
              const std::function<void(Launch&)>& append_body)
      : planner_(planner),
        launch_(std::move(launch)),
        space_(space),
        work_(work),
        append_body_(append_body),
        is_tuned_(planner.mode() == PlanMode::tuned),
        choice_(is_tuned_ ? choose_row_schedule(space, work) : general_row_schedule(space, work)),
        groups_(row_groups(space, choice_)),
        segments_(row_segments(space, choice_)) {}

  void add_launches() && {
    require_grid(segments_ * schedule_.cluster);
    launch_.spec.wide = !is_tuned_ || space_.needs_wide_offsets();
    launch_.spec.operands = row_operand_specs(space_, work_, choice_);
    launch_.reason = choice_.reason;
    const std::int64_t line_rows = choice_.line.value_or(space_.rows.count);
    share_ = {.groups = make_divisor(groups_, false),
              .line_groups = make_divisor(ceil_div(line_rows, schedule_.block_rows()), false),
              .line_rows = static_cast<std::uint64_t>(line_rows),
              .segment = static_cast<std::uint64_t>(choice_.segment),
              .segments = static_cast<std::uint32_t>(segments_),
              .slots = static_cast<std::uint32_t>(segments_),
              .head = static_cast<std::uint32_t>(schedule_.peeled >= 0 ? aligned_column(space_, schedule_.width) : 0),
              .slot_bytes = static_cast<std::uint32_t>(work_.state_bytes)};
    if (schedule_.span == Span::relayed) return add_relay();
    if (schedule_.span != Span::split) return add(0, schedule_.cluster);
    partials_ = planner_.allocate(DType::u8, IntList{merges(), space_.rows.count, segments_, work_.state_bytes}).place;
    if (!work_.scan) return add_split_passes();
    if (segments_ > 1) add(0, segments_);
    add(1, segments_);
  }

 private:
  [[nodiscard]] int merges() const { return work_.scan ? 1 : work_.reductions; }

  void require_grid(std::int64_t blocks_of_group, std::int64_t more_blocks = 0) const {
    if (groups_ <= (INT32_MAX - more_blocks) / blocks_of_group) return;
    fail<ValueError>("{}: {} rows of {} elements are more than one grid takes", planner_.call().name(),
                     space_.rows.count, space_.length());
  }

  void add(int phase, std::int64_t blocks_of_group, std::int64_t more_blocks = 0) {
    require_grid(blocks_of_group, more_blocks);
    Launch launch = launch_;
    launch.spec.schedule = schedule_;
    launch.blocks = static_cast<std::uint32_t>(groups_ * blocks_of_group + more_blocks);
    share_.phase = static_cast<std::uint32_t>(phase);
    launch.arguments.append(share_);
    launch.arguments.append_address(partials_);
    append_space(space_.rows, schedule_.rows_rank, launch);
    append_space(space_.columns, schedule_.columns_rank, launch);
    append_body_(launch);
    planner_.add(std::move(launch));
  }

  void add_relay() {
    const std::int64_t windows = ceil_div(segments_, choice_.window);
    const std::int64_t lag = std::min(choice_.lag, groups_ * windows * choice_.window);
    const std::int64_t slots = (work_.scan ? 2 : 1) * segments_ + windows;
    share_.window = make_divisor(choice_.window, false);
    share_.lag = static_cast<std::uint32_t>(lag);
    share_.slots = static_cast<std::uint32_t>(slots);
    // A mailbox marks each word.
    share_.slot_bytes *= 2;
    const std::int64_t bytes = device::ticket_bytes + merges() * space_.rows.count * slots * share_.slot_bytes;
    const View partials = planner_.allocate(DType::i32, IntList{ceil_div(bytes, 4)});
    planner_.fill(partials, 0);
    partials_ = partials.place;
    const int passes = merges() + 1;
    add(0, passes * windows * choice_.window, passes * merges() * lag);
  }

  // How many shares of a reduction there are at first, and after each launch that only merges them. One block would
  // take too long over very many, and every block of a later pass over more than a few.
  [[nodiscard]] IntList share_counts(bool down_to_one) const {
    IntList counts{segments_};
    const std::int64_t for_each_lane = ceil_div(segments_, schedule_.lanes);
    if (for_each_lane > tuning::row::shares_per_lane)
      counts.push_back(std::min(for_each_lane, static_cast<std::int64_t>(std::sqrt(segments_))));
    const bool are_many = work_.passes() > 1 && counts.back() * schedule_.depth > std::int64_t{4} * schedule_.lanes;
    if (counts.back() > 1 && (down_to_one || are_many)) counts.push_back(1);
    return counts;
  }

  void add_split_passes() {
    // In a large call, the last pass is worth a kernel of its own, with fewer registers and a batch for each block.
    const bool settles = is_tuned_ && work_.rereads() && space_.outgrows_cache();
    const IntList shares = share_counts(settles);
    share_.shares = static_cast<std::uint32_t>(shares.back());
    if (settles) schedule_.has_effects = false;
    for (int k = 0; k < work_.reductions; ++k) {
      share_.segment = static_cast<std::uint64_t>(choice_.segment);
      add(k, segments_);
      share_.segment = 0;
      for (std::size_t i = 1; i < shares.size(); ++i) {
        share_.unsettled = static_cast<std::uint32_t>(shares[i - 1]);
        share_.settled = static_cast<std::uint32_t>(shares[i]);
        add(k, shares[i]);
      }
      share_.unsettled = 0;
    }
    if (settles) {
      schedule_.has_effects = schedule_.settled = true;
      choice_.segment = schedule_.batch();
      segments_ = row_segments(space_, choice_);
      share_.segments = static_cast<std::uint32_t>(segments_);
    }
    add_last_pass();
  }

  void add_last_pass() {
    const bool takes_elements = work_.has_effects || work_.audit_may_be_long;
    share_.segment = static_cast<std::uint64_t>(takes_elements ? choice_.segment : 0);
    // The first segment writes the row's own outputs, so the others must have read their old values by then.
    const bool first_goes_last = segments_ > 1 && work_.has_effects && space_.has_row_inout();
    if (first_goes_last) {
      share_.first_segment = 1;
      add(work_.reductions, segments_ - 1);
      share_.first_segment = 0;
    }
    add(work_.reductions, takes_elements && !first_goes_last ? segments_ : 1);
  }

  Planner& planner_;
  Launch launch_;
  const RowSpace& space_;
  const RowWork& work_;
  const std::function<void(Launch&)>& append_body_;
  bool is_tuned_;
  RowChoice choice_;
  RowSchedule& schedule_ = choice_.schedule;
  std::int64_t groups_;
  std::int64_t segments_;
  device::RowShare share_{};
  Place partials_;
};

}  // namespace

void add_row_launches(Planner& planner, Launch launch, const RowSpace& space, const RowWork& work,
                      const std::function<void(Launch&)>& append_body) {
  RowLauncher(planner, std::move(launch), space, work, append_body).add_launches();
}

}  // namespace kiln::detail
