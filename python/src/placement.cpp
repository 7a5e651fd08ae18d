#include "python/src/placement.h"

#include <llvm/ADT/ScopeExit.h>

#include <algorithm>
#include <array>

#include "core/text.h"
#include "kiln/error.h"
#include "python/src/bindings.h"
#include "python/src/origin.h"
#include "python/src/shared_contexts.h"
#include "python/src/stream_order.h"
#include "runtime/fault_inbox.h"
#include "runtime/graph.h"

namespace kiln::python {
namespace {

using Source = Sources::Source;

Sources sources_of(Tensors tensors, Device gpu) {
  Sources sources;
  // Libraries come first, so that their current stream leads.
  const Library* asked = nullptr;
  for (const detail::TensorData* tensor : tensors) {
    const Library* library = origin_of(*tensor).library;
    if (tensor->device != gpu || library == nullptr || library == asked || !library->has_streams()) continue;
    sources.add(library->current_stream(gpu), library);
    asked = library;
  }
  for (const detail::TensorData* tensor : tensors) {
    const Origin& origin = origin_of(*tensor);
    if (tensor->device != gpu) continue;
    if (origin.memory) {
      sources.add({origin.stream, origin.kept}, nullptr);
    } else if (origin.library != nullptr && !origin.library->has_streams()) {
      // Its __dlpack__() made it ready for the default stream.
      sources.add({}, nullptr);
      sources.incomplete = true;
    }
  }
  return sources;
}

// A library that is capturing a graph expects the call to be in it, even if the call has none of its arrays.
void add_captures(Sources& sources, Device gpu) {
  const Library* first = sources.list.empty() ? nullptr : sources.list.front().library;
  for (const Library* library : Library::started()) {
    if (first != nullptr && library->is_same_package(*first)) continue;
    Stream current = library->current_stream(gpu);
    if (is_captured(gpu, current.handle)) sources.add(std::move(current), library);
  }
}

const Source& leading_source(const Sources& sources, Device gpu) {
  for (const Source& source : sources.list) {
    if (sources.list.size() > 1 && is_captured(gpu, source.stream.handle)) return source;
  }
  return sources.list.front();
}

// `capturing` is the only one whose memory a graph may use, if it is not null.
const Library* first_allocating_library(Tensors tensors, Device device, const Library* capturing) {
  for (const detail::TensorData* tensor : tensors) {
    const Library* library = origin_of(*tensor).library;
    if (tensor->device == device && library != nullptr && library->has_allocator() &&
        (capturing == nullptr || library->is_same_package(*capturing)))
      return library;
  }
  return nullptr;
}

// Lends one call its scratch.
class Lender final : public Allocator {
 public:
  Lender(const Library* library, const Stream& stream) : library_(library), stream_(stream) {}

  void* allocate(std::size_t bytes, Device gpu, void* /*stream*/) override {
    const nb::gil_scoped_acquire gil;
    return library_->borrow(bytes, gpu, stream_, loan_);
  }

  void deallocate(void* /*data*/, std::size_t /*bytes*/, Device /*gpu*/, void* /*stream*/) noexcept override {
    const nb::gil_scoped_acquire gil;
    try {
      library_->give_back(std::move(loan_));
    } catch (nb::python_error& error) {
      error.discard_as_unraisable("kiln: freeing scratch");
    }
  }

 private:
  const Library* library_;
  const Stream& stream_;
  nb::object loan_;
};

}  // namespace

bool Target::is_dry() const {
  return context != nullptr && detail::Access::state(context->context).faults() == nullptr;
}

void Sources::add(Stream stream, const Library* library) {
  if (std::ranges::none_of(list, [&](const Source& old) { return old.stream.handle == stream.handle; }))
    list.push_back({std::move(stream), library});
}

Placement::Placement(Tensors tensors, Target target) : tensors_(tensors), is_shared_(target.context == nullptr) {
  const bool has_stream = !target.stream.is_none();
  if (!is_shared_ && has_stream) throw TypeError("a call takes a context or a stream, not both");
  const Device device = !is_shared_       ? target.context->context.device()
                        : tensors.empty() ? Context().device()
                                          : tensors.front()->device;
  const bool is_gpu = device.type() == DeviceType::cuda;
  if (is_gpu) {
    provide_nvrtc();
    sources_ = sources_of(tensors, device);
    add_captures(sources_, device);
  }
  if (!is_shared_) {
    context_ = &target.context->context;
    stream_ = target.context->stream;
    return;
  }
  if (has_stream) {
    const Stream given{stream_from(target.stream), nb::borrow(target.stream)};
    if (is_gpu) note_named_stream(device, stream_ = given);
  } else if (!sources_.list.empty()) {
    const Source& leading = leading_source(sources_, device);
    stream_ = leading.stream;
    followed_ = leading.library;
    holds_up_sources_ = true;
  }
  context_ = &shared_context(device, stream_.handle);
  const bool may_be_anothers_graph = sources_.list.size() > 1 && is_captured(device, stream_.handle);
  allocating_ = first_allocating_library(tensors, device, may_be_anothers_graph ? followed_ : nullptr);
}

Tensor Placement::adopt(const Tensor& tensor) const { return adopted(tensor, stream_, followed_); }

void Placement::run(llvm::function_ref<void()> work) const {
  detail::ContextState& state = detail::Access::state(context());
  const Device device = state.device;
  void* const stream = stream_.handle;
  if (is_shared_) throw_shared_fault(device, stream);
  const auto watch = llvm::make_scope_exit([&] {
    if (is_shared_) watch_for_faults(state);
  });

  const nb::gil_scoped_release release;
  for (const Source& source : sources_.list) {
    if (source.stream.handle != stream && !order_streams(device, source.stream.handle, stream)) {
      throw DeviceError(
          "a CUDA graph is being captured, and this call is for a stream outside that capture, so the graph would lack "
          "it; leave out stream= or the context, or first make that stream wait for the captured one");
    }
  }
  work();
  if (sources_.list.empty()) return;
  // A caller who names the stream wants it to run beside the others, and orders what comes after.
  for (const Source& source : sources_.list) {
    if (holds_up_sources_ && source.stream.handle != stream) order_streams(device, stream, source.stream.handle);
  }
  for (const detail::TensorData* tensor : tensors_) {
    const Origin& origin = origin_of(*tensor);
    if (origin.memory && !is_same_stream(origin.stream, stream)) state.hold_up_reuse(*origin.memory);
  }
  if (sources_.incomplete && !is_captured(device, stream) && detail::GraphState::being_recorded() == nullptr)
    state.synchronize();
}

void Placement::run(const detail::Call& call) const {
  detail::ContextState& state = detail::Access::state(context());
  Lender lender(allocating_, stream_);
  run([&] { state.run(call, allocating_ != nullptr && state.device.type() == DeviceType::cuda ? &lender : nullptr); });
  // A DataLoader hands on a batch that its worker has not refused, and ignores how the worker ends.
  if (state.device.type() == DeviceType::cpu && state.faults()->has_fault() &&
      nb::module_::import_("kiln._workers").attr("is_data_loader_worker")().is(Py_True))
    state.check();
}

void make_ready(const detail::TensorData& tensor, void* stream) {
  const Sources sources = sources_of(std::array{&tensor}, tensor.device);
  for (const Source& source : sources.list) {
    if (source.stream.handle != stream) order_streams(tensor.device, source.stream.handle, stream);
  }
}

}  // namespace kiln::python
