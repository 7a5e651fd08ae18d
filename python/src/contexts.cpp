// kiln.Context, and the functions that stand in for its members when a call has none.
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "core/dtypes.h"
#include "python/src/bindings.h"
#include "python/src/graphs.h"
#include "python/src/live_call.h"
#include "python/src/origin.h"
#include "python/src/shared_contexts.h"

namespace kiln::python {
namespace {

using namespace nb::literals;

// Through the host, converting as cast() does. Neither side needs a kernel.
Tensor transfer(const Context& from, const Tensor& tensor, const Context& to, DType dtype) {
  const auto through = [&]<class T>(T /*element*/) {
    return to.upload(from.download<T>(tensor), tensor.shape(), dtype);
  };
  switch (detail::compute_type(tensor.dtype())) {
    case DType::boolean:
    case DType::u8: return through(std::uint8_t{});
    case DType::i8:
    case DType::i16:
    case DType::u16:
    case DType::i32: return through(std::int32_t{});
    case DType::u32:
    case DType::i64: return through(std::int64_t{});
    case DType::u64: return through(std::uint64_t{});
    case DType::f32: return through(float{});
    case DType::f64: return through(double{});
    default: return through(std::complex<double>{});
  }
}

TensorObject upload(const ContextObject& self, const ArrayLike& array, const DTypeLike& dtype) {
  const LiveCall live(detail::leaf(tensor_from(array, {"upload", "array"})), {}, "upload");
  const Tensor& host = live.root()->tensor();
  const DType wanted = dtype.is_none() ? host.dtype() : dtype_from(dtype, {"upload", "dtype"});
  std::optional<Tensor> result;
  {
    const nb::gil_scoped_release release;
    result = transfer(Context("cpu"), host, self.context, wanted);
  }
  return adopted(*result, self.stream);
}

nb::object download(const ContextObject& self, const ArrayLike& array, const DTypeLike& dtype) {
  const LiveCall live(detail::leaf(tensor_from(array, {"download", "tensor"})), {}, "download");
  const Tensor& tensor = live.root()->tensor();
  // NumPy has f16, but no bf16 or fp8.
  const DType nearest = tensor.dtype() == DType::f16 ? DType::f16 : detail::compute_type(tensor.dtype());
  const DType wanted = dtype.is_none() ? nearest : dtype_from(dtype, {"download", "dtype"});
  std::optional<Tensor> host;
  Placement(live.call().tensors(), {.context = &self}).run([&] {
    host = transfer(self.context, tensor, Context("cpu"), wanted);
  });
  return nb::module_::import_("numpy").attr("from_dlpack")(TensorObject(adopted(*host, {})));
}

void construct(ContextObject* self, const DeviceLike& device, const StreamLike& stream, const BoundsLike& bounds,
               bool deterministic) {
  const Stream given{stream.is_none() ? nullptr : stream_from(stream), stream};
  const ContextOptions options{given.handle, detail::parse_bounds(word_from(bounds, {"Context", "bounds"})), nullptr,
                               deterministic};
  new (self) ContextObject{given, Context(device.is_none() ? Context().device() : device_from(device), options)};
  if (self->context.device().type() == DeviceType::cuda) note_named_stream(self->context.device(), given);
}

void assign(const ContextObject& self, const ArrayLike& out, const OperandLike& value) {
  perform(assignment(operand_from(out, {"assign", "out"}), operand_from(value, {"assign", "value"})),
          {.context = &self});
}

TensorObject full(const ContextObject& self, const DimsLike& shape, const OperandLike& value, const DTypeLike& dtype) {
  const Tensor result = adopted(
      self.context.empty(dims_from(shape, {"full", "shape"}), dtype_from(dtype, {"full", "dtype"})), self.stream);
  perform(assignment(detail::leaf(result), given_operand(value, {"full", "value"})), {.context = &self});
  return result;
}

}  // namespace

void bind_contexts(nb::module_& module) {
  using ReleasesGil = nb::call_guard<nb::gil_scoped_release>;
  nb::class_<ContextObject>(module, "Context", "A device, a stream and an error record.")
      .def("__init__", &construct, "device"_a = nb::none(), nb::kw_only(), "stream"_a = nb::none(),
           "bounds"_a = "check", "deterministic"_a = false)
      .def_prop_ro("device", [](const ContextObject& self) { return self.context.device().str(); })
      .def_prop_ro("stream",
                   [](const ContextObject& self) { return reinterpret_cast<std::uintptr_t>(self.stream.handle); })
      .def_prop_ro("bounds", [](const ContextObject& self) { return detail::bounds_name(self.context.bounds()); })
      .def_prop_ro("deterministic", [](const ContextObject& self) { return self.context.deterministic(); })
      .def(
          "empty",
          [](const ContextObject& self, const DimsLike& shape, const DTypeLike& dtype) -> TensorObject {
            return adopted(
                self.context.empty(dims_from(shape, {"empty", "shape"}), dtype_from(dtype, {"empty", "dtype"})),
                self.stream);
          },
          "shape"_a, "dtype"_a, "Allocates a row-major tensor and leaves it unset.")
      .def("full", &full, "shape"_a, "value"_a, "dtype"_a, "The same, filled with a value.")
      .def(
          "zeros",
          [](const ContextObject& self, const DimsLike& shape, const DTypeLike& dtype) {
            return full(self, shape, nb::borrow<OperandLike>(Py_False), dtype);
          },
          "shape"_a, "dtype"_a)
      .def(
          "capture",
          [](const ContextObject& self, const nb::typed<nb::callable, nb::object()>& calls) {
            return GraphObject{self, self.context.capture([&] { calls(); })};
          },
          "calls"_a, "Records the calls that a function makes on this context, and runs none of them.")
      .def("upload", &upload, "array"_a, "dtype"_a = nb::none(), "Copies an array on the host to a new tensor.")
      .def("download", &download, "tensor"_a, "dtype"_a = nb::none(),
           nb::sig("def download(self, tensor: kiln._types.Array, dtype: kiln._types.DTypeLike | None = None) -> "
                   "typing.Any"),
           "Waits for the stream, and copies a tensor to a new NumPy array. Raises IndexError as synchronize() does.")
      .def("assign", &assign, "out"_a, "value"_a, "Writes a value into an array, which keeps its shape and strides.")
      .def(
          "assign",
          [](const ContextObject& self, const AssignmentsLike& pairs) {
            perform_assignments(pairs, {.context = &self});
          },
          "pairs"_a, "Writes each value into its array, in one call.")
      .def(
          "eval",
          [](const ContextObject& self, const nb::list& values) { return evaluate(values, {.context = &self}); },
          "value"_a, nb::sig("def eval(self, value: kiln._types.Operands) -> list[Tensor]"),
          "Writes each value into a new row-major tensor, in one call.")
      .def(
          "eval",
          [](const ContextObject& self, const OperandLike& value) { return evaluate(value, {.context = &self}); },
          "value"_a, nb::sig("def eval(self, value: kiln._types.Operand) -> Tensor"),
          "Writes a value into a new row-major tensor.")
      .def(
          "synchronize", [](const ContextObject& self) { self.context.synchronize(); }, ReleasesGil(),
          "Waits for the stream, then does what check() does.")
      .def(
          "check", [](const ContextObject& self) { self.context.check(); },
          "Raises the IndexError of the earliest call that has failed, once. Doesn't wait.");

  module.def(
      "eval",
      [](const OperandLike& value, const StreamLike& stream, bool deterministic) {
        return evaluate(value, {nullptr, stream, deterministic});
      },
      "value"_a, nb::kw_only(), "stream"_a = nb::none(), "deterministic"_a = false,
      nb::sig("def eval(value: kiln._types.Operand | kiln._types.Operands, *, stream: kiln._types.StreamLike | None = "
              "None, deterministic: bool = False) -> typing.Any"),
      "Writes a value into a new row-major array: of PyTorch or CuPy if it reads one of theirs, or else a Tensor. A "
      "list of values gives a list, in one call.");
  module.def(
      "synchronize", [] { check_shared_contexts(true); },
      "Waits for every device that a call without a context has used, then does what check() does.");
  module.def(
      "check", [] { check_shared_contexts(false); },
      "Raises the IndexError of a call that was given no context, once. Doesn't wait.");
}

}  // namespace kiln::python
