// A plan with its kernels loaded. Each thread remembers those of its recent calls, so that a warm call plans nothing
// and takes no lock.
#pragma once

#include <memory>
#include <vector>

#include "codegen/plan/plan.h"
#include "runtime/kernels/module_cache.h"

namespace kiln::detail {

struct PreparedCall {
  struct Kernel {
    LoadedKernel loaded;
    std::uint32_t site;
  };

  Plan plan;
  std::vector<Kernel> kernels;  // One for each launch, in order.
  bool reports_faults = false;
  bool is_fallback = false;
  bool debug = false;
};

// Throws what planning and loading do. A CacheMiss gives the call's manifest line.
std::shared_ptr<const PreparedCall> prepare(const Call& call, ModuleCache& modules);

}  // namespace kiln::detail
