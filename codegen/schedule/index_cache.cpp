#include "codegen/schedule/index_cache.h"

#include <algorithm>

#include "codegen/schedule/tuning.h"

namespace kiln::detail {
namespace {

// How many columns a strip should have for this operand, or 0.
std::int64_t strip_width(const Space& space, const Operand& operand, const Target& target) {
  namespace strip = tuning::strip;
  if (!operand.is_indexed() || std::abs(operand.stride(0)) != 1 || operand.stride(1) != 0 ||
      operand.index_strides[0] == 0)
    return 0;
  const std::int64_t column_bytes = space.index_sizes[0] * operand.bytes();
  const double visits = static_cast<double>(space.sizes[1]) * sector_bytes / static_cast<double>(column_bytes);
  if (column_bytes <= target.l2_bytes / space.sizes[0] || visits < strip::fewest_visits) return 0;
  const std::int64_t width =
      std::max({power_at_most(strip::bytes(target) / column_bytes), warp, strip::shortest_run_bytes / operand.bytes()});
  return column_bytes <= target.kept_bytes() / width ? width : 0;
}

Space some_columns(Space space, std::int64_t first, std::int64_t count) {
  space.count = space.count / space.sizes[0] * count;
  space.sizes[0] = count;
  for (Operand& operand : space.operands) {
    operand.view.advance(first * operand.stride(0));
    operand.view.shape = space.sizes;
  }
  return space;
}

Space in_strips(Space space, std::int64_t width) {
  space.sizes.insert(space.sizes.begin() + 2, space.sizes[0] / width);
  space.sizes[0] = width;
  for (Operand& operand : space.operands) {
    operand.view.strides.insert(operand.view.strides.begin() + 2, operand.stride(0) * width);
    operand.view.shape = space.sizes;
  }
  return space;
}

}  // namespace

Space evicting_inputs_first(Space space, const Target& target) {
  for (Operand& operand : space.operands) {
    operand.spec.evict_first = !operand.is_indexed() && !operand.is_counter() &&
                               space.footprint(operand) == space.count &&
                               space.count >= tuning::index::large_input_bytes(target) / operand.bytes();
  }
  if (!space.moves_slices()) return space;
  // A slice's elements read its index at about the same time.
  Operand& index = space.operands[*space.index];
  const std::int64_t count = space.footprint(index);
  index.spec.evict_first = count >= tuning::index::large_input_bytes(target) / 2 / index.bytes() &&
                           space.count / space.sizes[0] / count <= tuning::index::most_reads_of_evicted_index;
  return space;
}

std::vector<Space> split_into_strips(const Space& space, const Target& target) {
  if (space.rank() < 2 || space.rank() >= tuning::walk::common_rank || space.moves_slices()) return {};
  for (const Operand& operand : space.operands) {
    const std::int64_t width = strip_width(space, operand, target);
    if (width == 0) continue;
    const std::int64_t left = space.sizes[0] % width;
    std::vector<Space> parts{in_strips(some_columns(space, 0, space.sizes[0] - left), width)};
    if (left > 0) parts.push_back(some_columns(space, space.sizes[0] - left, left));
    return parts;
  }
  return {};
}

}  // namespace kiln::detail
