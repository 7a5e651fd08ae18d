#include "codegen/schedule/transpose/operand_order.h"

#include <algorithm>

#include "codegen/schedule/tuning.h"

namespace kiln::detail {
namespace {

bool walk_suits(const Space& space, const Operand& operand) {
  if (operand.stride(0) == 0 && space.sizes[0] >= 2 * line_bytes) return true;
  std::size_t walked = 0;
  for (const std::size_t d : own_order(space, operand)) {
    while (operand.stride(walked) == 0) ++walked;
    if (d != walked++) return step_bytes(operand, d) >= tuning::walk::run_bytes;
  }
  return true;
}

}  // namespace

DimList own_order(const Space& space, const Operand& operand) {
  DimList order;
  for (std::size_t d = 0; d < space.rank(); ++d) {
    if (operand.stride(d) != 0) order.push_back(d);
  }
  std::ranges::stable_sort(order, {}, [&](std::size_t d) { return std::abs(operand.stride(d)); });
  return order;
}

bool cares_about_order(const Space& space, const Operand& operand) {
  if (operand.is_counter() || space.footprint(operand) <= 8 * line_bytes / operand.bytes()) return false;
  return step_bytes(operand, own_order(space, operand).front()) < sector_bytes;
}

bool is_gapless(const Space& space, const Operand& operand) {
  std::int64_t next = 1;
  for (const std::size_t d : own_order(space, operand)) {
    if (std::abs(operand.stride(d)) != next) return false;
    next *= space.sizes[d];
  }
  return true;
}

bool needs_transposing(const Space& space) {
  return space.rank() > 1 && space.count >= tuning::tile::fewest_elements &&
         std::ranges::any_of(space.operands, [&](const Operand& operand) {
           return cares_about_order(space, operand) && !walk_suits(space, operand);
         });
}

}  // namespace kiln::detail
