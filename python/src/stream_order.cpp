#include "python/src/stream_order.h"

#include <llvm/ADT/ScopeExit.h>

#include "kiln/context.h"
#include "runtime/cuda/gpu.h"
#include "runtime/cuda/streams.h"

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

bool is_captured(Device gpu, void* stream) {
  if (stream == nullptr) return false;
  const detail::Driver& cuda = detail::driver();
  const auto scope = enter(cuda, gpu);
  return detail::capture_id(cuda, static_cast<CUstream>(stream)) != 0;
}

bool is_held_by_capture(Device gpu, void* stream) {
  const detail::Driver& cuda = detail::driver();
  const auto scope = enter(cuda, gpu);
  return detail::is_capturing(cuda, static_cast<CUstream>(stream));
}

bool order_streams(Device gpu, void* earlier, void* later) {
  const detail::Driver& cuda = detail::driver();
  const auto scope = enter(cuda, gpu);
  const auto capture_of = [&](void* stream) {
    return stream == nullptr ? 0 : detail::capture_id(cuda, static_cast<CUstream>(stream));
  };
  // A graph can't depend on work outside it.
  if (const std::uint64_t capture = capture_of(earlier); capture != capture_of(later)) return capture == 0;
  if ((earlier == nullptr || later == nullptr) && detail::is_capturing(cuda, nullptr)) return true;
  detail::order_streams(cuda, static_cast<CUstream>(earlier), static_cast<CUstream>(later));
  return true;
}

bool is_same_stream(void* one, void* other) { return one == other && one != CU_STREAM_PER_THREAD; }

void wait_for_device(Device gpu) {
  const detail::Driver& cuda = detail::driver();
  const auto scope = enter(cuda, gpu);
  cuda.require(cuda.cuCtxSynchronize(), "cuCtxSynchronize");
}

}  // namespace kiln::python
