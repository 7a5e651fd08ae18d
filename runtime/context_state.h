// What a Context handle points to: a live context, which runs calls, or a dry one, which only plans them.
#pragma once

#include <memory>

#include "codegen/call/call.h"
#include "kiln/context.h"

namespace kiln::detail {

class ContextState {
 public:
  ContextState(Device device, void* stream, Bounds bounds) : device(device), stream(stream), bounds(bounds) {}
  ContextState(const ContextState&) = delete;
  ContextState& operator=(const ContextState&) = delete;
  virtual ~ContextState() = default;

  // With `contents`, it holds a copy of those bytes.
  virtual std::shared_ptr<const Allocation> allocate(std::size_t bytes, const void* contents) = 0;
  virtual void run(const Call& call) = 0;
  // Waits for the stream, and reads the tensor's extent.
  virtual void read(void* to, const TensorData& tensor) = 0;
  virtual void synchronize() = 0;
  virtual void check() = 0;

  const Device device;
  void* const stream;
  const Bounds bounds;
};

std::shared_ptr<ContextState> make_live_context(Device resolved, const ContextOptions& options);

// Queues a call whose root writes.
inline void run(const Context& context, const Node& root) {
  ContextState& state = Access::state(context);
  state.run(Call(root, state.bounds));
}

}  // namespace kiln::detail
