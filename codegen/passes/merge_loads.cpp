// Loads a view once, however many of the call's inputs it is.
#include <algorithm>
#include <utility>

#include "codegen/passes/passes.h"

namespace kiln::detail {

void merge_loads(Pipeline& pipeline, const PassOptions& options) {
  for (IrKernel& kernel : pipeline.kernels) {
    // A general kernel must also serve calls in which they are different tensors, unless there are too many for that.
    if (options.mode != PlanMode::tuned && kernel.loads.size() <= max_operands) continue;
    const std::vector<ViewAccess> loads = std::exchange(kernel.loads, {});
    for (Instruction& instruction : kernel.program.instructions) {
      if (instruction.code != Instruction::Code::load) continue;
      const ViewAccess& load = loads[instruction.slot];
      const auto same = std::ranges::find_if(kernel.loads, [&](const ViewAccess& kept) {
        return kept.view == load.view && kept.mapping == load.mapping && kept.group == load.group;
      });
      instruction.slot = static_cast<std::uint32_t>(same - kernel.loads.begin());
      if (same == kernel.loads.end()) kernel.loads.push_back(load);
    }
  }
}

}  // namespace kiln::detail
