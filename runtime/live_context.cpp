#include <cstring>

#include "codegen/emit/emitter.h"
#include "core/text.h"
#include "runtime/context_memory.h"
#include "runtime/context_state.h"
#include "runtime/fault_inbox.h"
#include "runtime/graph.h"
#include "runtime/prepared_call.h"
#include "runtime/raw_call.h"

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
    if (is_recorded()) fail<DeviceError>("{}: tensors can't be allocated while calls are being captured", device);
    throw_arrived_fault();
    return memory_->allocate_tensor(bytes, contents, weak_from_this());
  }

  void run(const Call& call, Allocator* lender) override {
    for (const TensorData* tensor : call.tensors()) require_here(*tensor, call.name());
    const std::shared_ptr<const PreparedCall> prepared = prepare(call, modules_);
    if (GraphState* graph = graph_for(call.name())) return record_steps(*prepared, call, *graph);
    throw_arrived_fault();
    if (prepared->reports_faults) faults_->expect();
    if (prepared->debug) return debug(*prepared, call, lender);
    queue_steps(*prepared, call, lender, [](const Launch& /*queued*/) {});
  }

  std::shared_ptr<const RawInterface> run_raw(const Call& kernel, const RawCall& call) override {
    const std::shared_ptr<const PreparedCall> prepared = prepare(kernel, modules_);
    const LoadedKernel& loaded = prepared->kernels[0].loaded;
    BoundRawCall bound(kernel.name(), call, loaded);
    GraphState* graph = graph_for(kernel.name());
    for (std::size_t i = 0; i < call.arguments.size(); ++i) {
      const std::optional<Tensor>& tensor = call.arguments[i].tensor();
      if (!tensor) continue;
      require_here(Access::data(*tensor), kernel.name());
      if (prepared->debug) require_in_place(Access::data(*tensor), kernel.name());
      if (graph != nullptr) graph->keep(*tensor, loaded.raw->parameters[i].may_write);
    }
    throw_arrived_fault();
    bound.queue(graph != nullptr ? graph->launcher() : *queue_);
    if (prepared->debug && !is_capturing()) wait_for(kernel, "it, or work that was queued before it,");
    return loaded.raw;
  }

  std::unique_ptr<Recording> record(std::shared_ptr<const void> held) override {
    if (GraphState::being_recorded() != nullptr || queue_->is_capturing())
      throw DeviceError("capture: another capture is under way");
    return queue_->record(std::move(held));
  }

  // The driver would refuse too, but it would also spoil the capture.
  void refuse_capture(std::string_view op) const override {
    if (is_capturing()) fail<DeviceError>("{}: it can't be done on a stream that is being captured", op);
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
    if (faults_->has_fault() && !is_capturing()) check();
  }

  [[nodiscard]] FaultInbox* faults() const override { return faults_.get(); }
  void hold_up_reuse(const Allocation& allocation) noexcept override { memory_->hold_up_reuse(allocation); }

 private:
  [[nodiscard]] bool is_recorded() const {
    const GraphState* graph = GraphState::being_recorded();
    return graph != nullptr && &graph->context() == this;
  }
  [[nodiscard]] bool is_capturing() const { return is_recorded() || queue_->is_capturing(); }

  [[nodiscard]] GraphState* graph_for(std::string_view op) const {
    GraphState* graph = GraphState::being_recorded();
    if (graph != nullptr && &graph->context() != this)
      fail<DeviceError>(
          "{}: another context's calls are being captured, and its graph would lack this one; give it that context",
          op);
    return graph;
  }

  [[gnu::cold]] void record_steps(const PreparedCall& prepared, const Call& call, GraphState& graph) {
    graph.keep_tensors_of(call);
    if (prepared.reports_faults) {
      graph.holdings().keep(faults_);
      graph.expect_faults();
    }
    const ContextMemory::Scratch scratch(*memory_, static_cast<std::size_t>(prepared.plan.scratch_bytes),
                                         &graph.holdings(), nullptr);
    launch_steps(prepared, call, graph.launcher(), scratch.data(), [](const Launch& /*queued*/) {});
  }

  // Calls `after_launch` with each launch that it has queued.
  template <class AfterLaunch>
  void queue_steps(const PreparedCall& prepared, const Call& call, Allocator* lender, const AfterLaunch& after_launch) {
    const auto scratch_bytes = static_cast<std::size_t>(prepared.plan.scratch_bytes);
    const auto graph = scratch_bytes > 0 || prepared.reports_faults ? memory_->graph() : nullptr;
    if (graph && prepared.reports_faults) graph->keep(faults_);
    const ContextMemory::Scratch scratch(*memory_, scratch_bytes, graph.get(), lender);
    launch_steps(prepared, call, *queue_, scratch.data(), after_launch);
  }

  template <class AfterLaunch>
  void launch_steps(const PreparedCall& prepared, const Call& call, Launcher& launcher, std::byte* scratch,
                    const AfterLaunch& after_launch) {
    auto kernel = prepared.kernels.begin();
    for (const Step& step : prepared.plan.steps) {
      if (const auto* clear = std::get_if<Clear>(&step)) {
        launcher.clear(scratch + clear->offset, static_cast<std::size_t>(clear->bytes));
      } else {
        launch(std::get<Launch>(step), *kernel++, call, launcher, scratch);
        after_launch(std::get<Launch>(step));
      }
    }
  }

  void wait_for(const Call& call, const std::string& work) {
    try {
      queue_->synchronize();
    } catch (const DeviceError& error) {
      fail<DeviceError>("{}: {} failed: {}", call.name(), work, error.what());
    }
  }

  [[gnu::cold]] void debug(const PreparedCall& prepared, const Call& call, Allocator* lender) {
    for (const TensorData* tensor : call.tensors()) require_in_place(*tensor, call.name());
    if (queue_->is_capturing()) return queue_steps(prepared, call, lender, [](const Launch& /*queued*/) {});
    wait_for(call, "work that was queued before this call");
    queue_steps(prepared, call, lender,
                [&](const Launch& queued) { wait_for(call, "its kernel " + entry_name(queued.spec)); });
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

  void launch(const Launch& launch, const PreparedCall::Kernel& kernel, const Call& call, Launcher& launcher,
              const std::byte* scratch) {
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
    void* argument = words.data();
    const std::size_t bytes = words.size_in_bytes();
    const auto threads = static_cast<std::uint32_t>(kernel.loaded.threads);
    launcher.launch({kernel.loaded, {launch.blocks, 1, 1}, {threads, 1, 1}, 0, {&argument, 1}, {&bytes, 1}});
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
