#include "python/src/libraries.h"

#include <llvm/ADT/DenseMap.h>

#include <array>
#include <bit>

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

Snapshot snapshot_of(const dlpack::Layout& layout) {
  std::uint64_t hash = std::bit_cast<std::uint32_t>(layout.type);
  const auto mix = [&](std::int64_t word) {
    hash = (std::rotl(hash, 23) ^ static_cast<std::uint64_t>(word)) * 0x9e3779b97f4a7c15;
  };
  mix(std::bit_cast<std::int64_t>(layout.place));
  for (int d = 0; d < layout.rank; ++d) {
    mix(layout.shape[d]);
    mix(layout.strides != nullptr && layout.shape[d] > 1 ? layout.strides[d] : 0);
  }
  return {reinterpret_cast<std::uintptr_t>(layout.data) + layout.byte_offset, hash,
          layout.type.bits * layout.type.lanes / 8};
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

llvm::SmallVector<const Library*, 2> Library::started() {
  struct Candidate {
    nb::handle name;
    const Library* library = nullptr;
  };
  static std::array candidates{Candidate{PyUnicode_InternFromString("torch")},
                               Candidate{PyUnicode_InternFromString("cupy")}};
  llvm::SmallVector<const Library*, 2> libraries;
  for (Candidate& candidate : candidates) {
    if (candidate.library == nullptr && PyDict_Contains(PyImport_GetModuleDict(), candidate.name.ptr()) == 1)
      candidate.library = of(nb::module_::import_("kiln._libraries").attr("started_array_type")(candidate.name));
    if (candidate.library != nullptr) libraries.push_back(candidate.library);
  }
  return libraries;
}

Library::Library(const nb::object& description)
    : current_stream_(description.attr("current_stream")),
      export_(description.attr("export")),
      export_unversioned_(description.attr("export_unversioned")),
      empty_(description.attr("empty")),
      allocate_(description.attr("allocate")),
      adopt_(description.attr("adopt")),
      refusal_(word_from(description.attr("refusal"), {})),
      mutable_(nb::cast<bool>(description.attr("mutable"))) {
  if (nb::cast<bool>(description.attr("is_pytorch"))) pytorch_ = &PyTorch::get();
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

Library::Description Library::describe(nb::handle array, Slot slot) const {
  Description found{.layout = {}, .read_only = !mutable_, .capsule = {}};
  if (api_ != nullptr) {
    if (api_->describe(array.ptr(), &found.layout) != 0) {
      const nb::python_error error;
      const std::string cause = nb::str(error.value()).c_str();
      detail::fail<ValueError>("{}: {} is not an array with strides in memory: {}", slot.op, slot.argument,
                               cause.substr(0, cause.find('\n')));
    }
    return found;
  }
  found.capsule = capsule_of(array);
  PyObject* capsule = found.capsule.ptr();
  if (PyCapsule_IsValid(capsule, versioned_capsule) != 0) {
    const auto& managed = *static_cast<const dlpack::Versioned*>(PyCapsule_GetPointer(capsule, versioned_capsule));
    managed.require_readable();
    found.layout = managed.layout;
    found.read_only = managed.is_read_only();
  } else if (PyCapsule_IsValid(capsule, unversioned_capsule) != 0) {
    found.layout = static_cast<const dlpack::Unversioned*>(PyCapsule_GetPointer(capsule, unversioned_capsule))->layout;
  } else {
    refuse_type(slot, array, "an array whose __dlpack__() gives a DLPack capsule");
  }
  return found;
}

Tensor Library::take(nb::handle array, Slot slot) const {
  if (!refusal_.empty()) detail::fail<ValueError>("{}: {} {}", slot.op, slot.argument, refusal_);
  const Description found = describe(array, slot);
  const auto origin = std::make_shared<Origin>();
  origin->library = this;
  // A capsule that is not renamed keeps the array alive, and calls the deleter itself.
  origin->kept = pytorch_ != nullptr || api_ != nullptr ? nb::borrow(array) : found.capsule;
  Tensor tensor = dlpack::tensor_of(found.layout, found.read_only, origin);
  if (pytorch_ != nullptr) {
    origin->snapshot = snapshot_of(found.layout);
    origin->snapshot.dtype = tensor.dtype();
    pytorch_->refuse_lazy_signs(array, tensor.dtype(), slot);
  }
  return tensor;
}

Snapshot Library::snapshot(nb::handle array) const {
  return snapshot_of(describe(array, {"kiln", "an operand"}).layout);
}

nb::object Library::empty(const Dims& shape, DType dtype, Device device) const {
  if (pytorch_ != nullptr) return pytorch_->empty(shape, dtype, device);
  return empty_(tuple_of(shape), std::string(name_of(dtype)).c_str(), device.index());
}

void* Library::borrow(std::size_t bytes, Device gpu, const Stream& stream, nb::object& loan) const {
  const auto handle = reinterpret_cast<std::uintptr_t>(stream.handle);
  if (pytorch_ != nullptr) {
    loan = pytorch_->allocate(bytes, gpu, handle);
    return PyLong_AsVoidPtr(loan.ptr());
  }
  loan = allocate_(bytes, gpu.index(), handle, stream.owner.is_valid() ? stream.owner : nb::none());
  return loan.is_none() ? nullptr : reinterpret_cast<void*>(nb::cast<std::uintptr_t>(loan.attr("ptr")));
}

void Library::give_back(nb::object loan) const {
  if (pytorch_ != nullptr) pytorch_->free(loan);
  loan.reset();
}

}  // namespace kiln::python
