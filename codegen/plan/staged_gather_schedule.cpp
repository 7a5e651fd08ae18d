#include <algorithm>

#include "codegen/plan/schedules.h"
#include "codegen/plan/tuning.h"

namespace kiln::detail {

bool try_staged_gather_schedule(const Space& space, int cost, Launch& launch) {
  using Staged = StagedGatherSchedule;
  const Operand& out = *std::ranges::find_if(space.operands, &Operand::is_written);
  const std::int64_t size = space.index_sizes[0];
  const auto along_row = [](const Operand& operand) {
    return !operand.spec.indexed || (operand.stride(0) == 0 && std::abs(operand.index_strides[0]) <= 1);
  };
  const std::int64_t blocks = space.count / space.sizes[0] * ceil_div(space.sizes[0], Staged::segment);
  if (out.spec.indexed || space.index_sizes.size() != 1 || size < tuning::index::shortest_staged_row ||
      size > Staged::row_bytes / out.bytes() ||
      space.sizes[0] < std::max(size / 2, tuning::index::fewest_staged_indices) || space.moves_slices() ||
      !std::ranges::all_of(space.operands, along_row) || unroll_limit(cost) < Staged::batch ||
      space.operands.size() > 8 || space.rank() >= device::max_rank || blocks > INT32_MAX) {
    return false;
  }
  for (const Operand& operand : space.operands) launch.spec.operands.push_back(operand.spec);
  launch.spec.schedule = Staged{.rank = static_cast<int>(space.rank())};
  launch.spec.wide = space.needs_wide_offsets();
  launch.blocks = static_cast<std::uint32_t>(blocks);
  launch.reason = "the index runs along a contiguous row, which fits in shared memory and is read many times";
  append_walk(space, {.rank = space.rank()}, space.rank(), launch);
  return true;
}

}  // namespace kiln::detail
