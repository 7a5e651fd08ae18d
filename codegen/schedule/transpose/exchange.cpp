// Given an exchange's box, orders its threads and blocks, and fills in its arguments.
#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "codegen/schedule/choosers.h"
#include "codegen/schedule/transpose/box.h"
#include "codegen/schedule/tuning.h"

namespace kiln::detail {
namespace {

// For each dimension, in elements.
IntList shared_strides(const Operand& operand, const BoxRuns& runs) {
  IntList strides(operand.view.strides.size(), 0);
  for (const std::size_t d : runs.dims) strides[d] = operand.stride(d) / runs.step;
  for (std::size_t a = 0; a < runs.axes.size(); ++a) strides[runs.axes[a]] = runs.pitches[a] / operand.bytes();
  return strides;
}

// Of a run that moves element by element. Enough neighbouring threads must be left to cover its sectors.
int elements_each(const BoxRuns& runs) {
  return runs.access != AccessKind::strided || runs.length < tuning::exchange::run_threads ? 1
         : runs.length < 2 * tuning::exchange::run_threads                                 ? 2
                                                                                           : 4;
}

// How threads count through the box.
struct Sweep {
  DimList order;
  std::size_t along = 0;
  std::int64_t spacing = 1;  // The threads that share a line of the box in that dimension.
};

class ExchangeLayout {
 public:
  ExchangeLayout(const Space& space, const Box& box, const ExchangeSchedule& schedule)
      : space_(space), box_(box), schedule_(schedule) {
    double least = 0;
    for (std::size_t i = 0; i < space.operands.size(); ++i) {
      if (!box.runs[i]) continue;
      Sweep sweep{order_following(*box.runs[i])};
      for (const std::size_t along : sweep.order) {
        sweep.along = along;
        const double cost = space_out(sweep) * weight_of(sweep);
        if (sweep_.order.empty() || cost < least) std::tie(sweep_, least) = std::pair(sweep, cost);
      }
    }
  }

  [[nodiscard]] Stage stage() const {
    ExchangeSchedule schedule = schedule_;
    DimList dims = sweep_.order;
    for (std::size_t d = 0; d < space_.rank(); ++d) {
      if (std::ranges::count(dims, d) == 0) dims.push_back(d);
    }
    schedule.rank = static_cast<int>(dims.size());
    schedule.box = static_cast<int>(sweep_.order.size());
    schedule.along = place_of(sweep_.along);
    IntList blocks_apart(space_.rank());
    std::int64_t blocks = 1;
    for (const std::size_t d : block_order()) blocks_apart[d] = std::exchange(blocks, blocks * boxes(d));

    device::ExchangeArguments<> arguments{.items = static_cast<std::uint64_t>(items(sweep_))};
    for (const std::size_t d : dims) {
      arguments.dim.push_back({make_divisor(blocks_apart[d]), make_divisor(boxes(d)), space_.sizes[d],
                               static_cast<std::uint64_t>(box_.extents[d])});
    }
    for (const std::size_t d : sweep_.order) arguments.count.push_back(make_divisor(count(sweep_, d)));
    OperandSpecs specs;
    std::int64_t shared_byte = 0;
    for (std::size_t i = 0; i < space_.operands.size(); ++i) {
      const std::optional<BoxRuns>& runs = box_.runs[i];
      specs.push_back(spec_of(i));
      schedule.axes.push_back(runs ? static_cast<int>(runs->axes.size()) : 0);
      schedule.elements_each.push_back(runs ? elements_each(*runs) : 0);
      arguments.operand.push_back(operand_record(i, dims, shared_byte));
      shared_byte += runs ? runs->bytes : 0;
    }
    return {std::move(schedule),
            std::move(specs),
            space_.needs_wide_offsets(),
            blocks,
            "operands disagree about the innermost dimensions and don't line up, so all pass through shared memory",
            std::move(arguments)};
  }

 private:
  [[nodiscard]] std::int64_t boxes(std::size_t d) const { return ceil_div(space_.sizes[d], box_.extents[d]); }
  [[nodiscard]] int place_of(std::size_t d) const {
    return static_cast<int>(std::ranges::find(sweep_.order, d) - sweep_.order.begin());
  }
  [[nodiscard]] std::int64_t count(const Sweep& sweep, std::size_t d) const {
    return d == sweep.along ? sweep.spacing : box_.extents[d];
  }
  [[nodiscard]] std::int64_t items(const Sweep& sweep) const {
    std::int64_t items = 1;
    for (const std::size_t d : sweep.order) items *= count(sweep, d);
    return items;
  }

  // The dimensions of the box, so that neighbouring threads follow these runs.
  [[nodiscard]] DimList order_following(const BoxRuns& runs) const {
    DimList order = runs.dims;
    order.append(runs.axes);
    for (std::size_t d = 0; d < space_.rank(); ++d) {
      const bool ends_runs = std::ranges::any_of(box_.runs, [&](const auto& of) { return of && of->dims.back() == d; });
      if ((box_.extents[d] > 1 || ends_runs) && std::ranges::count(order, d) == 0) order.push_back(d);
    }
    return order;
  }

  // Sets the spacing that keeps the block busiest, and returns the time that then takes, in elements of one thread.
  double space_out(Sweep& sweep) const {
    constexpr std::int64_t setting_out = 6;
    const std::int64_t extent = box_.extents[sweep.along];
    sweep.spacing = 1;
    const std::int64_t lines = items(sweep);
    std::int64_t least = INT64_MAX;
    for (const std::int64_t rounds : {1, 2, 3}) {
      const std::int64_t spacing = std::clamp<std::int64_t>(rounds * ExchangeSchedule::threads / lines, 1, extent);
      const std::int64_t each = ceil_div(extent, spacing);
      const std::int64_t time =
          ceil_div(lines * spacing, ExchangeSchedule::threads) * (setting_out + each + each % schedule_.steps);
      if (time < least) std::tie(sweep.spacing, least) = std::pair(spacing, time);
    }
    return static_cast<double>(least);
  }

