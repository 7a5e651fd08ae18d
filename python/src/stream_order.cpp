#include "python/src/stream_order.h"

#include <llvm/ADT/ScopeExit.h>

#include <optional>

#include "kiln/context.h"
#include "runtime/cuda/gpu.h"

namespace kiln::python {
namespace {

// Makes the GPU's context current until the result is destroyed.
[[nodiscard]] auto enter(const detail::Driver& cuda, Device gpu) {
  const auto& processor = static_cast<const detail::Gpu&>(detail::backend_for(DeviceType::cuda).processor(gpu));
  // The first context starts the GPU.
  if (processor.context() == nullptr) create_context(gpu);
  KILN_CUDA(cuda, cuCtxPushCurrent, processor.context());
  return llvm::make_scope_exit([&cuda] {
    CUcontext popped = nullptr;
    cuda.cuCtxPopCurrent(&popped);
  });
}

// Nothing for the default stream while a blocking stream is captured: it can't be asked, and is no part of that
// capture.
std::optional<bool> capture_status(const detail::Driver& cuda, void* stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUresult result = cuda.cuStreamIsCapturing(static_cast<CUstream>(stream), &status);
  if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) return std::nullopt;
  cuda.require(result, "cuStreamIsCapturing");
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

}  // namespace

bool is_capturing(Device gpu, void* stream) {
  const detail::Driver& cuda = detail::driver();
  const auto scope = enter(cuda, gpu);
  return capture_status(cuda, stream).value_or(false);
}

void order_streams(Device gpu, void* earlier, void* later) {
  const detail::Driver& cuda = detail::driver();
  const auto scope = enter(cuda, gpu);
  if (capture_status(cuda, earlier).value_or(true) || capture_status(cuda, later).value_or(true)) return;
  CUevent event = nullptr;
  KILN_CUDA(cuda, cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
  const auto destroy = llvm::make_scope_exit([&] { cuda.cuEventDestroy(event); });
  KILN_CUDA(cuda, cuEventRecord, event, static_cast<CUstream>(earlier));
  KILN_CUDA(cuda, cuStreamWaitEvent, static_cast<CUstream>(later), event, 0);
}

void wait_for_device(Device gpu) {
  const detail::Driver& cuda = detail::driver();
  const auto scope = enter(cuda, gpu);
  cuda.require(cuda.cuCtxSynchronize(), "cuCtxSynchronize");
}

}  // namespace kiln::python
