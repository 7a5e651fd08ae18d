// What a Context handle points to: a live context, which runs calls, or a dry one, which only plans them.
#pragma once

#include <memory>

#include "codegen/graph/call.h"
#include "kiln/context.h"

namespace kiln::detail {

class FaultInbox;
class Recording;
struct RawCall;
struct RawInterface;

class ContextState {
 public:
  ContextState(Device device, void* stream, Bounds bounds, bool deterministic)
      : device(device), stream(stream), bounds(bounds), deterministic(deterministic) {}
  ContextState(const ContextState&) = delete;
  ContextState& operator=(const ContextState&) = delete;
  virtual ~ContextState() = default;

  // With `contents`, it holds a copy of those bytes.
  virtual std::shared_ptr<const Allocation> allocate(std::size_t bytes, const void* contents) = 0;
  // Outside a capture, scratch is borrowed from `lender`, unless that is null or gives null.
  virtual void run(const Call& call, Allocator* lender) = 0;
  // `kernel` has no arguments. A dry context returns null.
  virtual std::shared_ptr<const RawInterface> run_raw(const Call& kernel, const RawCall& call) = 0;
  // As Queue::record. A dry context returns null.
  virtual std::unique_ptr<Recording> record(std::shared_ptr<const void> held) = 0;
  // Throws DeviceError during any capture of its calls.
  virtual void refuse_capture(std::string_view /*op*/) const {}
  // Waits for the stream, and reads the tensor's extent.
  virtual void read(void* to, const TensorData& tensor) = 0;
  virtual void synchronize() = 0;
  virtual void check() = 0;
  // As check(), but next to free when there is no fault, and nothing during a capture.
  virtual void throw_arrived_fault() {}
  // Null for a dry context.
  [[nodiscard]] virtual FaultInbox* faults() const { return nullptr; }
  // Keeps a tensor of another context on this device from being reused under the work that is queued so far.
  virtual void hold_up_reuse(const Allocation& /*allocation*/) noexcept {}

  const Device device;
  void* const stream;
  const Bounds bounds;
  const bool deterministic;
};

enum class StreamLife {
  whole,     // It outlives the context.
  borrowed,  // It may be destroyed between calls, so the context keeps nothing for it.
};

std::shared_ptr<ContextState> make_live_context(Device resolved, const ContextOptions& options,
                                                StreamLife stream_life = StreamLife::whole);

// Queues a call whose root writes.
inline void run(const Context& context, const Node& root) {
  ContextState& state = Access::state(context);
  state.run(Call(root, state.bounds, state.deterministic), nullptr);
}

}  // namespace kiln::detail