  // Of one element: its instructions, and the turns that the first warp takes at the banks of shared memory.
  [[nodiscard]] double weight_of(const Sweep& sweep) const {
    std::int64_t turns = 2;
    for (std::size_t i = 0; i < space_.operands.size(); ++i) {
      if (!box_.runs[i]) continue;
      const IntList strides = shared_strides(space_.operands[i], *box_.runs[i]);
      std::array<std::int64_t, warp> words{};
      std::array<int, warp> queues{};
      for (int lane = 0; lane < warp; ++lane) {
        std::int64_t rest = lane;
        for (const std::size_t d : sweep.order)
          words[lane] += std::exchange(rest, rest / count(sweep, d)) % count(sweep, d) * strides[d];
        words[lane] = words[lane] * space_.operands[i].bytes() >> 2;
        if (std::count(words.begin(), words.begin() + lane, words[lane]) == 0) ++queues[words[lane] & (warp - 1)];
      }
      turns += std::ranges::max(queues);
    }
    return static_cast<double>(turns);
  }

  // Boxes that share cache lines should run at about the same time: first those of outputs, then of inputs, then those
  // that read the same elements.
  [[nodiscard]] DimList block_order() const {
    IntList urgency(space_.rank(), 0);
    for (std::size_t i = 0; i < space_.operands.size(); ++i) {
      const Operand& operand = space_.operands[i];
      if (!box_.runs[i]) continue;
      for (std::size_t d = 0; d < space_.rank(); ++d)
        urgency[d] = std::max<std::int64_t>(urgency[d], operand.stride(d) == 0 ? 1 : 0);
      const DimList order = own_order(space_, operand);
      const auto* cut = std::ranges::find_if(order, [&](std::size_t d) { return boxes(d) > 1; });
      if (cut != order.end()) urgency[*cut] = std::max<std::int64_t>(urgency[*cut], operand.is_written() ? 3 : 2);
    }
    DimList order(space_.rank());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {},
                             [&](std::size_t d) { return std::pair(-urgency[d], urgency[d] > 1 ? boxes(d) : 0); });
    return order;
  }

  [[nodiscard]] OperandSpec spec_of(std::size_t i) const {
    const Operand& operand = space_.operands[i];
    OperandSpec spec = operand.spec;
    if (!box_.runs[i]) return spec;
    spec.access = box_.runs[i]->access;
    spec.gapless = spec.access == AccessKind::shifted && operand.is_read() && is_gapless(space_, operand);
    spec.staged = true;
    return spec;
  }

  // Each takes a few chunks, in pairs that make whole sectors, or else single elements.
  [[nodiscard]] static std::int64_t threads_for(const BoxRuns& runs, int size) {
    if (runs.access == AccessKind::strided) return ceil_div(runs.length, elements_each(runs));
    return round_up(ceil_div(runs.length * size + vector_bytes, tuning::exchange::chunks_each * vector_bytes), 2);
  }

  [[nodiscard]] device::BoxOperand<> operand_record(std::size_t i, const DimList& dims,
                                                    std::int64_t shared_byte) const {
    const Operand& operand = space_.operands[i];
    const BoxRuns runs = box_.runs[i].value_or(BoxRuns{.dims = {sweep_.along}});
    const std::size_t last = runs.dims.back();
    const IntList strides = shared_strides(operand, runs);
    const Reach reach = *reach_of(space_.sizes, operand.view.strides, 1);
    std::int64_t lead = 0;
    for (const std::size_t d : runs.dims) lead -= d != last && strides[d] < 0 ? strides[d] * (space_.sizes[d] - 1) : 0;
    const auto narrow = [](std::int64_t value) { return static_cast<std::uint32_t>(value); };
    device::BoxOperand<> record{.layout = {operand.view.place},
                                .runs = {.threads = make_divisor(threads_for(runs, operand.bytes())),
                                         .lowest = reach.lowest,
                                         .end = reach.highest + 1,
                                         .step = runs.step,
                                         .dim = place_of(last),
                                         .scale = narrow(runs.scale),
                                         .gap = narrow(runs.gap),
                                         .lead = narrow(lead),
                                         .count = narrow(runs.count),
                                         .shared_byte = narrow(shared_byte),
                                         .is_backward = operand.stride(last) < 0 ? 1U : 0U}};
    for (const std::size_t d : dims) record.layout.stride.push_back(operand.stride(d));
    for (std::size_t a = 0; a < sweep_.order.size(); ++a) {
      const std::size_t d = sweep_.order[a];
      record.shared_stride.push_back(strides[d] * operand.bytes());
      const std::size_t axis = a < runs.axes.size() ? runs.axes[a] : last;
      record.axis.push_back({make_divisor(box_.extents[axis]), operand.stride(axis), place_of(axis),
                             narrow(strides[axis] * operand.bytes())});
    }
    return record;
  }

  const Space& space_;
  const Box& box_;
  ExchangeSchedule schedule_;
  Sweep sweep_;
};

}  // namespace

std::optional<Stage> exchange_stage(const IrKernel& kernel, const Space& space, const Target& target) {
  const std::optional<Box> box =
      space.count >= tuning::exchange::fewest_elements ? choose_exchange_box(space, target) : std::nullopt;
  if (!box) return std::nullopt;
  const int steps = std::min(
      {tuning::exchange::steps, unroll_limit(kernel.program.cost()), power_at_most(32 / std::ssize(space.operands))});
  return ExchangeLayout(space, *box, {.steps = steps}).stage();
}

}  // namespace kiln::detail
