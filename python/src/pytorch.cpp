#include "python/src/pytorch.h"

#include <array>
#include <string>

#include "core/dtypes.h"
#include "core/shapes.h"
#include "core/text.h"
#include "kiln/error.h"

namespace kiln::python {
namespace {

nb::str interned(const char* name) { return nb::steal<nb::str>(PyUnicode_InternFromString(name)); }

nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

template <class Function>
Function function_at(nb::handle address) {
  return reinterpret_cast<Function>(nb::cast<std::uintptr_t>(address));
}

Dims in_pairs(Dims shape) {
  shape[shape.size() - 1] /= 2;
  return shape;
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
      is_deterministic_(module_.attr("is_deterministic")),
      fx_globals_(module_.attr("fx_globals")),
      forward_ad_globals_(module_.attr("forward_ad_globals")),
      empty_(module_.attr("empty")),
      empty_keywords_(nb::make_tuple(interned("dtype"), interned("device"))),
      current_gpu_(module_.attr("current_gpu")),
      allocate_(module_.attr("allocate_on_current_gpu")),
      free_(module_.attr("free")),
      fx_flag_(interned("_is_fx_tracing_flag")),
      forward_ad_level_(interned("_current_level")),
      native_offset_(nb::cast<std::size_t>(module_.attr("native_offset"))),
      storage_bytes_(function_at<Question>(module_.attr("storage_bytes"))),
      storage_offset_(function_at<Question>(module_.attr("storage_offset"))),
      native_is_neg_(function_at<decltype(native_is_neg_)>(module_.attr("native_is_neg"))),
      native_requires_grad_(function_at<decltype(native_requires_grad_)>(module_.attr("native_requires_grad"))),
      native_is_inference_(function_at<decltype(native_is_inference_)>(module_.attr("native_is_inference"))),
      native_bump_version_(function_at<decltype(native_bump_version_)>(module_.attr("native_bump_version"))),
      native_tracing_state_(function_at<decltype(native_tracing_state_)>(module_.attr("native_tracing_state"))),
      native_empty_(function_at<decltype(native_empty_)>(module_.attr("native_empty"))),
      native_delete_(function_at<decltype(native_delete_)>(module_.attr("native_delete"))),
      native_wrap_(function_at<decltype(native_wrap_)>(module_.attr("native_wrap"))) {
  for (const detail::DTypeFacts& row : detail::dtype_table) {
    const nb::str name(row.name.data(), row.name.size());
    dtypes_[row.dtype] = module_.attr("dtype_named")(name);
    dtype_codes_[row.dtype] = detail::is_nibble(row.dtype) ? -1 : nb::cast<int>(module_.attr("dtype_code")(name));
  }
}

const void* const* PyTorch::native(nb::handle tensor) const {
  return reinterpret_cast<const void* const*>(reinterpret_cast<const char*>(tensor.ptr()) + native_offset_);
}

// The memory of x.conj() is that of x, and DLPack has no way to say so.
void PyTorch::refuse_lazy_signs(nb::handle tensor, DType dtype, Slot slot) const {
  const detail::Kind kind = detail::kind_of(dtype);
  if (kind < detail::Kind::floating) return;
  const bool conjugate = kind == detail::Kind::complex && tensor.attr("is_conj")().is(Py_True);
  if (conjugate || (native_is_neg_ != nullptr ? native_is_neg_(native(tensor)) : tensor.attr("is_neg")().is(Py_True))) {
    detail::fail<ValueError>("{}: {} is a view whose signs are not those in memory; call its {}() first", slot.op,
                             slot.argument, conjugate ? "resolve_conj" : "resolve_neg");
  }
}

void PyTorch::refuse_tracers(std::string_view op) const {
  // The flag is for all threads, so it only says when to ask.
  const bool may_be_fx = PyDict_GetItem(fx_globals_.ptr(), fx_flag_.ptr()) != Py_False;
  const bool is_jit =
      native_tracing_state_ != nullptr ? *native_tracing_state_() != nullptr : says_yes(module_.attr("is_jit_tracing"));
  if (is_jit || (may_be_fx && says_yes(module_.attr("is_fx_tracing")))) {
    detail::fail<ValueError>(
        "{}: PyTorch is tracing, and would record nothing of this call; write a kernel of your own on tensors, or wrap "
        "the call in a torch.library.custom_op",
        op);
  }
}

void PyTorch::refuse_gradients(nb::handle tensor, std::string_view op) const {
  const bool backward = native_requires_grad_ != nullptr ? native_requires_grad_(*native(tensor))
                                                         : tensor.attr("requires_grad").is(Py_True);
  PyObject* level = PyDict_GetItem(forward_ad_globals_.ptr(), forward_ad_level_.ptr());
  const bool may_be_forward = level == nullptr || PyLong_AsLong(level) >= 0;
  if (may_be_forward && module_.attr("has_tangent")(tensor).is(Py_True)) {
    detail::fail<ValueError>(
        "{}: an operand has forward-mode gradients, which this call would drop; pass "
        "tensor.detach(), or give the call a jvp in a torch.autograd.Function",
        op);
  }
  if (backward && says_yes(is_grad_enabled_)) {
    detail::fail<ValueError>(
        "{}: an operand requires gradients, which this call would drop; call it under torch.no_grad(), pass "
        "tensor.detach(), or give it a backward pass, by Kernel.with_backward() or in a torch.autograd.Function",
        op);
  }
}

void PyTorch::refuse_outside_storage(nb::handle tensor, const Snapshot& now, detail::Extent extent,
                                     std::string_view op) const {
  std::int64_t bytes = 0;
  std::int64_t offset = 0;
  const bool is_known = storage_bytes_(native(tensor), &bytes) == 0 && storage_offset_(native(tensor), &offset) == 0;
  const std::uintptr_t begin = now.address - static_cast<std::uintptr_t>(offset * now.element_bytes);
  if (!is_known || now.address == 0 || begin == 0 || extent.end > begin + static_cast<std::uintptr_t>(bytes)) {
    detail::fail<ValueError>(
        "{}: a tensor reaches past the memory of its storage; was that freed or shrunk by resize_()?", op);
  }
}

bool PyTorch::is_deterministic() const { return says_yes(is_deterministic_); }

void PyTorch::bump_version(nb::handle tensor) const {
  if (native_is_inference_ == nullptr || native_bump_version_ == nullptr) {
    module_.attr("bump_version")(tensor);
  } else if (!native_is_inference_(native(tensor))) {
    native_bump_version_(native(tensor));
  }
}

nb::object PyTorch::native_empty(const Dims& shape, DType dtype, Device device) const {
  const int code = dtype_codes_.at(dtype);
  const Dims strides = detail::row_major_strides(shape);
  const bool is_gpu = device.type() == DeviceType::cuda;
  void* made = nullptr;
  if (code < 0 || native_wrap_ == nullptr ||
      native_empty_(std::ssize(shape), shape.begin(), strides.begin(), code, is_gpu ? 1 : 0,
                    is_gpu ? device.index() : 0, &made) != 0)
    return {};
  PyObject* tensor = native_wrap_(made);
  native_delete_(made);
  return checked(tensor);
}

nb::object PyTorch::empty(const Dims& shape, DType dtype, Device device) const {
  const nb::object& type = dtypes_.at(dtype);
  if (type.is_none()) return type;
  if (nb::object tensor = native_empty(shape, dtype, device); tensor.is_valid()) return tensor;
  nb::object& place = devices_[device.index()];
  if (!place.is_valid()) place = module_.attr("device")(device.str().c_str());
  if (detail::is_nibble(dtype) && (shape.empty() || shape[shape.size() - 1] % 2 != 0)) return nb::none();
  const nb::object sizes = tuple_of(detail::is_nibble(dtype) ? in_pairs(shape) : shape);
  const std::array arguments{sizes.ptr(), type.ptr(), place.ptr()};
  return checked(PyObject_Vectorcall(empty_.ptr(), arguments.data(), 1, empty_keywords_.ptr()));
}

nb::object PyTorch::allocate(std::size_t bytes, Device gpu, std::uintptr_t stream) const {
  if (nb::cast<int>(current_gpu_()) == gpu.index()) return allocate_(bytes, stream);
  return module_.attr("allocate")(bytes, gpu.index(), stream);
}

void PyTorch::free(nb::handle address) const { free_(address); }

}  // namespace kiln::python
