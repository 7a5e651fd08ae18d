#include "codegen/ir/rewrite.h"
#include "codegen/passes/fusion/steps.h"

namespace kiln::detail {
namespace {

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
  const std::vector<int> passes = kernel.program.passes_before();
  const std::vector<bool> varies = kernel.varies_along_row();
  const auto is_statistic = [&](std::size_t id) { return passes[id] > 0 && !varies[id]; };
  std::vector<bool> is_needed(instructions.size());
  is_needed[kernel.program.results[store]] = true;
  for (std::size_t id = instructions.size(); id-- > 0;) {
    if (!is_needed[id] || is_statistic(id)) continue;
    if (instructions[id].takes_row()) return std::nullopt;
    for (const ValueId argument : instructions[id].arguments) is_needed[argument] = true;
  }

  Recipe recipe{.map = kernel, .source = kernel};
  recipe.map.row_dims.reset();
  recipe.map.stores = {kernel.stores[store]};
  recipe.map.program.results = {kernel.program.results[store]};
  recipe.map = rewritten(recipe.map, [&](IrKernel& to, ValueId id, llvm::ArrayRef<ValueId> /*arguments*/) {
    const bool is_loaded = is_needed[id] && is_statistic(id);
    return is_loaded ? std::optional(to.load(stored_for_each_row(recipe.source, id, pipeline))) : std::nullopt;
  });
  return recipe;
}

}  // namespace kiln::detail
