// A pipeline's kernels while they are being fused. Each has a place, which may fall empty but never moves. At first the
// place after each is empty.
#pragma once

#include <set>

#include "codegen/ir/kernel.h"

namespace kiln::detail {

class KernelList {
 public:
  explicit KernelList(Pipeline& pipeline);
  // Gives the pipeline its kernels back, and frees the buffers that none of them uses.
  void finish();

  [[nodiscard]] std::vector<std::size_t> places() const { return {taken_.begin(), taken_.end()}; }
  [[nodiscard]] const std::optional<IrKernel>& operator[](std::size_t place) const { return kernels_[place]; }
  // The few kernels before that place, the nearest first, and then the few after it.
  [[nodiscard]] std::vector<std::size_t> around(std::size_t place) const;
  void put(std::size_t place, std::optional<IrKernel> kernel);

  // There is a writer for each store.
  [[nodiscard]] const std::multiset<std::size_t>& writers(std::uint32_t buffer) const { return uses_[buffer].writers; }
  [[nodiscard]] const std::set<std::size_t>& readers(std::uint32_t buffer) const { return uses_[buffer].readers; }

  // Whether a kernel may run as late, or as early, as another.
  [[nodiscard]] bool can_wait(std::size_t place, std::size_t until) const;
  [[nodiscard]] bool can_go_ahead(std::size_t place, std::size_t to) const;

  // Without the stores that no kernel reads but those at these places. It is simplified.
  [[nodiscard]] IrKernel without_dead_stores(IrKernel kernel, llvm::ArrayRef<std::size_t> ignored = {}) const;

 private:
  struct Uses {
    std::multiset<std::size_t> writers;
    std::set<std::size_t> readers;
  };

  Pipeline& pipeline_;
  std::vector<std::optional<IrKernel>> kernels_;
  std::set<std::size_t> taken_;
  std::vector<Uses> uses_;
};

}  // namespace kiln::detail
