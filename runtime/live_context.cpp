#include <atomic>
#include <cstring>

#include "codegen/emit/emitter.h"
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
        lease_(modules_),
        memory_(std::make_shared<ContextMemory>(modules_.open(options.stream), resolved, options)),
        queue_(memory_->queue()),
        faults_(queue_.fault_slot()) {}

  ~LiveContext() override {
    try {
      // Queued kernels may still write to the record. In the middle of a capture there is no waiting for them.
      const bool is_settled = !may_have_faults_ || !queue_.is_capturing();
      if (may_have_faults_ && is_settled) queue_.synchronize();
      if (const std::optional<IndexError> error = new_fault())
        print_line(text("a context was destroyed with an IndexError unreported: {}", error->what()));
      if (is_settled) queue_.release_fault_slot();
    } catch (const DeviceError&) {
      // The device has failed or was reset, or the process is exiting.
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
    if (prepared->debug) return debug(*prepared, call);
    queue_steps(*prepared, call, [](const Launch& /*queued*/) {});
  }

  void read(void* to, const TensorData& tensor) override {
    require_here(tensor, "download");
    refuse_capture("download");
    if (Environment::current()->settings().debug) require_in_place(tensor, "download");
    queue_.copy_to_host(to, reinterpret_cast<const void*>(tensor.extent.begin),
                        tensor.extent.end - tensor.extent.begin);
  }

  void synchronize() override {
    refuse_capture("synchronize");
    queue_.synchronize();
  }

  void check() override {
    if (std::optional<IndexError> error = new_fault()) throw std::move(*error);
  }

 private:
  std::optional<IndexError> new_fault() {
    queue_.require_alive();
    const std::lock_guard lock(checking_);
    return take_fault(*faults_.on_host);
  }

  // Calls `after_launch` with each launch that it has queued.
  template <class AfterLaunch>
  void queue_steps(const PreparedCall& prepared, const Call& call, const AfterLaunch& after_launch) {
    const ContextMemory::Scratch scratch(*memory_, static_cast<std::size_t>(prepared.plan.scratch_bytes));
    auto kernel = prepared.kernels.begin();
    for (const Step& step : prepared.plan.steps) {
      if (const auto* clear = std::get_if<Clear>(&step)) {
        queue_.clear(scratch.data() + clear->offset, static_cast<std::size_t>(clear->bytes));
      } else {
        launch(std::get<Launch>(step), *kernel++, call, scratch.data());
        after_launch(std::get<Launch>(step));
      }
    }
  }

  [[gnu::cold]] void debug(const PreparedCall& prepared, const Call& call) {
    for (const TensorData* tensor : call.tensors()) require_in_place(*tensor, call.name());
    if (queue_.is_capturing()) return queue_steps(prepared, call, [](const Launch& /*queued*/) {});
    const auto wait_for = [&](const std::string& work) {
      try {
        queue_.synchronize();
      } catch (const DeviceError& error) {
        fail<DeviceError>("{}: {} failed: {}", call.name(), work, error.what());
      }
    };
    wait_for("work that was queued before this call");
    queue_steps(prepared, call, [&](const Launch& queued) { wait_for("its kernel " + entry_name(queued.spec)); });
    check();
  }

  void require_in_place(const TensorData& tensor, std::string_view op) const {
    if (tensor.numel == 0) return;
    if (const std::optional<std::string> problem = queue_.find_misplacement(tensor.extent)) {
      fail<ValueError>("{}: the {} tensor at {:#x} on {}, of shape {} and strides {}, {}", op, tensor.dtype,
                       tensor.address, device, tensor.shape, tensor.strides, *problem);
    }
  }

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
    queue_.launch(kernel.loaded, launch.blocks, words.data());
  }

  ModuleCache& modules_;
  ModuleCache::Lease lease_;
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
