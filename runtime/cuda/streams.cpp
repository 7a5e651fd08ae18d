#include "runtime/cuda/streams.h"

#include <llvm/ADT/ScopeExit.h>

#include "runtime/cuda/reaper.h"

namespace kiln::detail {
namespace {

struct CaptureInfo {
  cuuint64_t id = 0;
  CUgraph graph = nullptr;
};

CaptureInfo capture_info(const Driver& driver, CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  CaptureInfo info;
  const CUresult result = driver.cuStreamGetCaptureInfo(stream, &status, &info.id, &info.graph, nullptr, nullptr);
  if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) return {};
  driver.require(result, "cuStreamGetCaptureInfo");
  return status == CU_STREAM_CAPTURE_STATUS_ACTIVE ? info : CaptureInfo();
}

}  // namespace

bool is_capturing(const Driver& driver, CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUresult result = driver.cuStreamIsCapturing(stream, &status);
  if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) return true;
  driver.require(result, "cuStreamIsCapturing");
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

std::uint64_t capture_id(const Driver& driver, CUstream stream) { return capture_info(driver, stream).id; }

void order_streams(const Driver& driver, CUstream earlier, CUstream later) {
  CUevent event = nullptr;
  KILN_CUDA(driver, cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
  const auto destroy = llvm::make_scope_exit([&] { driver.cuEventDestroy(event); });
  KILN_CUDA(driver, cuEventRecord, event, earlier);
  KILN_CUDA(driver, cuStreamWaitEvent, later, event, 0);
}

void keep_for_graph(const Driver& driver, CUstream stream, std::shared_ptr<const void> held) {
  using Held = std::shared_ptr<const void>;
  const CaptureInfo capture = capture_info(driver, stream);
  start_reaper(driver);
  auto owned = std::make_unique<Held>(std::move(held));
  const CUhostFn let_go = [](void* data) { reap(std::move(*std::unique_ptr<Held>(static_cast<Held*>(data)))); };
  CUuserObject object = nullptr;
  KILN_CUDA(driver, cuUserObjectCreate, &object, owned.get(), let_go, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
  static_cast<void>(owned.release());
  const CUresult result = driver.cuGraphRetainUserObject(capture.graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE);
  if (result != CUDA_SUCCESS) driver.cuUserObjectRelease(object, 1);
  driver.require(result, "cuGraphRetainUserObject");
}

}  // namespace kiln::detail
