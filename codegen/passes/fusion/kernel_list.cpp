#include "codegen/passes/fusion/kernel_list.h"

#include <algorithm>

#include "codegen/ir/rewrite.h"

namespace kiln::detail {
namespace {

bool has_one_between(const auto& places, std::size_t first, std::size_t last) {
  const auto next = places.upper_bound(first);
  return next != places.end() && *next < last;
}

}  // namespace

KernelList::KernelList(Pipeline& pipeline) : pipeline_(pipeline), kernels_(2 * pipeline.kernels.size()) {
  for (std::size_t i = 0; i < pipeline.kernels.size(); ++i) put(2 * i, std::move(pipeline.kernels[i]));
}

void KernelList::finish() {
  pipeline_.kernels.clear();
  for (const std::size_t place : taken_) pipeline_.kernels.push_back(std::move(*kernels_[place]));
  uses_.resize(pipeline_.buffers.size());
  for (std::size_t buffer = 0; buffer < uses_.size(); ++buffer) {
    if (uses_[buffer].writers.empty()) pipeline_.buffers[buffer] = {};
  }
}

std::vector<std::size_t> KernelList::around(std::size_t place) const {
  constexpr std::size_t few = 8;
  std::vector<std::size_t> places;
  for (auto next = taken_.lower_bound(place); next != taken_.begin() && places.size() < few;) places.push_back(*--next);
  for (auto next = taken_.upper_bound(place); next != taken_.end() && places.size() < 2 * few;)
    places.push_back(*next++);
  return places;
}

void KernelList::put(std::size_t place, std::optional<IrKernel> kernel) {
  uses_.resize(pipeline_.buffers.size());
  if (const std::optional<IrKernel>& old = kernels_[place]) {
    for (const std::uint32_t buffer : old->buffers_read()) uses_[buffer].readers.erase(place);
    for (const std::uint32_t buffer : old->buffers_written()) uses_[buffer].writers.erase(place);
    taken_.erase(place);
  }
  if (kernel) {
    for (const std::uint32_t buffer : kernel->buffers_read()) uses_[buffer].readers.insert(place);
    for (const std::uint32_t buffer : kernel->buffers_written()) uses_[buffer].writers.insert(place);
    taken_.insert(place);
  }
  kernels_[place] = std::move(kernel);
}

bool KernelList::can_wait(std::size_t place, std::size_t until) const {
  return std::ranges::none_of(kernels_[place]->buffers_written(),
                              [&](std::uint32_t buffer) { return has_one_between(readers(buffer), place, until); });
}

bool KernelList::can_go_ahead(std::size_t place, std::size_t to) const {
  return std::ranges::none_of(kernels_[place]->buffers_read(),
                              [&](std::uint32_t buffer) { return has_one_between(writers(buffer), to, place); });
}

IrKernel KernelList::without_dead_stores(IrKernel kernel, llvm::ArrayRef<std::size_t> ignored) const {
  const auto is_ignored = [&](std::size_t place) { return llvm::is_contained(ignored, place); };
  for (std::size_t i = kernel.stores.size(); i-- > 0;) {
    const Place& place = kernel.stores[i].view.place;
    if (place.in != Place::In::buffer || !std::ranges::all_of(readers(place.number), is_ignored)) continue;
    kernel.stores.erase(kernel.stores.begin() + static_cast<std::ptrdiff_t>(i));
    kernel.program.results.erase(kernel.program.results.begin() + i);
  }
  return simplified(kernel);
}

}  // namespace kiln::detail
