// What the passes that fuse kernels have in common.
#pragma once

#include <llvm/ADT/STLExtras.h>

#include "codegen/passes/fusion/kernel_list.h"
#include "codegen/passes/fusion/steps.h"

namespace kiln::detail {

struct Fusion {
  // Where the fused kernel is, or why there is none.
  struct Step {
    std::optional<std::size_t> place = {};
    std::string_view why = {};
  };
  // The kernel that stands for the one at a place, and a view that lines it up with another: by default, in
  // row-major order.
  struct Part {
    std::size_t place;
    const IrKernel& kernel;
    View guide = counter_view(kernel.domain).broadcast_to(kernel.domain);
  };

  Fusion(Pipeline& pipeline, const Target& target) : pipeline(pipeline), target(target), list(pipeline) {}

  // The kernel at that place as the steps take it: with broadcast views, and lookups for a gather.
  [[nodiscard]] std::optional<IrKernel> fusible(std::size_t place) const;
  // Puts one kernel in the place of both. The first part is the earlier one.
  Step merge_at(const Part& first, const Part& second, llvm::function_ref<bool(const IrKernel&)> is_wanted = {});

  Pipeline& pipeline;
  const Target& target;
  KernelList list;
};

}  // namespace kiln::detail
