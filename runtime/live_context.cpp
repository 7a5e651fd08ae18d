#include <atomic>
#include <cstring>

#include "core/text.h"
#include "runtime/context_memory.h"
#include "runtime/context_state.h"
#include "runtime/fault_sites.h"
#include "runtime/prepared_call.h"

namespace kiln::detail {
namespace {

class LiveContext final : public ContextState {
 public:
  LiveContext(Device resolved, const ContextOptions& options)
      : ContextState(resolved, options.stream, options.bounds),
        modules_(ModuleCache::of(resolved)),
        memory_(std::make_shared<ContextMemory>(modules_.processor().open(options.stream), resolved, options)),
        queue_(memory_->queue()),
        faults_(queue_.fault_slot()) {}

  ~LiveContext() override {
    try {
      // Queued kernels may still write to the record, which is about to go to another context.
      if (may_have_faults_ && !queue_.is_capturing()) queue_.synchronize();
      check();
    } catch (const IndexError& error) {
      print_line(text("a context was destroyed with an IndexError unreported: {}", error.what()));
    } catch (const DeviceError&) {
      // The driver is gone, as it is when the process exits.
    }
    memory_->close();
  }

  std::shared_ptr<const Allocation> allocate(std::size_t bytes, const void* contents) override {
    return memory_->allocate_tensor(bytes, contents);
  }

  void run(const Call& call) override {
    for (const TensorData* tensor : call.tensors()) require_here(*tensor, call.name());
    const std::shared_ptr<const PreparedCall> prepared = prepare(call, modules_);
    if (prepared->reports_faults && !may_have_faults_.load(std::memory_order_relaxed)) may_have_faults_ = true;
    const ContextMemory::Scratch scratch(*memory_, static_cast<std::size_t>(prepared->plan.scratch_bytes));
    auto kernel = prepared->kernels.begin();
    for (const Step& step : prepared->plan.steps) {
      if (const auto* clear = std::get_if<Clear>(&step)) {
        queue_.clear(scratch.data() + clear->offset, static_cast<std::size_t>(clear->bytes));
      } else {
        launch(std::get<Launch>(step), *kernel++, call, scratch.data());
      }
    }
  }

  void read(void* to, const TensorData& tensor) override {
    require_here(tensor, "download");
    refuse_capture("download");
    queue_.copy_to_host(to, reinterpret_cast<const void*>(tensor.extent.begin),
                        tensor.extent.end - tensor.extent.begin);
  }

  void synchronize() override {
    refuse_capture("synchronize");
    queue_.synchronize();
  }

  void check() override {
    const std::lock_guard lock(checking_);
    if (std::optional<IndexError> error = take_fault(*faults_.on_host)) throw std::move(*error);
  }

 private:
  void require_here(const TensorData& tensor, std::string_view op) const {
    if (is_phantom(tensor.address)) fail<ValueError>("{}: a tensor from a dry context has no memory", op);
    if (tensor.device != device)
      fail<DeviceError>("{}: a tensor of shape {} is on {}, but the context is on {}", op, tensor.shape, tensor.device,
                        device);
  }

  // The driver would refuse too, but it would also spoil the capture.
  void refuse_capture(std::string_view op) const {
    if (queue_.is_capturing()) fail<DeviceError>("{}: it can't wait for a stream that is being captured", op);
  }

  void launch(const Launch& launch, const PreparedCall::Kernel& kernel, const Call& call, const std::byte* scratch) {
    llvm::SmallVector<std::uint64_t, 256> words;
    words.resize_for_overwrite(launch.arguments.words());
    launch.arguments.fill(words.data(), call, reinterpret_cast<std::uintptr_t>(scratch));
    device::FaultSink sink{};
    std::memcpy(&sink, words.data(), sizeof sink);
    sink = {faults_.on_device, faults_.claim, sink.verdict, kernel.site};
    std::memcpy(words.data(), &sink, sizeof sink);
    queue_.launch(*kernel.loaded, launch.blocks, words.data());
  }

  ModuleCache& modules_;
  std::shared_ptr<ContextMemory> memory_;
  Queue& queue_;
  FaultSlot faults_;
  std::atomic<bool> may_have_faults_ = false;
  std::mutex checking_;
};

}  // namespace

std::shared_ptr<ContextState> make_live_context(Device resolved, const ContextOptions& options) {
  bounds_name(options.bounds);
  return std::make_shared<LiveContext>(resolved, options);
}

}  // namespace kiln::detail
