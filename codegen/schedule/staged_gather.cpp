#include <algorithm>

#include "codegen/schedule/choosers.h"
#include "codegen/schedule/tuning.h"

namespace kiln::detail {

std::optional<Stage> staged_gather_stage(const IrKernel& kernel, const Space& space) {
  using Staged = StagedGatherSchedule;
  const Operand& out = *std::ranges::find_if(space.operands, &Operand::is_written);
  const std::int64_t size = space.index_sizes[0];
  const auto along_row = [](const Operand& operand) {
    return !operand.is_indexed() || (operand.stride(0) == 0 && std::abs(operand.index_strides[0]) <= 1);
  };
  const std::int64_t blocks = space.count / space.sizes[0] * ceil_div(space.sizes[0], Staged::segment);
  if (out.is_indexed() || space.index_sizes.size() != 1 || size < tuning::index::shortest_staged_row ||
      size > Staged::row_bytes / out.bytes() ||
      space.sizes[0] < std::max(size / 2, tuning::index::fewest_staged_indices) || space.moves_slices() ||
      !std::ranges::all_of(space.operands, along_row) || unroll_limit(kernel.program.cost()) < Staged::batch ||
      std::ranges::any_of(space.operands, &Operand::has_nibbles) || space.operands.size() > 8 ||
      space.rank() >= device::max_rank || blocks > INT32_MAX) {
    return std::nullopt;
  }
  const bool wide = space.needs_wide_offsets();
  return Stage{Staged{},
               space.specs(),
               wide,
               blocks,
               "the index runs along a contiguous row, which fits in shared memory and is read many times",
               walk_arguments(space, space.rank(), wide)};
}

}  // namespace kiln::detail
