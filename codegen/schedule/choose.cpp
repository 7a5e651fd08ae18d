#include "codegen/schedule/choose.h"

#include <algorithm>

#include "codegen/schedule/choosers.h"
#include "codegen/schedule/lengths.h"
#include "codegen/schedule/tables.h"
#include "codegen/schedule/transpose/operand_order.h"

namespace kiln::detail {
namespace {

Choice choose_loops(const IrKernel& kernel, const Target& target) {
  constexpr std::size_t most_transposed_operands = 24;
  if (kernel.row_dims) return choose_rows(kernel, target, false);
  if (kernel.index) return choose_indexed(kernel, target, false);
  const Space space = make_space(kernel.domain, operands_of(kernel));
  std::optional<Stage> stage;
  if (!kernel.program.mask && !kernel.program.has_lengths() &&
      std::ranges::none_of(space.operands, &Operand::has_nibbles) &&
      space.operands.size() <= most_transposed_operands && needs_transposing(space)) {
    stage = tile_stage(kernel, space, target);
    if (!stage) stage = exchange_stage(kernel, space, target);
  }
  if (!stage) stage = walk_stage(kernel, space, target);
  Choice choice;
  choice.stages.push_back(std::move(*stage));
  return choice;
}

Choice choose_general_loops(const IrKernel& kernel, const Target& target) {
  if (kernel.row_dims) return choose_rows(kernel, target, true);
  if (kernel.index) return choose_indexed(kernel, target, true);
  return {{general_walk_stage(make_space(kernel.domain, operands_of(kernel)), general_reason)}};
}

}  // namespace

Choice choose(const IrKernel& kernel, const Target& target) {
  Choice choice = choose_loops(kernel, target);
  for (Stage& stage : choice.stages) {
    stage.tables = table_specs(kernel, stage);
    add_lengths(stage, kernel, target);
  }
  return choice;
}

Choice choose_general(const IrKernel& kernel, const Target& target) {
  IrKernel uncounted = kernel;
  uncounted.counted_dims.clear();
  Choice choice = choose_general_loops(uncounted, target);
  for (Stage& stage : choice.stages) {
    stage.tables.each.resize(kernel.tables.size());
    add_lengths(stage, kernel, target);
  }
  return choice;
}

}  // namespace kiln::detail
