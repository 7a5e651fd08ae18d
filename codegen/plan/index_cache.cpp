#include "codegen/plan/index_cache.h"

#include <algorithm>

#include "codegen/plan/tuning.h"

namespace kiln::detail {
namespace {

// In doubles, since a tensor that is only planned for may be of any size.
double visits_to_each_sector(std::int64_t visits, std::int64_t elements, int element_bytes) {
  return static_cast<double>(visits) / static_cast<double>(elements) * sector_bytes / element_bytes;
}

// How many columns a strip should have for this operand, or 0.
std::int64_t strip_width(const Space& space, const Operand& operand) {
  namespace strip = tuning::strip;
  if (!operand.spec.indexed || std::abs(operand.stride(0)) != 1 || operand.stride(1) != 0 ||
      operand.index_strides[0] == 0)
    return 0;
  const std::int64_t column_bytes = space.index_sizes[0] * operand.bytes();
  if (column_bytes <= tuning::index::cached_bytes / space.sizes[0] ||
      visits_to_each_sector(space.sizes[1], space.index_sizes[0], operand.bytes()) < strip::fewest_visits)
    return 0;
  const std::int64_t width =
      std::max({power_at_most(strip::bytes / column_bytes), warp, strip::shortest_run_bytes / operand.bytes()});
  return column_bytes <= strip::most_bytes / width ? width : 0;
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

void let_inputs_pass(Space& space) {
  for (Operand& operand : space.operands) {
    operand.spec.passing = !operand.spec.indexed && !operand.is_counter() && space.footprint(operand) == space.count &&
                           space.count >= tuning::walk::passing_bytes / operand.bytes();
  }
  if (!space.moves_slices()) return;
  // A slice's elements read its index at about the same time.
  Operand& index = space.operands[*space.index];
  const std::int64_t count = space.footprint(index);
  index.spec.passing = count >= tuning::index::passing_bytes / index.bytes() &&
                       space.count / space.sizes[0] / count <= tuning::index::most_passing_reads;
}

std::vector<Space> split_into_strips(const Space& space) {
  if (space.rank() < 2 || space.rank() >= tuning::walk::common_rank || space.moves_slices()) return {};
  for (const Operand& operand : space.operands) {
    const std::int64_t width = strip_width(space, operand);
    if (width == 0) continue;
    const std::int64_t left = space.sizes[0] % width;
    std::vector<Space> parts{in_strips(some_columns(space, 0, space.sizes[0] - left), width)};
    if (left > 0) parts.push_back(some_columns(space, space.sizes[0] - left, left));
    return parts;
  }
  return {};
}

bool gains_from_fetching_target(const Space& space, std::int64_t elements) {
  const Operand& target = *std::ranges::find_if(space.operands, &Operand::is_written);
  // What the index may lead to from one place in the walk.
  const std::int64_t reach = std::abs(target.index_strides[0]) * space.index_sizes[0] * target.bytes();
  return !space.moves_slices() && elements > tuning::index::cached_bytes / target.bytes() &&
         space.footprint({.view = target.view}) == elements / space.index_sizes[0] &&
         reach >= tuning::fetched_target::shortest_reach && reach <= tuning::fetched_target::longest_reach &&
         visits_to_each_sector(space.count, elements, target.bytes()) >= tuning::fetched_target::fewest_visits;
}

}  // namespace kiln::detail
