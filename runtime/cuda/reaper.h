// The driver says that a graph is gone in a callback, which may not call the driver. So a thread of kiln's drops what
// the graph held.
#pragma once

#include <memory>

#include "runtime/cuda/driver.h"

namespace kiln::detail {

// Only the first call does anything.
void start_reaper(const Driver& driver);

// Returns at once. Once the process is exiting, nothing is dropped.
void reap(std::shared_ptr<const void> held);

}  // namespace kiln::detail
