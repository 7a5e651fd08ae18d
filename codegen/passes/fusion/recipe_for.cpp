#include <algorithm>

#include "codegen/ir/rewrite.h"
#include "codegen/passes/fusion/steps.h"

namespace kiln::detail {
namespace {

// For each value, whether it comes from a reduction and is the same all along a row.
std::vector<bool> find_statistics(const IrKernel& kernel) {
  const std::vector<int> passes = kernel.program.passes_before();
  std::vector<bool> varies;
  std::vector<bool> is_statistic;
  for (const Instruction& instruction : kernel.program.instructions) {
    const bool moves = instruction.code == Instruction::Code::load
                           ? kernel.loads[instruction.slot].view.moves_along(kernel.long_row_dims())
                           : std::ranges::any_of(instruction.arguments, [&](ValueId value) { return varies[value]; });
    varies.push_back(instruction.code == Instruction::Code::scan || (moves && !instruction.is_reduction()));
    is_statistic.push_back(!varies.back() && passes[is_statistic.size()] > 0);
  }
  return is_statistic;
}

View stored_for_each_row(IrKernel& kernel, ValueId value, Pipeline& pipeline) {
  const DType type = kernel.program.type_of(value);
  for (std::size_t i = 0; i < kernel.stores.size(); ++i) {
    const ViewAccess& store = kernel.stores[i];
    if (kernel.program.results[i] == value && store.mapping == Mapping::row && store.view.dtype == type &&
        store.view.place.in == Place::In::buffer)
      return store.view;
  }
  View view =
      pipeline.add_buffer(type, reduced_shape(kernel.domain, *kernel.row_dims, true)).broadcast_to(kernel.domain);
  pipeline.buffers.back().op = "a value of each row";
  kernel.store(value, view, Mapping::row);
  return view;
}

}  // namespace

std::optional<Recipe> recipe_for(const IrKernel& kernel, std::size_t store, Pipeline& pipeline) {
  if (kernel.stores[store].mapping != Mapping::element) return std::nullopt;
  const std::vector<Instruction>& instructions = kernel.program.instructions;
  const std::vector<bool> is_statistic = find_statistics(kernel);
  std::vector<bool> is_needed(instructions.size());
  is_needed[kernel.program.results[store]] = true;
  for (std::size_t id = instructions.size(); id-- > 0;) {
    if (!is_needed[id] || is_statistic[id]) continue;
    if (instructions[id].takes_row()) return std::nullopt;
    for (const ValueId argument : instructions[id].arguments) is_needed[argument] = true;
  }

  Recipe recipe{.map = kernel, .source = kernel};
  recipe.map.row_dims.reset();
  recipe.map.stores = {kernel.stores[store]};
  recipe.map.program.results = {kernel.program.results[store]};
  recipe.map = rewritten(recipe.map, [&](IrKernel& to, ValueId id, llvm::ArrayRef<ValueId> /*arguments*/) {
    const bool is_loaded = is_needed[id] && is_statistic[id];
    return is_loaded ? std::optional(to.load(stored_for_each_row(recipe.source, id, pipeline))) : std::nullopt;
  });
  return recipe;
}

}  // namespace kiln::detail
