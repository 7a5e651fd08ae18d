// Given a tile's shape, chooses each operand's access and lays out shared memory.
#include <algorithm>
#include <bit>
#include <utility>

#include "codegen/schedule/choosers.h"
#include "codegen/schedule/transpose/tile_shape.h"
#include "codegen/schedule/tuning.h"

namespace kiln::detail {
namespace {

// Whether all chunks of the rows made by `run` are whole and aligned.
bool can_pack(const Space& space, const TileShape& box, const Operand& operand, const DimList& run, std::int64_t scale,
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

// An exchange is free to shape its box, which pays where a tile would leave an operand short runs, or would load bytes
// one by one.
bool exchange_is_cheaper(const Space& space, const TileShape& tile, const OperandSpecs& specs, const Target& target) {
  const std::optional<Box> box =
      space.count < tuning::tile::fewest_weighed ? std::nullopt : choose_exchange_box(space, target);
  if (!box) return false;
  for (std::size_t i = 0; i < specs.size(); ++i) {
    const bool loads_bytes = specs[i].staged && specs[i].access == AccessKind::strided && bytes_of(specs[i].dtype) == 1;
    if (loads_bytes && box->runs[i] && box->runs[i]->access != AccessKind::strided) return true;
  }
  return box->cost < tile.cost * tuning::tile::exchange_share;
}

class TileLayout {
 public:
  TileLayout(const Space& space, const TileShape& box, int cost) : space_(space), box_(box) {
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
    choose_compute_chunks(std::min(unroll_limit(cost), power_at_most(128 / std::ssize(space.operands))));
  }

  // Whether every box starts each output's runs on a sector, and ends them on one.
  [[nodiscard]] bool writes_whole_sectors() const {
    return std::ranges::all_of(space_.operands, [&](const Operand& operand) {
      if (!operand.is_written() || !cares_about_order(space_, operand)) return true;
      const TileRows rows = rows_in_box(space_, operand, box_.extents);
      return !rows.run.empty() && can_pack(space_, box_, operand, rows.run, rows.scale, 32 / operand.bytes());
    });
  }

  // Narrow elements that go to memory one by one are slower than an exchange.
  [[nodiscard]] bool stores_narrow_elements_singly() const {
    for (std::size_t i = 0; i < space_.operands.size() && schedule_.interleaved; ++i) {
      if (space_.operands[i].is_written() && space_.operands[i].bytes() < 4 && box_.staged_width[i] == 0) return true;
    }
    return false;
  }

  [[nodiscard]] Stage stage() const {
    Stage stage{.wide = space_.needs_wide_offsets(),
                .blocks = 1,
                .reason = "operands disagree about the innermost dimensions, so they meet in a tile of shared memory"};
    auto& schedule = stage.schedule.emplace<TileSchedule>(schedule_);
    auto& arguments = stage.space.emplace<device::TileArguments<>>();
    for (const std::size_t d : order_) {
      const std::int64_t tiles = ceil_div(space_.sizes[d], box_.extents[d]);
      arguments.dim.push_back({make_divisor(tiles, stage.wide), space_.sizes[d], box_.extents[d]});
      stage.blocks *= tiles;
    }
    for (int j = 0; j < schedule.box; ++j)
      arguments.count.push_back(make_divisor(ceil_div(box_.extents[order_[j]], j == 0 ? schedule.width : 1)));
    for (std::size_t i = 0; i < space_.operands.size(); ++i) {
      Part part = part_of(space_.operands[i], box_.staged_width[i]);
      stage.operands.push_back(part.spec);
      schedule.staged_width.push_back(part.width);
      schedule.pad_unit.push_back(part.pad_unit);
      arguments.operand.push_back(std::move(part.record));
    }
    return stage;
  }

 private:
  // One operand's part in the tile.
  struct Part {
    OperandSpec spec;
    device::TileOperand<> record;
    int width = 0;
    int pad_unit = 0;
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

  // With the width of its chunks.
  [[nodiscard]] std::pair<AccessKind, int> staged_access(const Operand& operand, const TileRows& rows,
                                                         int widest) const {
    const int fewest_bytes = std::clamp(widest * operand.bytes(), 4, 8);
    for (int width = widest; width * operand.bytes() >= fewest_bytes; width /= 2) {
      if (can_pack(space_, box_, operand, rows.run, rows.scale, width)) return {AccessKind::packed, width};
    }
    if (operand.can_shift(rows.run.front(), widest)) return {AccessKind::shifted, widest};
    return {AccessKind::strided, std::min(widest, 4)};
  }

  [[nodiscard]] int place_in_box(std::size_t d) const {
    return static_cast<int>(std::ranges::find(order_, d) - order_.begin());
  }

  void stage_in_shared_memory(const Operand& operand, int widest, Part& part) const {
    const TileRows rows = rows_in_box(space_, operand, box_.extents);
    std::tie(part.spec.access, part.width) = staged_access(operand, rows, widest);
    part.spec.staged = true;
    part.spec.reversed = operand.stride(rows.run.front()) < 0;
    auto& [layout, staging, strides, axes] = part.record;
    const std::int64_t chunks = ceil_div(rows.length, part.width);
    axes.push_back({make_divisor(chunks), operand.stride(rows.run.front()), place_in_box(rows.run.back()),
                    static_cast<int>(rows.scale)});
    std::int64_t bytes = operand.bytes();
    for (const std::size_t d : rows.run) strides[place_in_box(d)] = std::exchange(bytes, bytes * box_.extents[d]);
    bytes = chunks * part.width * operand.bytes();
    for (const std::size_t d : rows.others) {
      strides[place_in_box(d)] = std::exchange(bytes, bytes * box_.extents[d]);
      axes.push_back({make_divisor(box_.extents[d]), operand.stride(d), place_in_box(d), 1});
    }
    // Neighbouring threads are a multiple of 2^apart bytes apart, so padding at that period moves each to another bank.
    // Padding of 16 bytes lets chunks move whole, but reaches only 8 banks.
    const int apart =
        std::countr_zero(static_cast<std::uint64_t>(strides[0] * (schedule_.interleaved ? 1 : schedule_.width)));
    const bool few_lanes =
        !schedule_.interleaved && box_.extents[box_.along] <= tuning::tile::few_lanes * schedule_.width;
    part.pad_unit = std::max(operand.bytes(), few_lanes && apart >= 9 ? vector_bytes : 4);
    staging.pad_shift = std::max(apart, std::countr_zero(32U * static_cast<unsigned>(part.pad_unit)));
  }

  [[nodiscard]] Part part_of(const Operand& operand, int staged_width) const {
    const Reach reach = *reach_of(space_.sizes, operand.view.strides, 1);
    Part part{operand.spec, {{operand.view.place}, {reach.lowest, reach.highest}, padded({}, schedule_.box)}};
    for (const std::size_t d : order_) part.record.layout.stride.push_back(operand.stride(d));
    OperandSpec& spec = part.spec;
    if (staged_width > 0) {
      stage_in_shared_memory(operand, staged_width, part);
    } else {
      spec.access = direct_access(operand);
      spec.reversed = operand.stride(box_.along) < 0;
    }
    spec.reversed &= spec.access == AccessKind::packed || spec.access == AccessKind::shifted;
    spec.gapless = spec.access == AccessKind::shifted && is_gapless(space_, operand);
    part.record.axis.resize(schedule_.box, {make_divisor(1), 0, -1, 1});
    return part;
  }

  const Space& space_;
  const TileShape& box_;
  DimList order_;  // Of the kernel's dimensions: `along`, the rest of the box, then the others.
  TileSchedule schedule_;
};

}  // namespace

std::optional<Stage> tile_stage(const IrKernel& kernel, const Space& space, const Target& target) {
  const std::optional<TileShape> shape = choose_tile_shape(space, target);
  if (!shape || std::ranges::count(shape->extents, 1) + 2 > std::ssize(space.sizes)) return std::nullopt;
  const TileLayout layout(space, *shape, kernel.program.cost());
  if (!layout.writes_whole_sectors() || layout.stores_narrow_elements_singly()) return std::nullopt;
  Stage stage = layout.stage();
  if (exchange_is_cheaper(space, *shape, stage.operands, target)) return std::nullopt;
  return stage;
}

}  // namespace kiln::detail
