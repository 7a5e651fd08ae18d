#include "codegen/passes/fusion/fusion.h"

#include "codegen/ir/rewrite.h"
#include "codegen/schedule/choose.h"

namespace kiln::detail {

std::optional<IrKernel> Fusion::fusible(std::size_t place) const {
  const IrKernel& kernel = *list[place];
  if (kernel.elements() == 0) return std::nullopt;
  if (!kernel.index || kernel.scatters()) return with_broadcast_views(kernel);
  const bool goes_in_strips = choose(kernel, target).stages.size() > 1;
  return goes_in_strips ? std::nullopt : with_lookups(kernel);
}

Fusion::Step Fusion::merge_at(const Part& first, const Part& second,
                              llvm::function_ref<bool(const IrKernel&)> is_wanted) {
  for (const std::uint32_t buffer : second.kernel.buffers_read()) {
    const Buffer& between = pipeline.buffers[buffer];
    if (between.stays && list.writers(buffer).contains(first.place)) return {{}, between.why};
  }
  const bool waits = list.can_wait(first.place, second.place);
  if (!waits && !list.can_go_ahead(second.place, first.place))
    return {{}, "another kernel has to run before its reader"};
  Attempt attempt = merge(first.kernel, first.guide, second.kernel, second.guide);
  if (attempt.kernel) {
    attempt = review(list.without_dead_stores(std::move(*attempt.kernel), second.place),
                     {&first.kernel, &second.kernel}, target);
  }
  if (!attempt.kernel || (is_wanted && !is_wanted(*attempt.kernel))) return {{}, attempt.why};
  const std::size_t place = waits ? second.place : first.place;
  list.put(waits ? first.place : second.place, std::nullopt);
  list.put(place, std::move(attempt.kernel));
  return {place};
}

}  // namespace kiln::detail
