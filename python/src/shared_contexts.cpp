#include "python/src/shared_contexts.h"

#include <llvm/ADT/SetVector.h>

#include <algorithm>
#include <map>
#include <vector>

#include "core/text.h"
#include "kiln/error.h"
#include "python/src/stream_order.h"
#include "runtime/cuda/driver.h"
#include "runtime/fault_inbox.h"

namespace kiln::python {
namespace {

// A device's index, which is -1 for cpu, and a stream.
using StreamKey = std::pair<int, void*>;

struct SharedContexts {
  std::map<StreamKey, Context> contexts;
  llvm::SetVector<detail::ContextState*> watched;
  std::size_t next_watched = 0;
  std::map<StreamKey, nb::weakref> named_streams;
};

SharedContexts& the_shared() {
  static auto& shared = *new SharedContexts;
  return shared;
}

// A forked child has no part in its parent's GPUs.
bool is_usable(Device device) { return device.type() == DeviceType::cpu || !detail::was_forked(); }

// The driver would refuse too, but it would also spoil the capture.
void refuse_captures(Device gpu) {
  std::erase_if(the_shared().named_streams, [](const auto& entry) { return entry.second().is_none(); });
  std::vector<Stream> streams(1);
  for (const Library* library : Library::started()) streams.push_back(library->current_stream(gpu));
  for (const auto& [key, reference] : the_shared().named_streams) {
    if (key.first == gpu.index()) streams.push_back({key.second, reference()});
  }
  if (std::ranges::any_of(streams, [&](const Stream& stream) { return is_held_by_capture(gpu, stream.handle); }))
    detail::fail<DeviceError>("synchronize: it can't wait for {} while one of its streams is being captured", gpu);
}

}  // namespace

const Context& shared_context(Device resolved, void* stream) {
  std::map<StreamKey, Context>& contexts = the_shared().contexts;
  const StreamKey key(resolved.index(), stream);
  auto found = contexts.find(key);
  if (found == contexts.end()) {
    const auto life = stream == nullptr ? detail::StreamLife::whole : detail::StreamLife::borrowed;
    const auto state = detail::make_live_context(resolve(resolved), {.stream = stream}, life);
    found = contexts.emplace(key, detail::Access::context(state)).first;
  }
  return found->second;
}

void watch_for_faults(detail::ContextState& shared) {
  if (shared.faults()->is_expecting()) the_shared().watched.insert(&shared);
}

void throw_shared_fault(Device device, void* stream) {
  // A program with more streams than this has them looked at in turn.
  constexpr std::size_t most_at_once = 8;
  SharedContexts& shared = the_shared();
  for (std::size_t left = std::min(shared.watched.size(), most_at_once); left > 0; --left) {
    detail::ContextState& context = *shared.watched[shared.next_watched++ % shared.watched.size()];
    if (!is_usable(context.device) || !context.faults()->has_fault()) continue;
    if (device.type() == DeviceType::cuda && is_held_by_capture(device, stream)) return;
    context.check();
  }
}

void note_named_stream(Device gpu, const Stream& stream) {
  // PyTorch captures only its current stream, and a weak reference to one of its streams is left dangling.
  static const nb::handle begin_capture = PyUnicode_InternFromString("begin_capture");
  if (nb::hasattr(stream.owner, begin_capture) && PyType_SUPPORTS_WEAKREFS(Py_TYPE(stream.owner.ptr())) != 0)
    the_shared().named_streams.insert_or_assign({gpu.index(), stream.handle}, nb::weakref(stream.owner));
}

void check_shared_contexts(bool wait) {
  std::vector<Context> contexts;
  std::vector<Device> gpus;
  for (const auto& [key, context] : the_shared().contexts) {
    if (!is_usable(context.device())) continue;
    contexts.push_back(context);
    if (wait && context.device().type() == DeviceType::cuda && (gpus.empty() || gpus.back() != context.device()))
      gpus.push_back(context.device());
  }
  for (const Device gpu : gpus) refuse_captures(gpu);
  const nb::gil_scoped_release release;
  // The whole device: a graph may be replayed on any stream, and a stream that kiln was given may be gone by now.
  for (const Device gpu : gpus) wait_for_device(gpu);
  for (const Context& context : contexts) context.check();
}

}  // namespace kiln::python
