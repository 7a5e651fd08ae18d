// Decides which kernel reports each bad index. A gather reports its own. An in-place op must write nothing after one,
// so a kernel that only reads the index goes first. Every kernel that reports then sets a flag, which the writer obeys.
// In a small call, each block of the writer checks every index instead.
#include <algorithm>
#include <utility>

#include "codegen/passes/passes.h"
#include "codegen/schedule/records.h"
#include "codegen/schedule/tuning.h"
#include "templates/fault_record.h"

namespace kiln::detail {
namespace {

// Clamp and wrap only fail with nothing to choose from, which a general kernel can't rule out.
bool may_be_bad(const KernelIndex& index, PlanMode mode) {
  const bool needs_somewhere = index.bounds == Bounds::clamp || index.bounds == Bounds::wrap;
  return index.bounds == Bounds::check || (needs_somewhere && (index.size == 0 || mode != PlanMode::tuned));
}

IrKernel check_for(const IrKernel& kernel) {
  IrKernel check{.name = kernel.name, .domain = kernel.index->view.shape, .index = kernel.index};
  check.index->reports = true;
  check.index->runs.reset();
  return check;
}

bool can_check_itself(const IrKernel& kernel) {
  if (!kernel.scatters() || !kernel.has_work() || kernel.program.reports_bad_index()) return false;
  const KernelIndex& index = *kernel.index;
  if (index.runs || index.bounds != Bounds::check || index.size == 0 || index.view.empty()) return false;
  const Reach reach = *reach_of(index.view.shape, index.view.strides, 1);
  return dims_longer_than_one(index.view.shape).count() <= 1 && reach.highest - reach.lowest <= INT32_MAX &&
         count_elements(index.view.shape, kernel.name) <= device::most_indices_for_each_block &&
         kernel.elements() < tuning::index::checked_by_each_block;
}

void add_flag(Pipeline& pipeline) {
  const auto first = std::ranges::find_if(pipeline.kernels, &IrKernel::reports_faults);
  if (first == pipeline.kernels.end()) {
    pipeline.kernels.back().flag = FlagUse::none;
    return;
  }
  for (IrKernel& kernel : pipeline.kernels) {
    if (kernel.reports_faults()) kernel.flag = FlagUse::sets;
  }
  const bool clears = first->only_checks() && count_elements(first->domain, first->name) <= tuning::index::short_index;
  if (clears) first->flag = FlagUse::clears_and_sets;
  pipeline.flag = pipeline.add_buffer(DType::u8, IntList{device::BadIndexFlag::bytes}, !clears).place;
}

}  // namespace

void check_indices(Pipeline& pipeline, const PassOptions& options) {
  if (options.mode == PlanMode::tuned && pipeline.kernels.size() == 1 && can_check_itself(pipeline.kernels[0])) {
    pipeline.kernels[0].index->checks_itself = true;
    pipeline.kernels[0].flag = FlagUse::none;
    return;
  }
  const bool reserves = options.mode == PlanMode::reserve;
  for (IrKernel& kernel : std::exchange(pipeline.kernels, {})) {
    if (kernel.index && may_be_bad(*kernel.index, options.mode)) {
      kernel.index->reports = !kernel.scatters();
      // With nothing to write, the index is still checked.
      if (reserves || ((kernel.scatters() || !kernel.has_work()) && !kernel.index->view.empty())) {
        // As early as may be, so that it can be the first to use the flag.
        const bool is_given = kernel.index->view.place.in == Place::In::tensor && kernel.scatters();
        pipeline.kernels.insert(is_given ? pipeline.kernels.begin() : pipeline.kernels.end(), check_for(kernel));
      }
    }
    pipeline.kernels.push_back(std::move(kernel));
  }
  if (pipeline.kernels.back().flag == FlagUse::obeys) add_flag(pipeline);
}

}  // namespace kiln::detail
