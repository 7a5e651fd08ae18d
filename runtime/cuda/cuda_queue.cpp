#include <utility>
#include <vector>

#include "core/text.h"
#include "runtime/cuda/gpu.h"
#include "runtime/cuda/pointer_check.h"

namespace kiln::detail {
namespace {

CUdeviceptr address_of(const void* data) { return reinterpret_cast<CUdeviceptr>(data); }

class CudaQueue final : public Queue {
 public:
  CudaQueue(Gpu& gpu, const PrimaryContext& primary, CUmemoryPool pool, CUstream stream, FaultSlot slot)
      : gpu_(gpu), driver_(*primary.driver), primary_(primary), pool_(pool), stream_(stream), slot_(slot) {}
  CudaQueue(const CudaQueue&) = delete;
  CudaQueue& operator=(const CudaQueue&) = delete;
  ~CudaQueue() override {
    const auto destroy_event = [&] {
      const BesideCaptures scope(primary_);
      KILN_CUDA(driver_, cuEventDestroy, last_work_);
    };
    if (last_work_ != nullptr && !succeeds(destroy_event)) gpu_.leave({.life = primary_.id, .event = last_work_});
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
    const InContext scope(primary_);
    KILN_CUDA(driver_, cuLaunchKernelEx, &config, static_cast<CUfunction>(kernel.handle), &arguments, nullptr);
  }

  void clear(void* data, std::size_t bytes) override {
    const InContext scope(primary_);
    KILN_CUDA(driver_, cuMemsetD8Async, address_of(data), 0, bytes, stream_);
  }

  void synchronize() override {
    const BesideCaptures scope(primary_);
    KILN_CUDA(driver_, cuStreamSynchronize, stream_);
  }

  [[nodiscard]] bool is_capturing() const override {
    const InContext scope(primary_);
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    const CUresult result = driver_.cuStreamIsCapturing(stream_, &status);
    // The default stream can't be used either while a blocking stream is captured.
    if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) return true;
    driver_.require(result, "cuStreamIsCapturing");
    return status != CU_STREAM_CAPTURE_STATUS_NONE;
  }

  [[nodiscard]] bool is_ordered() const noexcept override { return stream_ != CU_STREAM_PER_THREAD; }

  void* allocate(std::size_t bytes, bool at_once) override {
    // An atomic on a byte or half accesses its whole word.
    constexpr std::size_t word = 4;
    if (pool_ == nullptr)
      fail<DeviceError>("cuda:{} has no memory pools, so its contexts need an allocator", primary_.index);
    const BesideCaptures scope(primary_);
    CUdeviceptr data = 0;
    const CUresult result = driver_.cuMemAllocFromPoolAsync(&data, (bytes + word - 1) / word * word, pool_,
                                                            at_once ? primary_.prompt_stream : stream_);
    if (result != CUDA_SUCCESS) {
      // The rest of the program may be short of what the pool has to spare.
      driver_.cuMemPoolTrimTo(pool_, 0);
      fail<DeviceError>("cuda:{}: cuMemAllocFromPoolAsync failed for {} bytes: {}", primary_.index, bytes,
                        driver_.describe(result));
    }
    const CUresult ready = at_once ? driver_.cuStreamSynchronize(primary_.prompt_stream) : CUDA_SUCCESS;
    if (ready != CUDA_SUCCESS) driver_.cuMemFreeAsync(data, primary_.prompt_stream);
    driver_.require(ready, "cuStreamSynchronize");
    return reinterpret_cast<void*>(data);
  }

  void free(void* data) noexcept override {
    const auto free_in_order = [&] {
      const BesideCaptures scope(primary_);
      if (state_ == State::retired) KILN_CUDA(driver_, cuStreamWaitEvent, primary_.retiring_stream, last_work_, 0);
      KILN_CUDA(driver_, cuMemFreeAsync, address_of(data), state_ == State::open ? stream_ : primary_.retiring_stream);
    };
    if (state_ == State::lost || !succeeds(free_in_order))
      gpu_.leave({.life = primary_.id, .memory = address_of(data)});
  }

  void copy_to_device(void* to, const void* from, std::size_t bytes, bool at_once) override {
    const BesideCaptures scope(primary_);
    if (at_once) {
      KILN_CUDA(driver_, cuMemcpyHtoDAsync, address_of(to), from, bytes, primary_.prompt_stream);
      KILN_CUDA(driver_, cuStreamSynchronize, primary_.prompt_stream);
    } else {
      // The driver has read pageable memory when it returns, but the caller's might be pinned.
      const std::vector<std::byte> pageable(static_cast<const std::byte*>(from),
                                            static_cast<const std::byte*>(from) + bytes);
      KILN_CUDA(driver_, cuMemcpyHtoDAsync, address_of(to), pageable.data(), bytes, stream_);
    }
  }

  void copy_to_host(void* to, const void* from, std::size_t bytes) override {
    const BesideCaptures scope(primary_);
    if (bytes > 0) KILN_CUDA(driver_, cuMemcpyDtoHAsync, to, address_of(from), bytes, stream_);
    KILN_CUDA(driver_, cuStreamSynchronize, stream_);
  }

  [[nodiscard]] std::optional<std::string> find_misplacement(Extent extent) const override {
    return detail::find_misplacement(primary_, extent);
  }

  [[nodiscard]] FaultSlot fault_slot() const noexcept override { return slot_; }
  void require_alive() const override { primary_.require_alive(); }
  void release_fault_slot() noexcept override { gpu_.give_back(primary_.id, std::exchange(slot_, {})); }

  void close() noexcept override {
    if (slot_.on_host != nullptr) gpu_.leave({.life = primary_.id, .slot = slot_});
    state_ = State::lost;
    succeeds([&] {
      if (is_capturing()) return;
      const BesideCaptures scope(primary_);
      KILN_CUDA(driver_, cuEventCreate, &last_work_, CU_EVENT_DISABLE_TIMING);
      KILN_CUDA(driver_, cuEventRecord, last_work_, stream_);
      state_ = State::retired;
    });
  }

 private:
  enum class State {
    open,
    retired,  // `last_work_` stands for the stream.
    lost,     // There is no telling when its work ends.
  };

  // For destructors, which may run after the driver has shut down.
  template <class Work>
  static bool succeeds(const Work& work) noexcept {
    try {
      work();
      return true;
    } catch (const DeviceError&) {
      return false;
    }
  }

  Gpu& gpu_;
  const Driver& driver_;
  const PrimaryContext primary_;
  CUmemoryPool pool_;
  CUstream stream_;
  FaultSlot slot_;
  State state_ = State::open;
  CUevent last_work_ = nullptr;
};

}  // namespace

std::unique_ptr<Queue> make_cuda_queue(Gpu& gpu, const PrimaryContext& primary, CUmemoryPool pool, CUstream stream,
                                       FaultSlot slot) {
  return std::make_unique<CudaQueue>(gpu, primary, pool, stream, slot);
}

}  // namespace kiln::detail
