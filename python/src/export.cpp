// Tensor.__dlpack__
#include "kiln/error.h"
#include "python/src/bindings.h"
#include "python/src/live_call.h"
#include "python/src/origin.h"
#include "python/src/shared_contexts.h"
#include "python/src/stream_order.h"

namespace kiln::python {
namespace {

// A consumer renames the capsule, and calls the deleter itself.
template <class Managed, const char* const& Name, class Foreign>
nb::object capsule_around(Foreign* tensor) {
  static constexpr auto destroy = [](void* held) { static_cast<Managed*>(held)->deleter(static_cast<Foreign*>(held)); };
  PyObject* capsule = PyCapsule_New(tensor, Name, [](PyObject* self) {
    if (PyCapsule_IsValid(self, Name) != 0) destroy(PyCapsule_GetPointer(self, Name));
  });
  if (capsule != nullptr) return nb::steal(capsule);
  destroy(tensor);
  throw nb::python_error();
}

// The memory of an exported tensor, for as long as the consumer has it.
struct Export final : detail::Allocation {
  Export() = default;
  Export(const Export&) = delete;
  Export& operator=(const Export&) = delete;
  ~Export() override {
    if (consumer != nullptr) consumer->hold_up_reuse(*origin->memory);
    drop_anywhere(kept);
  }

  [[nodiscard]] std::shared_ptr<detail::ContextState> creator() const override { return origin->creator(); }

  std::shared_ptr<const Origin> origin;
  // If kiln allocated the memory, and the consumer is on another stream: a context on that.
  detail::ContextState* consumer = nullptr;
  // That stream's object, or PyTorch's storage.
  nb::object kept;
};

// DLPack gives only a stream's handle, but it is usually the current stream of the consumer's library.
nb::object owner_of(Device gpu, void* stream) {
  for (const Library* library : Library::started()) {
    if (Stream current = library->current_stream(gpu); current.handle == stream) return std::move(current.owner);
  }
  return {};
}

// `stream` is the consumer's, if the export is ordered with one.
Tensor for_export(const LiveCall& live, std::optional<void*> stream) {
  detail::TensorData tensor = detail::Access::data(live.root()->tensor());
  const auto held = std::make_shared<Export>();
  held->origin = std::static_pointer_cast<const Origin>(std::exchange(tensor.allocation, held));
  held->extent = held->origin->extent;
  if (held->origin->is_pytorchs()) held->kept = held->origin->kept.attr("untyped_storage")();
  if (stream && held->origin->memory && !is_same_stream(held->origin->stream, *stream)) {
    held->kept = owner_of(tensor.device, *stream);
    held->consumer = &detail::Access::state(shared_context(tensor.device, *stream));
  }
  return detail::Access::tensor(std::make_shared<const detail::TensorData>(std::move(tensor)));
}

}  // namespace

nb::object export_tensor(const Tensor& tensor, nb::handle stream, nb::handle max_version, nb::handle device,
                         nb::handle copy) {
  namespace dlpack = detail::dlpack;
  const dlpack::Place place = dlpack::place_of(tensor.device());
  if (copy.is(Py_True) ||
      !(device.is_none() || device.equal(nb::make_tuple(static_cast<int>(place.code), place.index))))
    throw nb::buffer_error("__dlpack__: kiln exports a tensor where it is, and makes no copy");
  if (detail::is_phantom(detail::Access::data(tensor).address))
    throw nb::buffer_error("__dlpack__: a tensor from a dry context has no memory");
  const LiveCall live(detail::leaf(tensor), {}, "__dlpack__");
  // None is the default stream, and -1 asks for no ordering.
  std::optional<void*> consumer;
  if (tensor.device().type() == DeviceType::cuda && !stream.equal(nb::int_(-1)))
    consumer = stream.is_none() ? nullptr : stream_from(stream);
  throw_shared_fault(tensor.device(), consumer.value_or(nullptr));
  const Tensor exported = for_export(live, consumer);
  nb::object capsule;
  try {
    const bool versioned = !max_version.is_none() && integer_from(max_version[0], {"__dlpack__", "max_version"}) >= 1;
    capsule = versioned ? capsule_around<dlpack::Versioned, versioned_capsule>(to_dlpack(exported))
                        : capsule_around<dlpack::Unversioned, unversioned_capsule>(to_dlpack_unversioned(exported));
  } catch (const ValueError& error) {
    throw nb::buffer_error(error.what());
  }
  if (consumer) make_ready(detail::Access::data(tensor), *consumer);
  return capsule;
}

}  // namespace kiln::python
