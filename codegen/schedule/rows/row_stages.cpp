// The launches of a row or scan kernel: one, unless its rows are split.
#include <algorithm>
#include <cmath>

#include "codegen/schedule/choosers.h"
#include "codegen/schedule/rows/row_access.h"
#include "codegen/schedule/tuning.h"
#include "core/text.h"
#include "kiln/error.h"

namespace kiln::detail {
namespace {

class RowStages {
 public:
  RowStages(const IrKernel& kernel, const Target& target, bool is_general)
      : kernel_(kernel),
        problem_(kernel, target),
        choice_(is_general ? general_row_schedule(problem_) : choose_row_schedule(problem_)),
        groups_(row_groups(problem_, choice_.schedule)),
        segments_(row_segments(problem_, choice_)) {
    require_grid(segments_ * choice_.schedule.cluster);
  }

  [[nodiscard]] Choice all() const {
    const Span span = choice_.schedule.span;
    if (span == Span::relayed) return relay();
    Choice choice;
    if (span != Span::split) {
      Stage& only = choice.stages.emplace_back(stage(share(0), choice_.schedule.cluster));
      if (span != Span::held && problem_.work.lookups > 0) choice.workspace_bytes = bytes_of_copied_rows();
      if (problem_.work.sums_columns)
        only.blocks = kernel_.partial_rows / (choice_.schedule.threads / choice_.schedule.lanes);
      return choice;
    }
    choice.workspace_bytes = states() * rows() * segments_ * problem_.work.state_bytes;
    if (problem_.work.scans && segments_ > 1) choice.stages.push_back(stage(share(0), segments_));
    if (problem_.work.scans) choice.stages.push_back(stage(share(1), segments_));
    if (!problem_.work.scans) choice.stages = split_passes();
    return choice;
  }

 private:
  [[nodiscard]] int merges() const { return problem_.work.scans ? 1 : problem_.work.reducing_passes; }
  [[nodiscard]] int states() const { return problem_.work.scans ? 1 : problem_.work.reductions; }
  [[nodiscard]] std::int64_t rows() const { return problem_.space.rows.count; }

  [[nodiscard]] std::int64_t bytes_of_copied_rows() const {
    // A bad column reads the first, even of an empty row.
    const std::int64_t length = std::max<std::int64_t>(problem_.length(), 1);
    return count_elements(IntList{problem_.work.lookups, rows(), length, device::looked_up_bytes}, kernel_.name);
  }

  void require_grid(std::int64_t blocks_of_group, std::int64_t more_blocks = 0) const {
    if (groups_ <= (INT32_MAX - more_blocks) / blocks_of_group) return;
    fail<ValueError>("{}: {} rows of {} elements are more than one grid takes", kernel_.name, rows(),
                     problem_.length());
  }

  [[nodiscard]] device::RowShare share(int phase) const {
    const RowSchedule& schedule = choice_.schedule;
    return {
        .groups = make_divisor(groups_),
        .segment = static_cast<std::uint64_t>(choice_.segment),
        .segments = static_cast<std::uint32_t>(segments_),
        .lag = static_cast<std::uint32_t>(choice_.lag),
        .slots = static_cast<std::uint32_t>(problem_.work.sums_columns ? kernel_.partial_rows : segments_),
        .phase = static_cast<std::uint32_t>(phase),
        .head = static_cast<std::uint32_t>(schedule.peeled >= 0 ? aligned_column(problem_.space, schedule.width) : 0),
        .slot_bytes = static_cast<std::uint32_t>(problem_.work.state_bytes)};
  }

  [[nodiscard]] Stage stage(const device::RowShare& share, std::int64_t blocks_of_group, Passes passes = Passes::all,
                            std::int64_t more_blocks = 0) const {
    require_grid(blocks_of_group, more_blocks);
    RowSchedule schedule = choice_.schedule;
    schedule.passes = problem_.work.has_effects ? passes : Passes::reductions;
    const bool wide = schedule.is_general || problem_.space.needs_wide_offsets();
    const auto walk = [&](const Space& space) {
      return walk_arguments(space, schedule.is_general ? std::size_t{device::max_rank} : space.rank(), wide);
    };
    return {schedule,
            row_operand_specs(problem_, choice_),
            wide,
            groups_ * blocks_of_group + more_blocks,
            choice_.reason,
            device::RowArguments<>{.share = share,
                                   .partials = {Place::In::workspace},
                                   .rows = walk(problem_.space.rows),
                                   .columns = walk(problem_.space.columns),
                                   .groups = group_dims(wide)}};
  }

