#include "runtime/cuda/launching.h"

#include <llvm/ADT/ScopeExit.h>

#include <utility>

#include "runtime/cuda/streams.h"

namespace kiln::detail {
namespace {

class CudaRecording final : public Recording {
 public:
  CudaRecording(const PrimaryContext& primary, Architecture architecture, std::function<CUstream()> stream_for_work)
      : primary_(primary),
        driver_(*primary.driver),
        architecture_(architecture),
        stream_for_work_(std::move(stream_for_work)) {}
  CudaRecording(const CudaRecording&) = delete;
  CudaRecording& operator=(const CudaRecording&) = delete;
  ~CudaRecording() override {
    try {
      const BesideCaptures scope(primary_);
      CUgraph unfinished = nullptr;
      if (captured_ != nullptr) driver_.cuStreamEndCapture(captured_, &unfinished);
      if (unfinished != nullptr) driver_.cuGraphDestroy(unfinished);
      if (own_stream_ != nullptr) driver_.cuStreamDestroy(own_stream_);
      if (instance_ != nullptr) driver_.cuGraphExecDestroy(instance_);
    } catch (const DeviceError&) {
      return;  // They have gone with the driver, or in a reset.
    }
  }

  void begin(std::shared_ptr<const void> held) {
    const BesideCaptures scope(primary_);
    CUstream stream = stream_for_work_();
    // The default stream can't be captured.
    if (stream == nullptr || stream == CU_STREAM_LEGACY) {
      KILN_CUDA(driver_, cuStreamCreate, &own_stream_, CU_STREAM_NON_BLOCKING);
      stream = own_stream_;
    }
    KILN_CUDA(driver_, cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_RELAXED);
    captured_ = stream;
    keep_for_graph(driver_, stream, std::move(held));
  }

  void launch(const KernelLaunch& launch) override { launch_on(primary_, architecture_, captured_, launch); }

  void clear(void* data, std::size_t bytes) override {
    const InContext scope(primary_);
    KILN_CUDA(driver_, cuMemsetD8Async, reinterpret_cast<CUdeviceptr>(data), 0, bytes, captured_);
  }

  void finish() override {
    const BesideCaptures scope(primary_);
    CUgraph graph = nullptr;
    KILN_CUDA(driver_, cuStreamEndCapture, std::exchange(captured_, nullptr), &graph);
    const auto destroy = llvm::make_scope_exit([&] { driver_.cuGraphDestroy(graph); });
    KILN_CUDA(driver_, cuGraphInstantiateWithFlags, &instance_, graph, 0);
    if (own_stream_ != nullptr) KILN_CUDA(driver_, cuStreamDestroy, std::exchange(own_stream_, nullptr));
  }

  void replay() override {
    const InContext scope(primary_);
    KILN_CUDA(driver_, cuGraphLaunch, instance_, stream_for_work_());
  }

 private:
  const PrimaryContext primary_;
  const Driver& driver_;
  Architecture architecture_;
  std::function<CUstream()> stream_for_work_;
  CUstream own_stream_ = nullptr, captured_ = nullptr;
  CUgraphExec instance_ = nullptr;
};

}  // namespace

void launch_on(const PrimaryContext& primary, Architecture architecture, CUstream stream, const KernelLaunch& launch) {
  // A generated kernel may start while the one before it drains: its first instruction waits for that.
  CUlaunchAttribute overlap{};
  overlap.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
  overlap.value.programmaticStreamSerializationAllowed = 1;
  const CUlaunchConfig config{.gridDimX = launch.grid[0],
                              .gridDimY = launch.grid[1],
                              .gridDimZ = launch.grid[2],
                              .blockDimX = launch.block[0],
                              .blockDimY = launch.block[1],
                              .blockDimZ = launch.block[2],
                              .sharedMemBytes = launch.shared_bytes,
                              .hStream = stream,
                              .attrs = &overlap,
                              .numAttrs = architecture.sm >= 90 && !launch.kernel.raw ? 1U : 0U};
  const InContext scope(primary);
  KILN_CUDA(*primary.driver, cuLaunchKernelEx, &config, static_cast<CUfunction>(launch.kernel.handle),
            launch.arguments.data(), nullptr);
}

std::unique_ptr<Recording> record_stream(const PrimaryContext& primary, Architecture architecture,
                                         std::function<CUstream()> stream_for_work, std::shared_ptr<const void> held) {
  auto recording = std::make_unique<CudaRecording>(primary, architecture, std::move(stream_for_work));
  recording->begin(std::move(held));
  return recording;
}

}  // namespace kiln::detail
