#include "codegen/plan/reordering.h"

#include "codegen/plan/exchange_box.h"
#include "codegen/plan/tuning.h"

namespace kiln::detail {
namespace {

// In bytes that could have been moved instead. Nothing if no box fits.
std::optional<double> cost_of(const Space& space) {
  const std::optional<ExchangeBox> box = choose_exchange_box(space, ExchangeSchedule::bytes);
  return box ? std::optional(box->cost) : std::nullopt;
}

std::optional<double> cost_when_reordered(const Space& space, std::size_t input) {
  const View& source = space.operands[input].view;
  View copy{.dtype = source.dtype, .shape = space.sizes};
  IntList distinct;
  std::int64_t count = 1;
  for (std::size_t d = 0; d < space.rank(); ++d) {
    distinct.push_back(source.strides[d] == 0 ? 1 : space.sizes[d]);
    copy.strides.push_back(source.strides[d] == 0 ? 0 : std::exchange(count, count * space.sizes[d]));
  }
  std::vector<Operand> operands = space.operands;
  operands[input].view = copy;
  const std::optional<double> first =
      cost_of(make_space(distinct, {input_operand(source), output_operand(copy, copy.dtype)}));
  const std::optional<double> second = cost_of(make_space(space.sizes, std::move(operands)));
  return first && second ? std::optional(*first + *second + tuning::exchange::launch_cost) : std::nullopt;
}

}  // namespace

std::optional<std::size_t> input_to_reorder(const Space& space) {
  const std::optional<double> direct = cost_of(space);
  if (!direct || *direct < tuning::exchange::launch_cost) return std::nullopt;
  std::optional<std::size_t> best;
  double least = *direct * tuning::exchange::reordered_share;
  for (std::size_t i = 0; i < space.operands.size(); ++i) {
    if (space.operands[i].is_written() || !cares_about_order(space, space.operands[i])) continue;
    const std::optional<double> cost = cost_when_reordered(space, i);
    if (cost && *cost < least) std::tie(best, least) = std::pair(i, *cost);
  }
  return best;
}

}  // namespace kiln::detail
