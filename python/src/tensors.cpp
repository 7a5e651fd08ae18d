// kiln.DType, kiln.Expr and kiln.Tensor.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>

#include <array>

#include "core/dtypes.h"
#include "core/text.h"
#include "kiln/error.h"
#include "python/src/bindings.h"
#include "python/src/live_call.h"
#include "python/src/origin.h"
#include "runtime/printing.h"

namespace kiln::python {
namespace {

using namespace nb::literals;

void bind_dtypes(nb::module_& module) {
  nb::enum_<DType> dtypes(module, "DType", "The type of a tensor's elements.");
  for (const detail::DTypeFacts& row : detail::dtype_table)
    dtypes.value(row.dtype == DType::boolean ? "boolean" : std::string(row.name).c_str(), row.dtype);
}

void bind_binary_operator(nb::class_<Expr>& type, const std::string& name, const detail::Op& op, bool reflected) {
  const auto apply = [&op, reflected](const Expr& self, nb::handle other) {
    detail::NodePtr left = detail::Access::node(self);
    detail::NodePtr right = try_operand(other, {op.name, op.parameters[reflected ? 0 : 1]});
    if (!right) return nb::borrow(Py_NotImplemented);
    if (reflected) std::swap(left, right);
    return nb::cast(detail::Access::expr(detail::build(op, detail::arguments_of(std::move(left), std::move(right)))));
  };
  type.def(name.c_str(), apply, nb::is_operator(),
           nb::sig(detail::text("def {}(self, other: kiln._types.Operand, /) -> Expr", name).c_str()));
}

void bind_operators(nb::class_<Expr>& type) {
  using Names = std::pair<const char*, const char*>;
  for (const auto& [name, op] : {Names{"add", "add"}, Names{"sub", "sub"}, Names{"mul", "mul"}, Names{"truediv", "div"},
                                 Names{"floordiv", "floor_divide"}, Names{"mod", "remainder"}, Names{"pow", "pow"},
                                 Names{"and", "bitwise_and"}, Names{"or", "bitwise_or"}, Names{"xor", "bitwise_xor"},
                                 Names{"lshift", "bitwise_left_shift"}, Names{"rshift", "bitwise_right_shift"}}) {
    bind_binary_operator(type, detail::text("__{}__", name), detail::find_op(op), false);
    bind_binary_operator(type, detail::text("__r{}__", name), detail::find_op(op), true);
  }
  for (const char* name : {"eq", "ne", "lt", "le", "gt", "ge"})
    bind_binary_operator(type, detail::text("__{}__", name), detail::find_op(name), false);
  for (const auto& [name, op] :
       {Names{"__neg__", "neg"}, Names{"__abs__", "abs"}, Names{"__invert__", "bitwise_not"}}) {
    type.def(name, [&op = detail::find_op(op)](const Expr& self) {
      return detail::Access::expr(detail::build(op, detail::arguments_of(detail::Access::node(self))));
    });
  }
}

// Shows the garbage collector the arrays that nothing but this node keeps, as in x.view = kiln.from_dlpack(x).
int visit_arrays(const detail::NodePtr& node, visitproc visit, void* arg) {
  if (node.use_count() != 1) return 0;
  if (node->is(detail::Family::tensor) && detail::Access::is_only_handle(node->tensor()) &&
      detail::Access::data(node->tensor()).allocation.use_count() == 1)
    Py_VISIT(origin_of(*node).kept.ptr());
  for (const detail::NodePtr& argument : node->arguments) {
    if (const int result = visit_arrays(argument, visit, arg)) return result;
  }
  return 0;
}

int traverse_expr(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  return nb::inst_ready(self) ? visit_arrays(detail::Access::node(*nb::inst_ptr<Expr>(self)), visit, arg) : 0;
}

const std::array<PyType_Slot, 2> collected{{{Py_tp_traverse, reinterpret_cast<void*>(traverse_expr)}, {0, nullptr}}};

// Self is the Python class, and Viewed the C++ class whose views it has.
template <class Self, class Viewed>
void bind_views(auto& type, Viewed (*viewed)(const Self&)) {
  const auto with_integers = [&]<class... Ints>(Viewed (Viewed::*view)(Ints...) const) {
    return [=](const Self& self, Ints... integers) -> Self { return (viewed(self).*view)(integers...); };
  };
  type.def("transpose", with_integers(&Viewed::transpose), "dim0"_a, "dim1"_a)
      .def("slice", with_integers(&Viewed::slice), "dim"_a, "start"_a, "stop"_a, "step"_a = 1)
      .def("select", with_integers(&Viewed::select), "dim"_a, "index"_a)
      .def("flip", with_integers(&Viewed::flip), "dim"_a)
      .def("unsqueeze", with_integers(&Viewed::unsqueeze), "dim"_a);
  const auto bind_with_dims = [&](const char* name, const char* argument, Viewed (Viewed::*view)(const Dims&) const) {
    type.def(
        name,
        [=](const Self& self, const DimsLike& dims) -> Self {
          return (viewed(self).*view)(dims_from(dims, {name, argument}));
        },
        nb::arg(argument));
  };
  bind_with_dims("permute", "dims", &Viewed::permute);
  bind_with_dims("expand", "shape", &Viewed::expand);
  bind_with_dims("reshape", "shape", &Viewed::reshape);
}

void bind_expr(nb::module_& module) {
  nb::class_<Expr> type(module, "Expr", "A lazy result. It holds its operands, and reads them when it is evaluated.",
                        nb::type_slots(collected.data()));
  type.def_prop_ro("dtype", [](const Expr& self) { return self.dtype(); })
      .def_prop_ro("shape", [](const Expr& self) { return tuple_of(self.shape()); })
      .def("__bool__", [](const Expr&) -> bool { throw TypeError("an Expr has no value until it is evaluated"); })
      // Without this, np.asarray would give an array of one Python object.
      .def(
          "__array__",
          [](const Expr&, const nb::args&, const nb::kwargs&) -> nb::object {
            throw TypeError("for a NumPy array, use np.from_dlpack(kiln.eval(x)) on cpu, or a context's download()");
          },
          nb::sig("def __array__(self, *args: object, **kwargs: object) -> typing.NoReturn"))
      .def("__repr__", [](const Expr& self) { return detail::text("kiln.Expr({}, {})", self.dtype(), self.shape()); });
  bind_operators(type);
  bind_views<Expr, Expr>(type, [](const Expr& self) { return self; });
  // NumPy and CuPy then leave `array * expr` to the reflected operator.
  type.attr("__array_ufunc__") = nb::none();
}

TensorObject wrap(std::uintptr_t address, const DTypeLike& dtype, const DimsLike& shape, const DimsLike& strides,
                  const DeviceLike& device) {
  return adopted(
      Tensor::wrap(reinterpret_cast<void*>(address), dtype_from(dtype, {"wrap", "dtype"}),
                   dims_from(shape, {"wrap", "shape"}), dims_from(strides, {"wrap", "strides"}), device_from(device)),
      {});
}

std::uintptr_t address_of(const TensorObject& self) {
  const detail::TensorData& tensor = detail::Access::data(self.tensor());
  const Origin& origin = origin_of(tensor);
  if (!origin.is_pytorchs()) return tensor.address;
  return tensor.address + (origin.library->snapshot(origin.kept).address - origin.snapshot.address);
}

std::string text_of(const TensorObject& self) {
  constexpr std::string_view name = "kiln.Tensor";
  if (detail::is_phantom(detail::Access::data(self.tensor()).address)) return detail::tensor_text(name, self.tensor());
  const LiveCall live(detail::leaf(self.tensor()), {}, "repr", LiveCall::Purpose::look);
  const Placement placement(live.call().tensors(), {});
  std::string text;
  placement.run([&] { text = detail::tensor_text(name, live.root()->tensor(), placement.context()); });
  return text;
}

void bind_tensor_views(nb::class_<TensorObject, Expr>& type) {
  using Int = std::int64_t;
  bind_views<TensorObject, Tensor>(type, [](const TensorObject& self) { return self.tensor(); });
  type.def(
      "as_strided",
      [](const TensorObject& self, const DimsLike& shape, const DimsLike& strides, Int offset) -> TensorObject {
        return self.tensor().as_strided(dims_from(shape, {"as_strided", "shape"}),
                                        dims_from(strides, {"as_strided", "strides"}), offset);
      },
      "shape"_a, "strides"_a, "offset"_a = 0);
  type.def(
      "view",
      [](const TensorObject& self, const DTypeLike& dtype) -> TensorObject {
        return self.tensor().view(dtype_from(dtype, {"view", "dtype"}));
      },
      "dtype"_a);
}

void bind_dlpack(nb::class_<TensorObject, Expr>& type) {
  type.def(
      "__dlpack__",
      [](const TensorObject& self, nb::handle stream, nb::handle max_version, nb::handle device, nb::handle copy) {
        return export_tensor(self.tensor(), stream, max_version, device, copy);
      },
      nb::kw_only(), "stream"_a = nb::none(), "max_version"_a = nb::none(), "dl_device"_a = nb::none(),
      "copy"_a = nb::none(),
      nb::sig("def __dlpack__(self, *, stream: typing.Any = None, max_version: tuple[int, int] | None = None, "
              "dl_device: tuple[int, int] | None = None, copy: bool | None = None) -> typing.Any"));
  type.def("__dlpack_device__", [](const TensorObject& self) {
    const detail::dlpack::Place place = detail::dlpack::place_of(self.tensor().device());
    return std::pair(static_cast<int>(place.code), place.index);
  });
}

}  // namespace

void bind_tensors(nb::module_& module) {
  bind_dtypes(module);
  bind_expr(module);
  nb::class_<TensorObject, Expr> type(module, "Tensor",
                                      "A pointer, dtype, shape, strides and device. Views copy nothing.",
                                      nb::type_slots(collected.data()));
  type.def_static("wrap", &wrap, "address"_a, "dtype"_a, "shape"_a, "strides"_a, "device"_a,
                  "Describes your memory, which must stay valid while work on it is queued.")
      .def_prop_ro("address", &address_of)
      .def_prop_ro("device", [](const TensorObject& self) { return self.tensor().device().str(); })
      .def_prop_ro("rank", [](const TensorObject& self) { return self.tensor().rank(); })
      .def_prop_ro("numel", [](const TensorObject& self) { return self.tensor().numel(); })
      .def_prop_ro(
          "strides", [](const TensorObject& self) { return tuple_of(self.tensor().strides()); }, "In elements.")
      .def("__repr__", &text_of);
  bind_tensor_views(type);
  bind_dlpack(type);
  module.def(
      "from_dlpack",
      [](const ArrayLike& array) -> TensorObject {
        return tensor_from(array, {"from_dlpack", "array"});
      },
      "array"_a, "Another library's array as a Tensor, without a copy. Ops do this on their own.");
}

}  // namespace kiln::python
