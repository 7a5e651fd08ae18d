#include "python/src/stream_order.h"

#include <llvm/ADT/ScopeExit.h>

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

}  // namespace

bool is_capturing(Device gpu, void* stream) {
  const detail::Driver& cuda = detail::driver();
  const auto scope = enter(cuda, gpu);
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUresult result = cuda.cuStreamIsCapturing(static_cast<CUstream>(stream), &status);
  // The default stream can't be asked while a blocking stream is captured, but is not part of that capture.
  if (result != CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) cuda.require(result, "cuStreamIsCapturing");
  return result == CUDA_SUCCESS && status != CU_STREAM_CAPTURE_STATUS_NONE;
}

void order_streams(Device gpu, void* earlier, void* later) {
  const detail::Driver& cuda = detail::driver();
  const auto scope = enter(cuda, gpu);
  for (void* stream : {earlier, later}) {
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    const CUresult result = cuda.cuStreamIsCapturing(static_cast<CUstream>(stream), &status);
    if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT || status != CU_STREAM_CAPTURE_STATUS_NONE) return;
    cuda.require(result, "cuStreamIsCapturing");
  }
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
