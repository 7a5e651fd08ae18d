#include <utility>
#include <vector>

#include "core/text.h"
#include "runtime/cuda/gpu.h"

namespace kiln::detail {
namespace {

CUdeviceptr address_of(const void* data) { return reinterpret_cast<CUdeviceptr>(data); }

class CudaQueue final : public Queue {
 public:
  CudaQueue(Gpu& gpu, CUstream stream, FaultSlot slot)
      : gpu_(gpu), driver_(gpu.driver()), stream_(stream), slot_(slot) {}
  CudaQueue(const CudaQueue&) = delete;
  CudaQueue& operator=(const CudaQueue&) = delete;
  ~CudaQueue() override {
    if (last_work_ != nullptr) quietly([&] { driver_.cuEventDestroy(last_work_); });
  }

  void launch(const LoadedKernel& kernel, std::uint32_t blocks, void* arguments) override {
    // The kernel may start while the one before it drains: its first instruction waits for that.
    CUlaunchAttribute overlap{};
    overlap.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    overlap.value.programmaticStreamSerializationAllowed = 1;
    const CUlaunchConfig config{.gridDimX = blocks,
                                .gridDimY = 1,
                                .gridDimZ = 1,
                                .blockDimX = static_cast<unsigned>(kernel.threads),
                                .blockDimY = 1,
                                .blockDimZ = 1,
                                .hStream = stream_,
                                .attrs = &overlap,
                                .numAttrs = gpu_.architecture().sm >= 90 ? 1U : 0U};
    const InContext scope(gpu_);
    KILN_CUDA(driver_, cuLaunchKernelEx, &config, static_cast<CUfunction>(kernel.handle), &arguments, nullptr);
  }

  void clear(void* data, std::size_t bytes) override {
    const InContext scope(gpu_);
    KILN_CUDA(driver_, cuMemsetD8Async, address_of(data), 0, bytes, stream_);
  }

  void synchronize() override {
    const BesideCaptures scope(gpu_);
    KILN_CUDA(driver_, cuStreamSynchronize, stream_);
  }

  [[nodiscard]] bool is_capturing() const noexcept override {
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    CUresult result = CUDA_SUCCESS;
    try {
      const InContext scope(gpu_);
      result = driver_.cuStreamIsCapturing(stream_, &status);
    } catch (const DeviceError&) {
      return false;
    }
    // The default stream can't be used either while a blocking stream is captured.
    return result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT || status != CU_STREAM_CAPTURE_STATUS_NONE;
  }

  [[nodiscard]] bool is_ordered() const noexcept override { return stream_ != CU_STREAM_PER_THREAD; }

  void* allocate(std::size_t bytes, bool at_once) override {
    // An atomic on a byte or half accesses its whole word.
    constexpr std::size_t word = 4;
    const BesideCaptures scope(gpu_);
    CUdeviceptr data = 0;
    const CUresult result = driver_.cuMemAllocFromPoolAsync(&data, (bytes + word - 1) / word * word, gpu_.pool(),
                                                            at_once ? gpu_.prompt_stream() : stream_);
    if (result != CUDA_SUCCESS)
      fail<DeviceError>("cuda:{}: cuMemAllocFromPoolAsync failed for {} bytes: {}", gpu_.index(), bytes,
                        driver_.describe(result));
    const CUresult ready = at_once ? driver_.cuStreamSynchronize(gpu_.prompt_stream()) : CUDA_SUCCESS;
    if (ready != CUDA_SUCCESS) driver_.cuMemFreeAsync(data, gpu_.prompt_stream());
    driver_.require(ready, "cuStreamSynchronize");
    return reinterpret_cast<void*>(data);
  }

  void free(void* data) noexcept override {
    quietly([&] {
      if (!closed_) {
        driver_.cuMemFreeAsync(address_of(data), stream_);
      } else if (last_work_ != nullptr &&
                 driver_.cuStreamWaitEvent(gpu_.retiring_stream(), last_work_, 0) == CUDA_SUCCESS) {
        driver_.cuMemFreeAsync(address_of(data), gpu_.retiring_stream());
      }
    });
  }

  void copy_to_device(void* to, const void* from, std::size_t bytes, bool at_once) override {
    const BesideCaptures scope(gpu_);
    if (at_once) {
      KILN_CUDA(driver_, cuMemcpyHtoDAsync, address_of(to), from, bytes, gpu_.prompt_stream());
      KILN_CUDA(driver_, cuStreamSynchronize, gpu_.prompt_stream());
    } else {
      // The driver has read pageable memory when it returns, but the caller's might be pinned.
      const std::vector<std::byte> pageable(static_cast<const std::byte*>(from),
                                            static_cast<const std::byte*>(from) + bytes);
      KILN_CUDA(driver_, cuMemcpyHtoDAsync, address_of(to), pageable.data(), bytes, stream_);
    }
  }

  void copy_to_host(void* to, const void* from, std::size_t bytes) override {
    const BesideCaptures scope(gpu_);
    if (bytes > 0) KILN_CUDA(driver_, cuMemcpyDtoHAsync, to, address_of(from), bytes, stream_);
    KILN_CUDA(driver_, cuStreamSynchronize, stream_);
  }

  [[nodiscard]] FaultSlot fault_slot() const noexcept override { return slot_; }

  // In the middle of a capture there is no telling when the work ends, so the record and the memory are never reused.
  void close() noexcept override {
    if (!is_capturing()) {
      quietly([&] {
        KILN_CUDA(driver_, cuEventCreate, &last_work_, CU_EVENT_DISABLE_TIMING);
        if (driver_.cuEventRecord(last_work_, stream_) != CUDA_SUCCESS)
          driver_.cuEventDestroy(std::exchange(last_work_, nullptr));
        gpu_.give_back(slot_);
      });
    }
    closed_ = true;
  }

 private:
  // For destructors, which may run after the driver has shut down.
  template <class Work>
  void quietly(const Work& work) const noexcept {
    try {
      const BesideCaptures scope(gpu_);
      work();
    } catch (const DeviceError&) {
      return;
    }
  }

  Gpu& gpu_;
  const Driver& driver_;
  CUstream stream_;
  FaultSlot slot_;
  bool closed_ = false;
  CUevent last_work_ = nullptr;
};

}  // namespace

std::unique_ptr<Queue> make_cuda_queue(Gpu& gpu, CUstream stream, FaultSlot slot) {
  return std::make_unique<CudaQueue>(gpu, stream, slot);
}

}  // namespace kiln::detail
