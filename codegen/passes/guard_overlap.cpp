// A call reads every input before it writes any output. So an input that its own kernel's writes could change, or those
// of an earlier one, is first copied.
#include <algorithm>
#include <utility>

#include "codegen/ir/overlap.h"
#include "codegen/passes/passes.h"

namespace kiln::detail {
namespace {

// Whether only the lane that stores a row's own outputs uses that load.
bool is_only_for_row_outputs(const IrKernel& kernel, std::size_t load) {
  const Program& program = kernel.program;
  llvm::SmallVector<ValueId, 8> of_all_lanes;
  for (ValueId id = 0; id < program.instructions.size(); ++id) {
    const Instruction& instruction = program.instructions[id];
    if (instruction.takes_row() || instruction.code == Instruction::Code::check) of_all_lanes.push_back(id);
  }
  for (std::size_t i = 0; i < program.results.size(); ++i) {
    if (kernel.stores[i].mapping != Mapping::row) of_all_lanes.push_back(program.results[i]);
  }
  const std::vector<bool> is_needed = program.needed_for(of_all_lanes);
  for (ValueId id = 0; id < is_needed.size(); ++id) {
    const Instruction& instruction = program.instructions[id];
    if (is_needed[id] && instruction.code == Instruction::Code::load && instruction.slot == load) return false;
  }
  return !program.body;
}

class OverlapGuard {
 public:
  OverlapGuard(Pipeline& pipeline, PlanMode mode) : pipeline_(pipeline), mode_(mode) {}

  void run() {
    std::vector<IrKernel> kernels = std::exchange(pipeline_.kernels, {});
    const auto writes_tensor = [](const IrKernel& kernel) { return !outputs_of(kernel).empty(); };
    const auto first_writer = std::ranges::find_if(kernels, writes_tensor);
    pipeline_.kernels.assign(std::move_iterator(kernels.begin()), std::move_iterator(first_writer));
    std::for_each(first_writer, kernels.end(), [&](IrKernel& kernel) { guard(kernel); });
    pipeline_.kernels.insert(pipeline_.kernels.end(), std::move_iterator(first_writer),
                             std::move_iterator(kernels.end()));
  }

 private:
  static std::vector<ViewAccess> outputs_of(const IrKernel& kernel) {
    std::vector<ViewAccess> outputs;
    for (const ViewAccess& access : accesses_in(kernel.stores, kernel.tables)) {
      if (access.role != Role::in && access.view.place.in == Place::In::tensor) outputs.push_back(access);
    }
    return outputs;
  }

  void guard(IrKernel& kernel) {
    const std::vector<ViewAccess> outputs = outputs_of(kernel);
    if (kernel.index) copy_if_changed(kernel.index->view, outputs, std::nullopt);
    for (std::size_t i = 0; i < kernel.loads.size(); ++i) {
      const Mapping mapping = kernel.loads[i].mapping;
      const bool is_in_time =
          mapping == Mapping::element || (mapping == Mapping::row && is_only_for_row_outputs(kernel, i));
      copy_if_changed(kernel.loads[i].view, outputs, is_in_time ? std::optional(mapping) : std::nullopt);
    }
    for (ViewAccess& table : kernel.tables) {
      if (table.role == Role::in) copy_if_changed(table.view, outputs, std::nullopt);
    }
    earlier_.insert(earlier_.end(), outputs.begin(), outputs.end());
  }

  // An output of that mapping may lie exactly on the input, whose elements are then read before they are written.
  void copy_if_changed(View& input, const std::vector<ViewAccess>& outputs, std::optional<Mapping> in_time) {
    if (input.place.in != Place::In::tensor) return;
    const auto meets = [&](const ViewAccess& output) {
      return mode_ == PlanMode::reserve || may_overlap(input, output.view);
    };
    const auto changes = [&](const ViewAccess& output) {
      const bool may_coincide = mode_ != PlanMode::reserve && output.mapping == in_time;
      return meets(output) && !(may_coincide && coincide(input.broadcast_to(output.view.shape), output.view));
    };
    if (std::ranges::none_of(outputs, changes) && std::ranges::none_of(earlier_, meets)) return;
    const auto known = std::ranges::find(copies_, input, &std::pair<View, View>::first);
    if (known != copies_.end() && mode_ == PlanMode::tuned) {
      input = known->second;
      return;
    }
    input = copies_.emplace_back(input, pipeline_.add_copy(input, input.strides)).second;
    pipeline_.buffers.back().op = "an input";
    pipeline_.buffers.back().why = "an output may overwrite it before it is read";
  }

  Pipeline& pipeline_;
  PlanMode mode_;
  std::vector<ViewAccess> earlier_;
  std::vector<std::pair<View, View>> copies_;
};

}  // namespace

void guard_overlap(Pipeline& pipeline, const PassOptions& options) { OverlapGuard(pipeline, options.mode).run(); }

}  // namespace kiln::detail
