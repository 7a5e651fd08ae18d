#include "codegen/plan/transpose/reordering.h"

#include <numeric>

#include "codegen/plan/transpose/exchange_box.h"
#include "codegen/plan/tuning.h"

namespace kiln::detail {
namespace {

// In bytes that could have been moved instead. Nothing if no box fits.
std::optional<double> cost_of(const Space& space) {
  const std::optional<ExchangeBox> box = choose_exchange_box(space);
  return box ? std::optional(box->cost) : std::nullopt;
}

std::optional<double> cost_when_reordered(const Space& space, std::size_t input) {
  const View& source = space.operands[input].view;
  const View copy = source.packed(dimension_order(space));
  std::vector<Operand> operands = space.operands;
  operands[input].view = copy;
  const std::optional<double> first =
      cost_of(make_space(copy.shape, {input_operand(source), output_operand(copy, copy.dtype)}));
  const std::optional<double> second = cost_of(make_space(space.sizes, std::move(operands)));
  return first && second ? std::optional(*first + *second + tuning::exchange::launch_cost) : std::nullopt;
}

}  // namespace

IntList dimension_order(const Space& space) {
  IntList innermost_first(space.rank());
  std::iota(innermost_first.begin(), innermost_first.end(), 0);
  return innermost_first;
}

std::optional<std::size_t> input_to_reorder(const Space& space, double direct_cost) {
  if (direct_cost < tuning::exchange::launch_cost) return std::nullopt;
  std::optional<std::size_t> best;
  double least = direct_cost * tuning::exchange::reordered_share;
  for (std::size_t i = 0; i < space.operands.size(); ++i) {
    if (space.operands[i].is_written() || !cares_about_order(space, space.operands[i])) continue;
    const std::optional<double> cost = cost_when_reordered(space, i);
    if (cost && *cost < least) std::tie(best, least) = std::pair(i, *cost);
  }
  return best;
}

}  // namespace kiln::detail
