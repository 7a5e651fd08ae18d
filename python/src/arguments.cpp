#include "python/src/arguments.h"

#include "core/dtypes.h"
#include "core/text.h"
#include "kiln/error.h"

namespace kiln::python {
namespace {

detail::Number whole_number(nb::handle value, Slot slot) {
  int overflow = 0;
  const std::int64_t narrow = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
  if (overflow == 0) return narrow;
  const std::uint64_t wide = PyLong_AsUnsignedLongLong(value.ptr());
  if (PyErr_Occurred() == nullptr) return wide;
  PyErr_Clear();
  detail::fail<ValueError>("{}: {} is an integer that does not fit 64 bits", slot.op, slot.argument);
}

}  // namespace

void refuse_type(Slot slot, nb::handle given, std::string_view wanted) {
  detail::fail<TypeError>("{}: {} is of type {}, but must be {}", slot.op, slot.argument, nb::inst_name(given).c_str(),
                          wanted);
}

std::optional<detail::Number> number_from(nb::handle value, Slot slot) {
  PyObject* object = value.ptr();
  if (PyBool_Check(object)) return object == Py_True;
  if (PyLong_Check(object)) return whole_number(value, slot);
  if (PyFloat_Check(object)) return PyFloat_AsDouble(object);
  if (PyComplex_Check(object)) return std::complex(PyComplex_RealAsDouble(object), PyComplex_ImagAsDouble(object));
  return std::nullopt;
}

std::int64_t integer_from(nb::handle value, Slot slot) {
  if (PyIndex_Check(value.ptr()) == 0 || PyBool_Check(value.ptr())) refuse_type(slot, value, "an integer");
  const nb::object exact = nb::steal(PyNumber_Index(value.ptr()));
  if (!exact.is_valid()) throw nb::python_error();
  const detail::Number number = whole_number(exact, slot);
  if (!std::holds_alternative<std::int64_t>(number))
    detail::fail<ValueError>("{}: {} is 2^63 or more", slot.op, slot.argument);
  return std::get<std::int64_t>(number);
}

bool flag_from(nb::handle value, Slot slot) {
  if (!nb::isinstance<nb::bool_>(value)) refuse_type(slot, value, "a bool");
  return value.is(Py_True);
}

std::string word_from(nb::handle value, Slot slot) {
  if (!nb::isinstance<nb::str>(value)) refuse_type(slot, value, "a string");
  Py_ssize_t size = 0;
  const char* letters = PyUnicode_AsUTF8AndSize(value.ptr(), &size);
  if (letters == nullptr) throw nb::python_error();
  return {letters, static_cast<std::size_t>(size)};
}

Dims dims_from(nb::handle value, Slot slot) {
  if (PySequence_Check(value.ptr()) == 0) return {integer_from(value, slot)};
  Dims dims;
  for (const nb::handle item : value) dims.push_back(integer_from(item, slot));
  return dims;
}

DType dtype_from(nb::handle value, Slot slot) {
  if (DType dtype{}; nb::try_cast(value, dtype, false)) return dtype;
  // Their names would be read as C++'s, which are narrower.
  if (value.is(nb::handle(&PyFloat_Type)) || value.is(nb::handle(&PyLong_Type)))
    detail::fail<TypeError>("{}: {} must say how many bits it has, as \"f64\" or \"i64\" do", slot.op, slot.argument);
  // torch.float16, numpy.dtype("float16") and numpy.float16.
  const std::string name = word_from(value.is_type() ? nb::object(value.attr("__name__")) : nb::str(value), slot);
  return detail::parse_dtype(name.substr(name.rfind('.') + 1));
}

Device device_from(nb::handle value) { return word_from(nb::str(value), {}); }

void* stream_from(nb::handle value) {
  static const nb::handle ptr = PyUnicode_InternFromString("ptr");
  const Slot slot{"kiln", "stream"};
  nb::object handle = nb::borrow(value);
  // CuPy's name, PyTorch's, and the protocol that newer libraries share.
  if (PyIndex_Check(value.ptr()) == 0) handle = nb::getattr(value, ptr, nb::none());
  if (handle.is_none()) handle = nb::getattr(value, "cuda_stream", nb::none());
  if (handle.is_none() && nb::hasattr(value, "__cuda_stream__")) handle = value.attr("__cuda_stream__")()[1];
  if (handle.is_none()) refuse_type(slot, value, "a stream or its handle");
  const std::int64_t address = integer_from(handle, slot);
  if (address < 0) detail::fail<ValueError>("{} is not the handle of a stream", address);
  // 1 is CU_STREAM_LEGACY, another name of the default stream.
  return address == 1 ? nullptr : reinterpret_cast<void*>(address);
}

IntTuple tuple_of(const Dims& dims) {
  nb::list items;
  for (const std::int64_t item : dims) items.append(item);
  return nb::borrow<IntTuple>(nb::tuple(items));
}

}  // namespace kiln::python
