#include "python/src/placement.h"

#include <algorithm>
#include <array>
#include <map>
#include <vector>

#include "core/text.h"
#include "kiln/error.h"
#include "python/src/bindings.h"
#include "python/src/origin.h"
#include "python/src/stream_order.h"
#include "runtime/context_state.h"

namespace kiln::python {
namespace {

using Source = Sources::Source;
// By device index, which is -1 for cpu, and stream. The GIL guards it.
using SharedContexts = std::map<std::pair<int, void*>, ContextObject>;

SharedContexts& shared_contexts() {
  static auto& contexts = *new SharedContexts;
  return contexts;
}

Sources sources_of(Tensors tensors, Device gpu) {
  Sources sources;
  const auto add = [&](Stream stream, const Library* library) {
    if (std::ranges::none_of(sources.list, [&](const Source& old) { return old.stream.handle == stream.handle; }))
      sources.list.push_back({std::move(stream), library});
  };
  // Libraries come first, so that their current stream leads.
  const Library* asked = nullptr;
  for (const detail::TensorData* tensor : tensors) {
    const Library* library = origin_of(*tensor).library;
    if (tensor->device != gpu || library == nullptr || library == asked || !library->has_streams()) continue;
    add(library->current_stream(gpu), library);
    asked = library;
  }
  for (const detail::TensorData* tensor : tensors) {
    const Origin& origin = origin_of(*tensor);
    if (tensor->device != gpu) continue;
    if (origin.memory) {
      add({origin.stream, origin.kept}, nullptr);
    } else if (origin.library != nullptr && !origin.library->has_streams()) {
      // Its __dlpack__() made it ready for the default stream.
      add({}, nullptr);
      sources.incomplete = true;
    }
  }
  return sources;
}

// Whichever library is capturing a graph expects the call to be in it.
const Source& leading_source(const Sources& sources, Device gpu) {
  for (const Source& source : sources.list) {
    if (sources.list.size() > 1 && is_capturing(gpu, source.stream.handle)) return source;
  }
  return sources.list.front();
}

void wait_for_sources(const Sources& sources, Device gpu, void* stream) {
  for (const Source& source : sources.list) {
    if (source.stream.handle != stream) order_streams(gpu, source.stream.handle, stream);
  }
}

}  // namespace

const ContextObject& shared_context(Device resolved, const Stream& stream) {
  const std::pair key(resolved.index(), stream.handle);
  auto found = shared_contexts().find(key);
  if (found == shared_contexts().end())
    found = shared_contexts().emplace(key, ContextObject{stream, Context(resolved, {.stream = stream.handle})}).first;
  return found->second;
}

void check_shared_contexts(bool wait) {
  std::vector<Context> contexts;
  for (const auto& [key, shared] : shared_contexts()) contexts.push_back(shared.context);
  const nb::gil_scoped_release release;
  // The whole device: a graph may be replayed on any stream, and a stream that kiln was given may be gone by now.
  Device waited(DeviceType::cpu);
  for (const Context& context : contexts) {
    if (wait && context.device() != waited) wait_for_device(waited = context.device());
  }
  for (const Context& context : contexts) context.check();
}

Placement::Placement(Tensors tensors, Target target) : context_(target.context) {
  const bool has_stream = !target.stream.is_none();
  if (context_ != nullptr && has_stream) throw TypeError("a call takes a context or a stream, not both");
  const Device device = context_ != nullptr ? context().device()
                        : tensors.empty()   ? Context().device()
                                            : tensors.front()->device;
  if (device.type() == DeviceType::cuda) {
    provide_nvrtc();
    sources_ = sources_of(tensors, device);
  }
  if (context_ != nullptr) return;
  if (has_stream) {
    const Stream given{stream_from(target.stream), nb::borrow(target.stream)};
    context_ = &shared_context(device, device.type() == DeviceType::cuda ? given : Stream());
  } else if (sources_.list.empty()) {
    context_ = &shared_context(device);
  } else {
    const Source& leading = leading_source(sources_, device);
    context_ = &shared_context(device, leading.stream);
    followed_ = leading.library;
    chose_stream_ = true;
  }
}

Tensor Placement::adopt(const Tensor& tensor) const { return adopted(tensor, context_->stream, followed_); }

void Placement::run(llvm::function_ref<void()> call) const {
  const Device device = context().device();
  void* const stream = context_->stream.handle;
  const nb::gil_scoped_release release;
  wait_for_sources(sources_, device, stream);
  call();
  // A caller who names the stream wants it to run beside the others, and orders what comes after.
  for (const Source& source : sources_.list) {
    if (chose_stream_ && source.stream.handle != stream) order_streams(device, stream, source.stream.handle);
  }
  if (sources_.incomplete && !is_capturing(device, stream)) detail::Access::state(context()).synchronize();
}

void make_ready(const detail::TensorData& tensor, void* stream) {
  wait_for_sources(sources_of(std::array{&tensor}, tensor.device), tensor.device, stream);
}

}  // namespace kiln::python
