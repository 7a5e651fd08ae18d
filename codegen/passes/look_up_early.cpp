// A row kernel may look up one element of each row in the tensor that it overwrites, as an in-place cross-entropy does.
// A small kernel that does that first saves copying the whole tensor.
#include <algorithm>
#include <utility>

#include "codegen/ir/overlap.h"
#include "codegen/ir/rewrite.h"
#include "codegen/passes/passes.h"

namespace kiln::detail {
namespace {

bool follows_index(const Instruction& instruction) {
  return instruction.code == Instruction::Code::lookup || instruction.code == Instruction::Code::check;
}

bool gains_from_early_lookups(const IrKernel& kernel) {
  const auto is_overwritten = [&](const ViewAccess& table) {
    return std::ranges::any_of(kernel.stores, [&](const ViewAccess& store) {
      const bool in_tensors = table.view.place.in == Place::In::tensor && store.view.place.in == Place::In::tensor;
      return in_tensors && may_overlap(table.view, store.view);
    });
  };
  if (!kernel.is_plain() || kernel.long_row_dims().none() || std::ranges::none_of(kernel.tables, is_overwritten))
    return false;
  const std::vector<int> passes = kernel.program.passes_before();
  const std::vector<bool> varies = kernel.varies_along_row();
  for (std::size_t id = 0; id < passes.size(); ++id) {
    if (follows_index(kernel.program.instructions[id]) && (varies[id] || passes[id] > 0)) return false;
  }
  return true;
}

// Returns what is left of the kernel.
IrKernel add_early_kernel(const IrKernel& kernel, Pipeline& pipeline) {
  const Dims rows = reduced_shape(kernel.domain, *kernel.row_dims, true);
  IrKernel early{.name = kernel.name, .domain = {rows.begin(), rows.end()}};
  const std::vector<ValueId> copies = append_program(early, kernel);
  for (ViewAccess& load : early.loads) {
    load.view.shape = early.domain;
    load.mapping = Mapping::element;
  }
  IrKernel rest =
      rewritten(kernel, [&](IrKernel& to, ValueId id, llvm::ArrayRef<ValueId> /*arguments*/) -> std::optional<ValueId> {
        if (!follows_index(kernel.program.instructions[id])) return std::nullopt;
        const View buffer = pipeline.add_buffer(kernel.program.type_of(id), rows);
        pipeline.buffers.back().op = "a value of each row";
        pipeline.buffers.back().why = "it is looked up in a tensor that the next kernel overwrites";
        early.store(copies[id], buffer);
        return to.load(buffer.broadcast_to(to.domain));
      });
  pipeline.kernels.push_back(simplified(early));
  return rest;
}

}  // namespace

void look_up_early(Pipeline& pipeline, const PassOptions& /*options*/) {
  for (IrKernel& kernel : std::exchange(pipeline.kernels, {})) {
    if (gains_from_early_lookups(kernel)) kernel = add_early_kernel(kernel, pipeline);
    pipeline.kernels.push_back(std::move(kernel));
  }
}

}  // namespace kiln::detail
