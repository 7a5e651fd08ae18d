#include <cstring>

#include "codegen/emit/emitter.h"
#include "core/text.h"
#include "runtime/context_memory.h"
#include "runtime/context_state.h"
#include "runtime/fault_inbox.h"
#include "runtime/prepared_call.h"

namespace kiln::detail {
namespace {

class LiveContext final : public ContextState, public std::enable_shared_from_this<LiveContext> {
 public:
  LiveContext(Device resolved, const ContextOptions& options, StreamLife stream_life)
      : ContextState(resolved, options.stream, options.bounds, options.deterministic),
        modules_(ModuleCache::of(resolved)),
        lease_(modules_),
        queue_(modules_.open(options.stream)),
        memory_(std::make_shared<ContextMemory>(queue_, resolved, options, stream_life)),
        faults_(FaultInbox::open(queue_, resolved)) {}

  ~LiveContext() override {
    try {
      // Queued kernels may still report. In the middle of a capture there is no waiting for them.
      if (const auto graph = faults_->is_expecting() ? memory_->graph() : nullptr) {
        graph->keep(faults_);
      } else if (faults_->is_expecting()) {
        queue_->drain();
      }
      faults_->print_unreported("a context was destroyed");
    } catch (const DeviceError&) {
      faults_->abandon_slot();
    }
    memory_->close();
  }

  std::shared_ptr<const Allocation> allocate(std::size_t bytes, const void* contents) override {
    throw_arrived_fault();
    return memory_->allocate_tensor(bytes, contents, weak_from_this());
  }

  void run(const Call& call, Allocator* lender) override {
    for (const TensorData* tensor : call.tensors()) require_here(*tensor, call.name());
    const std::shared_ptr<const PreparedCall> prepared = prepare(call, modules_);
    throw_arrived_fault();
    if (prepared->reports_faults) faults_->expect();
    if (prepared->debug) return debug(*prepared, call, lender);
    queue_steps(*prepared, call, lender, [](const Launch& /*queued*/) {});
  }

  void read(void* to, const TensorData& tensor) override {
    require_here(tensor, "download");
    refuse_capture("download");
    if (Environment::current()->settings().debug) require_in_place(tensor, "download");
    queue_->copy_to_host(to, reinterpret_cast<const void*>(tensor.extent.begin),
                         tensor.extent.end - tensor.extent.begin);
  }

  void synchronize() override {
    refuse_capture("synchronize");
    queue_->synchronize();
  }

  void check() override {
    if (const std::exception_ptr fault = faults_->take()) std::rethrow_exception(fault);
  }

  void throw_arrived_fault() override {
    if (faults_->has_fault() && !queue_->is_capturing()) check();
  }

  [[nodiscard]] FaultInbox* faults() const override { return faults_.get(); }
  void hold_up_reuse(const Allocation& allocation) noexcept override { memory_->hold_up_reuse(allocation); }

 private:
  // Calls `after_launch` with each launch that it has queued.
  template <class AfterLaunch>
  void queue_steps(const PreparedCall& prepared, const Call& call, Allocator* lender, const AfterLaunch& after_launch) {
    const auto scratch_bytes = static_cast<std::size_t>(prepared.plan.scratch_bytes);
    const auto graph = scratch_bytes > 0 || prepared.reports_faults ? memory_->graph() : nullptr;
    if (graph && prepared.reports_faults) graph->keep(faults_);
    const ContextMemory::Scratch scratch(*memory_, scratch_bytes, graph.get(), lender);
    auto kernel = prepared.kernels.begin();
    for (const Step& step : prepared.plan.steps) {
      if (const auto* clear = std::get_if<Clear>(&step)) {
        queue_->clear(scratch.data() + clear->offset, static_cast<std::size_t>(clear->bytes));
      } else {
        launch(std::get<Launch>(step), *kernel++, call, scratch.data());
        after_launch(std::get<Launch>(step));
      }
    }
  }

  [[gnu::cold]] void debug(const PreparedCall& prepared, const Call& call, Allocator* lender) {
    for (const TensorData* tensor : call.tensors()) require_in_place(*tensor, call.name());
    if (queue_->is_capturing()) return queue_steps(prepared, call, lender, [](const Launch& /*queued*/) {});
    const auto wait_for = [&](const std::string& work) {
      try {
        queue_->synchronize();
      } catch (const DeviceError& error) {
        fail<DeviceError>("{}: {} failed: {}", call.name(), work, error.what());
      }
    };
    wait_for("work that was queued before this call");
    queue_steps(prepared, call, lender,
                [&](const Launch& queued) { wait_for("its kernel " + entry_name(queued.spec)); });
    check();
  }

  void require_in_place(const TensorData& tensor, std::string_view op) const {
    if (tensor.numel == 0) return;
    if (const std::optional<std::string> problem = queue_->find_misplacement(tensor.extent)) {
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
    if (queue_->is_capturing()) fail<DeviceError>("{}: it can't wait for a stream that is being captured", op);
  }

  void launch(const Launch& launch, const PreparedCall::Kernel& kernel, const Call& call, const std::byte* scratch) {
    llvm::SmallVector<std::uint64_t, 256> words;
    words.resize_for_overwrite(launch.arguments.words.size());
    launch.arguments.fill(words.data(), call, reinterpret_cast<std::uintptr_t>(scratch));
    // The arguments start with this, most of which belongs to the context and not to the plan.
    for (std::size_t member = 0; member < launch.arguments.members; ++member) {
      std::uint64_t* start = &words[member * launch.arguments.member_words];
      device::FaultSink sink{};
      std::memcpy(&sink, start, sizeof sink);
      sink = {faults_->slot.on_device, faults_->slot.claim, sink.flag, kernel.site};
      std::memcpy(start, &sink, sizeof sink);
    }
    queue_->launch(kernel.loaded, launch.blocks, words.data());
  }

  ModuleCache& modules_;
  ModuleCache::Lease lease_;
  std::shared_ptr<Queue> queue_;
  std::shared_ptr<ContextMemory> memory_;
  std::shared_ptr<FaultInbox> faults_;
};

}  // namespace

std::shared_ptr<ContextState> make_live_context(Device resolved, const ContextOptions& options,
                                                StreamLife stream_life) {
  bounds_name(options.bounds);
  return std::make_shared<LiveContext>(resolved, options, stream_life);
}

}  // namespace kiln::detail
