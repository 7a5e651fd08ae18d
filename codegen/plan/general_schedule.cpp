#include <algorithm>

#include "codegen/plan/schedules.h"

namespace kiln::detail {

void append_walk(const Space& space, const device::WalkExtent& extent, std::size_t rank, Launch& launch) {
  launch.arguments.append(extent);
  for (std::size_t d = 0; d < rank; ++d)
    launch.arguments.append(make_divisor(d < space.rank() ? space.sizes[d] : 1, launch.spec.wide));
  for (const Operand& operand : space.operands) {
    launch.arguments.append_address(operand.view.place);
    launch.arguments.append_strides(operand.view.strides, rank);
  }
}

void use_general_schedule(const Space& space, std::string_view reason, Launch& launch) {
  constexpr std::int64_t most_blocks = 1 << 20;
  for (const Operand& operand : space.operands) launch.spec.operands.push_back(operand.spec);
  launch.spec.schedule = GeneralSchedule{};
  launch.spec.wide = true;
  launch.blocks = static_cast<std::uint32_t>(std::min(ceil_div(space.count, GeneralSchedule::threads), most_blocks));
  launch.reason = reason;
  const device::WalkExtent extent{
      .count = static_cast<std::uint64_t>(space.count), .edge_blocks = launch.blocks, .rank = space.rank()};
  append_walk(space, extent, device::max_rank, launch);
}

}  // namespace kiln::detail
