// Questions about streams, and order between them. The GPU's context must be current. All throw DeviceError.
#pragma once

#include <cstdint>
#include <memory>

#include "runtime/cuda/driver.h"

namespace kiln::detail {

// Also for the default stream while a blocking stream is captured, since it can't be used then.
bool is_capturing(const Driver& driver, CUstream stream);

// What tells the capture that is recording the stream from all others in the process, or 0.
std::uint64_t capture_id(const Driver& driver, CUstream stream);

// Makes work queued on `later` from now on wait for what is on `earlier`.
void order_streams(const Driver& driver, CUstream earlier, CUstream later);

// The stream's capture_id() must not be 0. Drops `held`, on a thread of kiln's, when the graph and all its instances
// have been destroyed and their launches are done.
void keep_for_graph(const Driver& driver, CUstream stream, std::shared_ptr<const void> held);

}  // namespace kiln::detail
