// Given a tile's box, chooses each operand's access and lays out shared memory.
#include <algorithm>
#include <bit>

#include "codegen/plan/schedules.h"
#include "codegen/plan/transpose/tile_box.h"
#include "codegen/plan/tuning.h"

namespace kiln::detail {
namespace {

// Whether all chunks of the rows made by `run` are whole and aligned.
bool can_pack(const Space& space, const TileBox& box, const Operand& operand, const DimList& run, std::int64_t scale,
              int width) {
  const std::int64_t step = operand.stride(run.front());
  if (width * operand.bytes() < 2 || width == 1 || std::abs(step) != 1 || (operand.is_written() && step < 0))
    return false;
  for (std::size_t d = 0; d < space.rank(); ++d) {
    if (std::ranges::count(run, d) == 0 && operand.stride(d) % width != 0) return false;
  }
  return space.sizes[run.back()] * scale % width == 0 && box.extents[run.back()] * scale % width == 0 &&
         operand.starts_aligned(run.front(), width);
}

// An exchange is free to shape its box, which pays where a tile would leave an operand short runs.
bool exchange_is_cheaper(const Space& space, const TileBox& tile) {
  if (space.count < tuning::tile::fewest_weighed) return false;
  const std::optional<ExchangeBox> box = choose_exchange_box(space);
  return box && box->cost < cost_of_box(space, tile.extents) * tuning::tile::exchange_share;
}

class TileLayout {
 public:
  TileLayout(const Space& space, const TileBox& box, int cost) : space_(space), box_(box) {
    order_.push_back(box.along);
    for (const bool in_box : {true, false}) {
      for (std::size_t d = 0; d < space.rank(); ++d) {
        if (d != box.along && (box.extents[d] > 1) == in_box) order_.push_back(d);
      }
      if (in_box) schedule_.box = static_cast<int>(order_.size());
    }
    schedule_.rank = static_cast<int>(space.rank());
    schedule_.threads = box.threads;
    schedule_.capacity = box.capacity;
    choose_compute_chunks(std::min(
        unroll_limit(cost), static_cast<int>(std::bit_floor(std::max<std::size_t>(128 / space.operands.size(), 1)))));
  }

  [[nodiscard]] std::int64_t blocks() const {
    std::int64_t blocks = 1;
    for (std::size_t d = 0; d < space_.rank(); ++d) blocks *= ceil_div(space_.sizes[d], box_.extents[d]);
    return blocks;
  }

  // Whether every box starts each output's runs on a sector, and ends them on one.
  [[nodiscard]] bool writes_whole_sectors() const {
    return std::ranges::all_of(space_.operands, [&](const Operand& operand) {
      if (!operand.is_written() || !cares_about_order(space_, operand)) return true;
      const TileRows rows = rows_in_box(space_, operand, box_.extents);
      return !rows.run.empty() && can_pack(space_, box_, operand, rows.run, rows.scale, 32 / operand.bytes());
    });
  }

  void apply(Launch& launch) const {
    launch.spec.schedule = schedule_;
    launch.spec.wide = space_.needs_wide_offsets();
    launch.blocks = static_cast<std::uint32_t>(blocks());
    for (const std::size_t d : order_) {
      launch.arguments.append(
          device::TileDim{make_divisor(ceil_div(space_.sizes[d], box_.extents[d]), launch.spec.wide), space_.sizes[d],
                          box_.extents[d]});
    }
    for (int j = 0; j < schedule_.box; ++j)
      launch.arguments.append(make_divisor(ceil_div(box_.extents[order_[j]], j == 0 ? schedule_.width : 1), false));
    for (std::size_t i = 0; i < space_.operands.size(); ++i)
      add_operand(space_.operands[i], box_.staged_width[i], launch);
  }

 private:
  // What shared memory holds of one operand.
  struct Staging {
    int pad_shift = 0;
    IntList strides;
    llvm::SmallVector<device::TileAxis, 5> axes;
  };

  void choose_compute_chunks(int most_elements) {
    const auto all_direct = [&](const auto& holds) {
      for (std::size_t i = 0; i < space_.operands.size(); ++i) {
        if (box_.staged_width[i] == 0 && !holds(space_.operands[i])) return false;
      }
      return true;
    };
    const auto stores_well = [&](int width) {
      return all_direct([&](const Operand& operand) {
        return !operand.is_written() || can_pack(space_, box_, operand, {box_.along}, 1, width);
      });
    };
    const int widest = std::min(box_.compute_width, most_elements);
    const bool nothing_streamed =
        all_direct([&](const Operand& operand) { return operand.is_counter() || operand.stride(box_.along) == 0; });
    schedule_.width = stores_well(widest) ? widest : widest / 2;
    schedule_.interleaved = nothing_streamed || schedule_.width < 2 || !stores_well(schedule_.width);
    if (schedule_.interleaved) schedule_.width = std::min(widest, 4);
    schedule_.ragged = space_.sizes[box_.along] % schedule_.width != 0 ||
                       box_.extents[box_.along] % schedule_.width != 0 ||
                       (schedule_.interleaved && space_.sizes[box_.along] % box_.extents[box_.along] != 0);

    // Direct inputs are loaded a batch at a time, the first while the staged ones are on their way.
    const bool loads = !all_direct([&](const Operand& operand) {
      return !operand.is_read() || operand.is_counter() || space_.footprint(operand) <= space_.count / 4;
    });
    const int elements = std::min(
        {loads ? tuning::tile::loading_elements : tuning::tile::elements, most_elements, box_.capacity / box_.threads});
    schedule_.batch = std::max(elements / schedule_.width, 1);
  }

