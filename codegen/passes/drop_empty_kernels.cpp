// Drops the kernels that have nothing to do. A reserve keeps them, for calls of other sizes.
#include "codegen/passes/passes.h"

namespace kiln::detail {

void drop_empty_kernels(Pipeline& pipeline, const PassOptions& options) {
  if (options.mode == PlanMode::reserve) return;
  std::erase_if(pipeline.kernels, [](const IrKernel& kernel) { return !kernel.has_work(); });
}

}  // namespace kiln::detail