  [[nodiscard]] std::vector<device::GroupDims> group_dims(bool wide) const {
    std::vector<device::GroupDims> all;
    for (const Operand& operand : problem_.space.columns.operands) {
      if (operand.spec.group == 0) continue;
      device::GroupDims& dims = all.emplace_back();
      const std::vector<std::int64_t> sizes = padded(operand.group_sizes, device::most_group_dims);
      std::transform(sizes.begin(), sizes.end() - 1, dims.size,
                     [&](std::int64_t size) { return make_divisor(size, wide); });
      std::ranges::copy(operand.group_strides, dims.stride);
    }
    return all;
  }

  [[nodiscard]] Choice relay() const {
    const std::int64_t windows = ceil_div(segments_, choice_.window);
    const std::int64_t lag = std::min(choice_.lag, groups_ * windows * choice_.window);
    const std::int64_t slots = (problem_.work.scans ? 2 : 1) * segments_ + windows;
    device::RowShare relay = share(0);
    relay.window = make_divisor(choice_.window);
    relay.lag = static_cast<std::uint32_t>(lag);
    relay.slots = static_cast<std::uint32_t>(slots);
    // A mailbox marks each word.
    relay.slot_bytes *= 2;
    const std::int64_t passes = merges() + 1;
    return {{stage(relay, passes * windows * choice_.window, Passes::all, passes * merges() * lag)},
            device::ticket_bytes + states() * rows() * slots * relay.slot_bytes,
            true};
  }

  // How many shares of a reduction there are at first, and after each launch that only merges them. One block would
  // take too long over very many, and every block of a later pass over more than a few.
  [[nodiscard]] IntList share_counts(bool down_to_one) const {
    const RowSchedule& schedule = choice_.schedule;
    IntList counts{segments_};
    if (merges_in_two_steps(problem_, schedule, segments_))
      counts.push_back(std::min(ceil_div(segments_, schedule.lanes), static_cast<std::int64_t>(std::sqrt(segments_))));
    const bool are_many =
        problem_.work.passes() > 1 && counts.back() * schedule.depth > std::int64_t{4} * schedule.lanes;
    if (counts.back() > 1 && (down_to_one || are_many)) counts.push_back(1);
    return counts;
  }

  [[nodiscard]] std::vector<Stage> split_passes() const {
    // In a large call, the last pass is worth a kernel of its own, with fewer registers and a batch for each block.
    const bool ends_apart = !choice_.schedule.is_general && !problem_.lengths.limits_columns &&
                            problem_.work.rereads() && problem_.outgrows_cache();
    const Passes passes = ends_apart ? Passes::reductions : Passes::all;
    const IntList counts = share_counts(ends_apart);
    std::vector<Stage> stages;
    const auto share_of_pass = [&](int k) {
      device::RowShare pass = share(k);
      pass.shares = static_cast<std::uint32_t>(counts.back());
      return pass;
    };
    for (int k = 0; k < merges(); ++k) {
      device::RowShare pass = share_of_pass(k);
      stages.push_back(stage(pass, segments_, passes));
      pass.segment = 0;
      for (std::size_t i = 1; i < counts.size(); ++i) {
        pass.merges_from = static_cast<std::uint32_t>(counts[i - 1]);
        pass.merges_into = static_cast<std::uint32_t>(counts[i]);
        stages.push_back(stage(pass, counts[i], passes));
      }
    }
    return with_last_pass(std::move(stages), share_of_pass(merges()), ends_apart);
  }

  [[nodiscard]] std::vector<Stage> with_last_pass(std::vector<Stage> stages, device::RowShare pass,
                                                  bool is_apart) const {
    RowChoice last = choice_;
    if (is_apart) last.segment = last.schedule.batch();
    const std::int64_t segments = row_segments(problem_, last);
    const Passes passes = is_apart ? Passes::elements : Passes::all;
    // A compiler keeps a loop whose result is not used, and with it the audit of each element.
    const bool has_effects = problem_.work.has_effects;
    const bool takes_elements = has_effects || kernel_.program.analysis().has_loops;
    pass.segment = static_cast<std::uint64_t>(takes_elements ? last.segment : 0);
    pass.segments = static_cast<std::uint32_t>(segments);
    // The first segment writes the row's own outputs, so the others must have read their old values by then.
    const bool first_goes_last = segments > 1 && has_effects && problem_.space.has_row_inout();
    if (first_goes_last) {
      device::RowShare others = pass;
      others.first_segment = 1;
      stages.push_back(stage(others, segments - 1, passes));
    }
    stages.push_back(stage(pass, takes_elements && !first_goes_last ? segments : 1, passes));
    return stages;
  }

  const IrKernel& kernel_;
  RowProblem problem_;
  RowChoice choice_;
  std::int64_t groups_;
  std::int64_t segments_;
};

}  // namespace

Choice choose_rows(const IrKernel& kernel, const Target& target, bool is_general) {
  return RowStages(kernel, target, is_general).all();
}

}  // namespace kiln::detail
