// Tensor.__dlpack__
#include "kiln/error.h"
#include "python/src/bindings.h"
#include "python/src/origin.h"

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

}  // namespace

nb::object export_tensor(const Tensor& tensor, nb::handle stream, nb::handle max_version, nb::handle device,
                         nb::handle copy) {
  namespace dlpack = detail::dlpack;
  const dlpack::Place place = dlpack::place_of(tensor.device());
  if (copy.is(Py_True) ||
      !(device.is_none() || device.equal(nb::make_tuple(static_cast<int>(place.code), place.index))))
    throw nb::buffer_error("__dlpack__: kiln exports a tensor where it is, and makes no copy");
  nb::object capsule;
  try {
    const bool versioned = !max_version.is_none() && integer_from(max_version[0], {"__dlpack__", "max_version"}) >= 1;
    capsule = versioned ? capsule_around<dlpack::Versioned, versioned_capsule>(to_dlpack(tensor))
                        : capsule_around<dlpack::Unversioned, unversioned_capsule>(to_dlpack_unversioned(tensor));
  } catch (const ValueError& error) {
    throw nb::buffer_error(error.what());
  }
  // None is the default stream, and -1 asks for no ordering.
  if (tensor.device().type() == DeviceType::cuda && !stream.equal(nb::int_(-1)))
    make_ready(detail::Access::data(tensor), stream.is_none() ? nullptr : stream_from(stream));
  return capsule;
}

}  // namespace kiln::python
