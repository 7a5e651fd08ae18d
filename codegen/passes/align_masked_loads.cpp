// Only a walk can leave stores out, and it is slow on operands that are stored in another order. So a masked kernel
// gets copies of those, in the order of its output.
#include "codegen/passes/passes.h"
#include "codegen/schedule/transpose/operand_order.h"

namespace kiln::detail {

void align_masked_loads(Pipeline& pipeline, const PassOptions& /*options*/) {
  if (!pipeline.kernels.back().program.mask) return;
  IrKernel kernel = std::move(pipeline.kernels.back());
  pipeline.kernels.pop_back();
  const ViewAccess& store = kernel.stores[0];
  for (ViewAccess& load : kernel.loads) {
    if (needs_transposing(
            make_space(kernel.domain, {operand_of(load, kernel.domain), operand_of(store, kernel.domain)})))
      load.view = pipeline.add_copy(load.view.broadcast_to(kernel.domain), store.view.strides);
  }
  pipeline.kernels.push_back(std::move(kernel));
}

}  // namespace kiln::detail