  [[nodiscard]] AccessKind direct_access(const Operand& operand) const {
    if (operand.is_counter()) return AccessKind::counter;
    if (operand.stride(box_.along) == 0) return AccessKind::broadcast;
    if (schedule_.interleaved) return AccessKind::strided;
    if (can_pack(space_, box_, operand, {box_.along}, 1, schedule_.width)) return AccessKind::packed;
    return operand.can_shift(box_.along, schedule_.width) ? AccessKind::shifted : AccessKind::strided;
  }

  void choose_staged_access(const Operand& operand, const TileRows& rows, int widest, OperandSpec& spec) const {
    for (int width = widest; width * operand.bytes() >= std::min(8, std::max(4, widest * operand.bytes()));
         width /= 2) {
      if (!can_pack(space_, box_, operand, rows.run, rows.scale, width)) continue;
      spec.access = AccessKind::packed;
      spec.staged_width = width;
      return;
    }
    spec.access = operand.can_shift(rows.run.front(), widest) ? AccessKind::shifted : AccessKind::strided;
    spec.staged_width = spec.access == AccessKind::shifted ? widest : std::min(widest, 4);
  }

  [[nodiscard]] int place_in_box(std::size_t d) const {
    return static_cast<int>(std::ranges::find(order_, d) - order_.begin());
  }

  Staging stage(const Operand& operand, int widest, OperandSpec& spec) const {
    const TileRows rows = rows_in_box(space_, operand, box_.extents);
    choose_staged_access(operand, rows, widest, spec);
    spec.reversed = operand.stride(rows.run.front()) < 0;

    Staging staging{.strides = IntList(schedule_.box, 0)};
    const std::int64_t chunks = ceil_div(rows.length, spec.staged_width);
    staging.axes.push_back({make_divisor(chunks, false), operand.stride(rows.run.front()),
                            place_in_box(rows.run.back()), static_cast<int>(rows.scale)});
    std::int64_t bytes = operand.bytes();
    for (const std::size_t d : rows.run)
      staging.strides[place_in_box(d)] = std::exchange(bytes, bytes * box_.extents[d]);
    bytes = chunks * spec.staged_width * operand.bytes();
    for (const std::size_t d : rows.others) {
      staging.strides[place_in_box(d)] = std::exchange(bytes, bytes * box_.extents[d]);
      staging.axes.push_back({make_divisor(box_.extents[d], false), operand.stride(d), place_in_box(d), 1});
    }

    // Neighbouring threads are a multiple of 2^apart bytes apart, so padding at that period moves each to another bank.
    // Padding of 16 bytes lets chunks move whole, but reaches only 8 banks.
    const int apart = std::countr_zero(
        static_cast<std::uint64_t>(staging.strides[0] * (schedule_.interleaved ? 1 : schedule_.width)));
    const bool few_lanes =
        !schedule_.interleaved && box_.extents[box_.along] <= tuning::tile::few_lanes * schedule_.width;
    spec.pad_unit = std::max(operand.bytes(), few_lanes && apart >= 9 ? vector_bytes : 4);
    staging.pad_shift = std::max(apart, std::countr_zero(32U * static_cast<unsigned>(spec.pad_unit)));
    return staging;
  }

  void add_operand(const Operand& operand, int staged_width, Launch& launch) const {
    OperandSpec spec = operand.spec;
    Staging staging;
    if (staged_width > 0) {
      staging = stage(operand, staged_width, spec);
    } else {
      spec.access = direct_access(operand);
      spec.reversed = operand.stride(box_.along) < 0;
    }
    spec.reversed &= spec.access == AccessKind::packed || spec.access == AccessKind::shifted;
    spec.gapless = spec.access == AccessKind::shifted && is_gapless(space_, operand);
    launch.spec.operands.push_back(spec);

    LaunchArguments& arguments = launch.arguments;
    arguments.append_address(operand.view.place);
    for (const std::size_t d : order_) arguments.append(operand.stride(d));
    const Reach reach = *reach_of(space_.sizes, operand.view.strides, 1);
    arguments.append(device::TileStaging{reach.lowest, reach.highest, static_cast<std::uint64_t>(staging.pad_shift)});
    arguments.append_strides(staging.strides, schedule_.box);
    staging.axes.resize(schedule_.box, {make_divisor(1, false), 0, -1, 1});
    for (const device::TileAxis& axis : staging.axes) arguments.append(axis);
  }

  const Space& space_;
  const TileBox& box_;
  DimList order_;  // Of the kernel's dimensions: `along`, the rest of the box, then the others.
  TileSchedule schedule_;
};

}  // namespace

bool try_tile_schedule(const Space& space, int cost, Launch& launch) {
  const std::optional<TileBox> box = choose_box(space);
  if (!box || std::ranges::count(box->extents, 1) + 2 > std::ssize(space.sizes)) return false;
  const TileLayout layout(space, *box, cost);
  if (layout.blocks() > INT32_MAX || !layout.writes_whole_sectors() || exchange_is_cheaper(space, *box)) return false;
  layout.apply(launch);
  launch.reason = "operands disagree about the innermost dimensions, so they meet in a tile of shared memory";
  return true;
}

}  // namespace kiln::detail
