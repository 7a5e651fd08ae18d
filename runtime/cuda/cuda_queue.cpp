#include <thread>
#include <utility>
#include <vector>

#include "core/text.h"
#include "runtime/cuda/gpu.h"
#include "runtime/cuda/launching.h"
#include "runtime/cuda/pointer_check.h"
#include "runtime/cuda/streams.h"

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
    if (slot_.on_host != nullptr) gpu_.leave({.life = primary_.id, .slot = slot_});
    const auto destroy_event = [&] {
      const BesideCaptures scope(primary_);
      KILN_CUDA(driver_, cuEventDestroy, last_work_);
    };
    if (last_work_ != nullptr && !succeeds(destroy_event)) gpu_.leave({.life = primary_.id, .event = last_work_});
  }

  void launch(const KernelLaunch& launch) override {
    launch_on(primary_, gpu_.architecture(), stream_for_work(), launch);
  }

  std::unique_ptr<Recording> record(std::shared_ptr<const void> held) override {
    return record_stream(
        primary_, gpu_.architecture(), [this] { return stream_for_work(); }, std::move(held));
  }

  void clear(void* data, std::size_t bytes) override {
    const InContext scope(primary_);
    KILN_CUDA(driver_, cuMemsetD8Async, address_of(data), 0, bytes, stream_for_work());
  }

  void synchronize() override {
    const BesideCaptures scope(primary_);
    KILN_CUDA(driver_, cuStreamSynchronize, stream_);
  }

  void drain() override {
    const BesideCaptures scope(primary_);
    KILN_CUDA(driver_, cuStreamSynchronize, stream_after_all_work());
  }

  [[nodiscard]] bool is_capturing() const override {
    const InContext scope(primary_);
    return detail::is_capturing(driver_, stream_);
  }

  [[nodiscard]] std::uint64_t capture_id() const override {
    const InContext scope(primary_);
    return detail::capture_id(driver_, stream_);
  }

  void keep_for_graph(std::shared_ptr<const void> held) override {
    const BesideCaptures scope(primary_);
    detail::keep_for_graph(driver_, stream_, std::move(held));
  }

  [[nodiscard]] bool is_ordered() const noexcept override { return stream_ != CU_STREAM_PER_THREAD; }

  void* allocate(std::size_t bytes, bool at_once) override {
    // An atomic on a byte or half accesses its whole word.
    constexpr std::size_t word = 4;
    if (pool_ == nullptr)
      fail<DeviceError>("cuda:{} has no memory pools, so its contexts need an allocator", primary_.index);
    const BesideCaptures scope(primary_);
    CUdeviceptr data = 0;
    const auto take_from_pool = [&] {
      return driver_.cuMemAllocFromPoolAsync(&data, (bytes + word - 1) / word * word, pool_,
                                             at_once ? primary_.prompt_stream : stream_for_work());
    };
    CUresult result = take_from_pool();
    if (result == CUDA_ERROR_OUT_OF_MEMORY && gpu_.has_retired_memory.exchange(false)) {
      KILN_CUDA(driver_, cuStreamSynchronize, primary_.retiring_stream);
      result = take_from_pool();
    }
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

  void free(void* data, Reuse reuse) noexcept override {
    if (reuse == Reuse::after_stream && state_ != State::open)
      reuse = hold_up_retirement() ? Reuse::after_retirement : Reuse::after_device;
    const auto give_back = [&] {
      const BesideCaptures scope(primary_);
      KILN_CUDA(driver_, cuMemFreeAsync, address_of(data),
                reuse == Reuse::after_stream ? stream_
                : reuse == Reuse::at_once    ? primary_.prompt_stream
                                             : primary_.retiring_stream);
      if (reuse == Reuse::after_retirement) gpu_.has_retired_memory = true;
      if (reuse == Reuse::at_once && driver_.cuStreamSynchronize(primary_.prompt_stream) == CUDA_SUCCESS)
        driver_.cuMemPoolTrimTo(pool_, 0);
    };
    if (reuse == Reuse::after_device || !succeeds(give_back))
      gpu_.leave({.life = primary_.id, .memory = address_of(data)});
  }

  [[nodiscard]] bool hold_up_retirement() noexcept override {
    return state_ != State::lost && succeeds([&] {
             const BesideCaptures scope(primary_);
             if (state_ == State::open)
               return order_streams(driver_, stream_after_all_work(), primary_.retiring_stream);
             KILN_CUDA(driver_, cuStreamWaitEvent, primary_.retiring_stream, last_work_, 0);
           });
  }

  [[nodiscard]] void* idle_stream() const noexcept override { return primary_.prompt_stream; }

  void copy_to_device(void* to, const void* from, std::size_t bytes, bool at_once) override {
    const BesideCaptures scope(primary_);
    if (at_once) {
      KILN_CUDA(driver_, cuMemcpyHtoDAsync, address_of(to), from, bytes, primary_.prompt_stream);
      KILN_CUDA(driver_, cuStreamSynchronize, primary_.prompt_stream);
    } else {
      // The driver may read the source at any time until the stream reaches the copy.
      using Bytes = std::vector<std::byte>;
      auto staged =
          std::make_unique<Bytes>(static_cast<const std::byte*>(from), static_cast<const std::byte*>(from) + bytes);
      KILN_CUDA(driver_, cuMemcpyHtoDAsync, address_of(to), staged->data(), bytes, stream_for_work());
      const CUhostFn drop = [](void* held) { delete static_cast<Bytes*>(held); };
      const CUresult result = driver_.cuLaunchHostFunc(stream_, drop, staged.get());
      if (result != CUDA_SUCCESS) driver_.cuStreamSynchronize(stream_);
      driver_.require(result, "cuLaunchHostFunc");
      static_cast<void>(staged.release());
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
    state_ = State::lost;
    succeeds([&] {
      const BesideCaptures scope(primary_);
      CUstream_st* const stream = stream_after_all_work();
      KILN_CUDA(driver_, cuEventCreate, &last_work_, CU_EVENT_DISABLE_TIMING);
      KILN_CUDA(driver_, cuEventRecord, last_work_, stream);
      state_ = State::retired;
    });
  }

 private:
  enum class State {
    open,
    retired,  // `last_work_` stands for the stream.
    lost,     // There is no telling when its work ends.
  };

  CUstream stream_for_work() {
    if (is_ordered()) return stream_;
    std::thread::id first;
    if (!first_thread_.compare_exchange_strong(first, std::this_thread::get_id()) &&
        first != std::this_thread::get_id())
      has_several_threads_ = true;
    return stream_;
  }

  // Another thread's per-thread stream has no name here, but the legacy stream waits for them all.
  [[nodiscard]] CUstream stream_after_all_work() const {
    const bool is_enough = is_ordered() || (!has_several_threads_ && first_thread_ == std::this_thread::get_id());
    CUstream_st* const stream = is_enough ? stream_ : nullptr;
    if (detail::is_capturing(driver_, stream)) throw DeviceError("the stream is being captured");
    return stream;
  }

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
  std::atomic<std::thread::id> first_thread_;
  std::atomic<bool> has_several_threads_ = false;
  std::atomic<State> state_ = State::open;
  CUevent last_work_ = nullptr;
};

}  // namespace

std::unique_ptr<Queue> make_cuda_queue(Gpu& gpu, const PrimaryContext& primary, CUmemoryPool pool, CUstream stream,
                                       FaultSlot slot) {
  return std::make_unique<CudaQueue>(gpu, primary, pool, stream, slot);
}

}  // namespace kiln::detail
