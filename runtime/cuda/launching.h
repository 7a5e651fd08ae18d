// Launches kernels on a stream, or records them in a CUDA graph.
#pragma once

#include <functional>
#include <memory>

#include "runtime/backend.h"
#include "runtime/cuda/primary_context.h"

namespace kiln::detail {

void launch_on(const PrimaryContext& primary, Architecture architecture, CUstream stream, const KernelLaunch& launch);

// As Queue::record, for the stream that `stream_for_work` gives.
std::unique_ptr<Recording> record_stream(const PrimaryContext& primary, Architecture architecture,
                                         std::function<CUstream()> stream_for_work, std::shared_ptr<const void> held);

}  // namespace kiln::detail
