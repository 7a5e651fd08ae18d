#include "python/src/libraries.h"

#include <llvm/ADT/DenseMap.h>

#include "core/dtypes.h"
#include "core/text.h"
#include "kiln/error.h"
#include "python/src/origin.h"

namespace kiln::python {
namespace {

namespace dlpack = detail::dlpack;

llvm::DenseMap<void*, const Library*>& libraries_by_type() {
  static auto& libraries = *new llvm::DenseMap<void*, const Library*>;
  return libraries;
}

// The memory of x.conj() is that of x, and DLPack has no way to say so.
void refuse_lazy_signs(nb::handle array, DType dtype, Slot slot) {
  static const nb::handle is_neg = PyUnicode_InternFromString("is_neg");
  const detail::Kind kind = detail::kind_of(dtype);
  if (kind < detail::Kind::floating) return;
  const bool conjugate = kind == detail::Kind::complex && array.attr("is_conj")().is(Py_True);
  if (conjugate || array.attr(is_neg)().is(Py_True)) {
    detail::fail<ValueError>("{}: {} is a view whose signs are not those in memory; call its {}() first", slot.op,
                             slot.argument, conjugate ? "resolve_conj" : "resolve_neg");
  }
}

}  // namespace

const Library* Library::known(nb::handle type) { return libraries_by_type().lookup(type.ptr()); }

const Library* Library::of(nb::handle type) {
  if (const Library* library = known(type)) return library;
  if (!nb::hasattr(type, "__dlpack__")) return nullptr;
  const nb::object description = nb::module_::import_("kiln._libraries").attr("library_of")(type);
  // The type is kept, so that no other gets its address.
  return libraries_by_type().try_emplace(type.inc_ref().ptr(), new Library(description)).first->second;
}

Library::Library(const nb::object& description)
    : current_stream_(description.attr("current_stream")),
      export_(description.attr("export")),
      export_unversioned_(description.attr("export_unversioned")),
      mutable_(nb::cast<bool>(description.attr("mutable"))),
      lazy_signs_(nb::cast<bool>(description.attr("lazy_signs"))) {
  const nb::object capsule = description.attr("exchange_api");
  if (PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api") == 0) return;
  const auto* api = static_cast<const ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  if (api->version.major == dlpack::Version().major && api->describe != nullptr) api_ = api;
}

Stream Library::current_stream(Device gpu) const {
  Stream stream;
  if (api_ == nullptr) {
    stream.owner = current_stream_(gpu.index());
    stream.handle = stream_from(stream.owner);
  } else if (api_->current_stream(dlpack::DeviceCode::cuda, gpu.index(), &stream.handle) != 0) {
    throw nb::python_error();
  }
  return stream;
}

nb::object Library::capsule_of(nb::handle array) const {
  try {
    return export_(array);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;
  }
  return export_unversioned_(array);
}

Tensor Library::take(nb::handle array, Slot slot) const {
  const auto origin = std::make_shared<Origin>();
  origin->library = this;
  // A capsule that is not renamed keeps the array alive, and calls the deleter itself.
  origin->kept = api_ != nullptr ? nb::borrow(array) : capsule_of(array);
  PyObject* kept = origin->kept.ptr();
  dlpack::Layout layout{};
  bool read_only = !mutable_;
  if (api_ != nullptr) {
    if (api_->describe(kept, &layout) != 0) throw nb::python_error();
  } else if (PyCapsule_IsValid(kept, versioned_capsule) != 0) {
    const auto& managed = *static_cast<const dlpack::Versioned*>(PyCapsule_GetPointer(kept, versioned_capsule));
    managed.require_known_version();
    layout = managed.layout;
    read_only = managed.is_read_only();
  } else if (PyCapsule_IsValid(kept, unversioned_capsule) != 0) {
    layout = static_cast<const dlpack::Unversioned*>(PyCapsule_GetPointer(kept, unversioned_capsule))->layout;
  } else {
    refuse_type(slot, array, "an array whose __dlpack__() gives a DLPack capsule");
  }
  Tensor tensor = dlpack::tensor_of(layout, read_only, origin);
  if (lazy_signs_) refuse_lazy_signs(array, tensor.dtype(), slot);
  return tensor;
}

}  // namespace kiln::python
