// A call reads every input before it writes any output. So an input that a kernel's own writes could change is first
// copied.
#include <algorithm>
#include <utility>

#include "codegen/ir/overlap.h"
#include "codegen/passes/passes.h"

namespace kiln::detail {
namespace {

bool may_change(const ViewAccess& output, const View& input, Mapping mapping, PlanMode mode) {
  if (output.role == Role::in || output.view.place.in != Place::In::tensor || input.place.in != Place::In::tensor)
    return false;
  if (mode == PlanMode::reserve) return true;
  // An element that is only read for the element on top of it is read in time.
  const bool is_elementwise = mapping == Mapping::element && output.mapping == Mapping::element;
  return may_overlap(input, output.view) &&
         !(is_elementwise && coincide(input.broadcast_to(output.view.shape), output.view));
}

}  // namespace

void guard_overlap(Pipeline& pipeline, const PassOptions& options) {
  for (IrKernel& kernel : std::exchange(pipeline.kernels, {})) {
    const auto guard = [&](View& input, Mapping mapping) {
      const auto changes = [&](const ViewAccess& output) { return may_change(output, input, mapping, options.mode); };
      if (std::ranges::any_of(kernel.stores, changes) || std::ranges::any_of(kernel.tables, changes))
        input = pipeline.add_copy(input, input.strides);
    };
    if (kernel.index) guard(kernel.index->view, Mapping::indexed);
    for (ViewAccess& load : kernel.loads) guard(load.view, load.mapping);
    for (ViewAccess& table : kernel.tables) {
      if (table.role == Role::in) guard(table.view, table.mapping);
    }
    pipeline.kernels.push_back(std::move(kernel));
  }
}

}  // namespace kiln::detail
