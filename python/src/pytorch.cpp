#include "python/src/pytorch.h"

#include <array>
#include <string>

#include "core/dtypes.h"
#include "core/text.h"
#include "kiln/error.h"

namespace kiln::python {
namespace {

nb::str interned(const char* name) { return nb::steal<nb::str>(PyUnicode_InternFromString(name)); }

nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

nb::object call_method(nb::handle object, nb::handle name) {
  return checked(PyObject_CallMethodNoArgs(object.ptr(), name.ptr()));
}

bool says_yes(nb::handle function) { return checked(PyObject_CallNoArgs(function.ptr())).is(Py_True); }

}  // namespace

const PyTorch& PyTorch::get() {
  // Not a guarded static, since importing lets other threads run.
  static const PyTorch* instance = nullptr;
  if (instance == nullptr) instance = new PyTorch;
  return *instance;
}

PyTorch::PyTorch()
    : module_(nb::module_::import_("kiln._pytorch")),
      is_grad_enabled_(module_.attr("is_grad_enabled")),
      is_jit_tracing_(module_.attr("is_jit_tracing")),
      fx_globals_(module_.attr("fx_globals")),
      forward_ad_globals_(module_.attr("forward_ad_globals")),
      bump_versions_(module_.attr("bump_versions")),
      empty_(module_.attr("empty")),
      empty_keywords_(nb::make_tuple(interned("dtype"), interned("device"))),
      current_gpu_(module_.attr("current_gpu")),
      allocate_(module_.attr("allocate_on_current_gpu")),
      free_(module_.attr("free")),
      requires_grad_(interned("requires_grad")),
      is_neg_(interned("is_neg")),
      untyped_storage_(interned("untyped_storage")),
      data_ptr_(interned("data_ptr")),
      nbytes_(interned("nbytes")),
      fx_flag_(interned("_is_fx_tracing_flag")),
      forward_ad_level_(interned("_current_level")) {
  for (const detail::DTypeFacts& row : detail::dtype_table)
    dtypes_[row.dtype] = module_.attr("dtype_named")(std::string(row.name).c_str());
}

// The memory of x.conj() is that of x, and DLPack has no way to say so.
void PyTorch::refuse_lazy_signs(nb::handle tensor, DType dtype, Slot slot) const {
  const detail::Kind kind = detail::kind_of(dtype);
  if (kind < detail::Kind::floating) return;
  const bool conjugate = kind == detail::Kind::complex && tensor.attr("is_conj")().is(Py_True);
  if (conjugate || call_method(tensor, is_neg_).is(Py_True)) {
    detail::fail<ValueError>("{}: {} is a view whose signs are not those in memory; call its {}() first", slot.op,
                             slot.argument, conjugate ? "resolve_conj" : "resolve_neg");
  }
}

void PyTorch::refuse_tracers(std::string_view op) const {
  // The flag is for all threads, so it only says when to ask.
  const bool may_be_fx = PyDict_GetItem(fx_globals_.ptr(), fx_flag_.ptr()) != Py_False;
  if (says_yes(is_jit_tracing_) || (may_be_fx && says_yes(module_.attr("is_fx_tracing")))) {
    detail::fail<ValueError>(
        "{}: PyTorch is tracing, and would record nothing of this call; wrap the call in a torch.library.custom_op",
        op);
  }
}

void PyTorch::refuse_gradients(nb::handle tensor, std::string_view op) const {
  const bool backward = checked(PyObject_GetAttr(tensor.ptr(), requires_grad_.ptr())).is(Py_True);
  PyObject* level = PyDict_GetItem(forward_ad_globals_.ptr(), forward_ad_level_.ptr());
  const bool may_be_forward = level == nullptr || PyLong_AsLong(level) >= 0;
  if ((backward && says_yes(is_grad_enabled_)) || (may_be_forward && module_.attr("has_tangent")(tensor).is(Py_True))) {
    detail::fail<ValueError>(
        "{}: an operand requires gradients, which this call would drop; call it under torch.no_grad(), pass "
        "tensor.detach(), or give it a backward pass in a torch.autograd.Function",
        op);
  }
}

nb::object PyTorch::storage_around(nb::handle tensor, detail::Extent extent, std::string_view op) const {
  nb::object storage = call_method(tensor, untyped_storage_);
  const std::size_t bytes = PyLong_AsSize_t(call_method(storage, nbytes_).ptr());
  const std::uintptr_t begin = PyLong_AsSize_t(call_method(storage, data_ptr_).ptr());
  if (begin == 0 || extent.begin < begin || extent.end > begin + bytes) {
    detail::fail<ValueError>(
        "{}: a tensor reaches past its storage, which has {} bytes; was that freed or shrunk with resize_()?", op,
        begin == 0 ? 0 : bytes);
  }
  return storage;
}

void PyTorch::bump_version(nb::handle tensor) const { bump_versions_(nb::make_tuple(tensor)); }

nb::object PyTorch::empty(const Dims& shape, DType dtype, Device device) const {
  const nb::object& type = dtypes_.at(dtype);
  if (type.is_none()) return type;
  nb::object& place = devices_[device.index()];
  if (!place.is_valid()) place = module_.attr("device")(device.str().c_str());
  const nb::object sizes = tuple_of(shape);
  const std::array arguments{sizes.ptr(), type.ptr(), place.ptr()};
  return checked(PyObject_Vectorcall(empty_.ptr(), arguments.data(), 1, empty_keywords_.ptr()));
}

nb::object PyTorch::allocate(std::size_t bytes, Device gpu, std::uintptr_t stream) const {
  if (nb::cast<int>(current_gpu_()) == gpu.index()) return allocate_(bytes, stream);
  return module_.attr("allocate")(bytes, gpu.index(), stream);
}

void PyTorch::free(nb::handle address) const { free_(address); }

}  // namespace kiln::python
