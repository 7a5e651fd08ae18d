#include "codegen/schedule/lengths.h"

#include <algorithm>

#include "codegen/schedule/hardware.h"
#include "codegen/schedule/tuning.h"

namespace kiln::detail {
namespace {

std::int64_t slab_of(const device::WalkArguments<>& space, const LengthSlots& slots) {
  std::int64_t slab = 1;
  for (std::size_t d = 0; d < space.extent.rank; ++d) {
    const auto moves = [&](std::size_t slot) { return space.operand[slot].stride[d] != 0; };
    if (std::ranges::any_of(slots.values, moves)) break;
    slab *= static_cast<std::int64_t>(space.size[d].size);
    if (std::ranges::any_of(slots.coordinates, moves)) break;
  }
  return slab;
}

}  // namespace

LengthSlots::LengthSlots(const IrKernel& kernel) {
  if (!kernel.program.body) return;
  const std::vector<Instruction>& instructions = kernel.program.instructions;
  for (const Length& length : kernel.program.body->lengths) {
    if (length.position) values.push_back(instructions[length.value].slot);
    if (length.coordinate) coordinates.push_back(instructions[*length.coordinate].slot);
    limits_columns |= !length.coordinate;
  }
}

void add_lengths(Stage& stage, const IrKernel& kernel, const Target& target) {
  if (!kernel.program.has_lengths()) return;
  const LengthSlots slots(kernel);
  const auto* row = std::get_if<RowSchedule>(&stage.schedule);
  const device::WalkArguments<>& space = row != nullptr ? std::get<device::RowArguments<>>(stage.space).rows
                                                        : std::get<device::WalkArguments<>>(stage.space);
  const int cluster = row != nullptr ? row->cluster : 1;
  const std::int64_t pieces = stage.blocks / cluster;
  stage.lengths = {make_divisor(slab_of(space, slots), stage.wide), static_cast<std::uint64_t>(pieces)};
  for (const Length& length : kernel.program.body->lengths) {
    const std::size_t dim = kernel.dim_of(length);
    const std::int64_t size = kernel.domain[dim];
    const std::int64_t step = length.coordinate || size == 0 ? 0 : kernel.row_length() / size;
    stage.lengths->dim.push_back({size, static_cast<std::int64_t>(dim), static_cast<std::uint64_t>(step)});
  }
  if (slots.coordinates.empty()) return;
  const int threads = row != nullptr ? row->threads : std::get<WalkSchedule>(stage.schedule).threads;
  const std::int64_t enough = tuning::length::threads(target) / threads / cluster;
  stage.blocks = std::clamp(enough, ceil_div(pieces, warp), pieces) * cluster;
}

}  // namespace kiln::detail
