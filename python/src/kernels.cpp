// kiln.Kernel, and the functions that define one.
#include <nanobind/stl/string.h>

#include "codegen/graph/definition.h"
#include "codegen/graph/list_call.h"
#include "kiln/kernel.h"
#include "python/src/bindings.h"

namespace kiln::python {
namespace {

using namespace nb::literals;

struct KernelObject {
  Kernel kernel;
  std::string name;
};

void call_kernel(const KernelObject& self, const nb::args& values, Target target) {
  detail::Arguments arguments;
  for (const nb::handle value : values) {
    if (is_list(value)) refuse_type({self.name, "an argument"}, value, "one operand; to run over lists, call each()");
    arguments.push_back(operand_from(value, {self.name, "an argument"}));
  }
  perform(detail::build_kernel_call(self.kernel, std::move(arguments)), target);
}

void call_each(const KernelObject& self, const nb::args& values, Target target) {
  std::vector<detail::ListOrOne> arguments;
  for (const nb::handle value : values) {
    detail::ListOrOne& argument = arguments.emplace_back(detail::ListOrOne{.is_list = is_list(value)});
    if (!argument.is_list) {
      if (!argument.nodes.emplace_back(try_operand(value, {self.name, "an argument"})) && !value.is_none())
        refuse_type({self.name, "an argument"}, value, "an array, a number, an Expr, or a list or tuple of those");
      continue;
    }
    for (const nb::handle item : value) argument.nodes.push_back(operand_from(item, {self.name, "an item of a list"}));
  }
  perform(detail::build_list_call(self.kernel, arguments), target);
}

// With a context first, and without. `type` is that of each other argument.
template <auto Call>
void bind_caller(nb::class_<KernelObject>& kernel, const char* name, std::string_view type, const char* doc) {
  const auto signature = [&](std::string_view context, std::string_view stream) {
    return detail::text("def {}(self, {}*arguments: {}, {}deterministic: bool = False) -> None", name, context, type,
                        stream);
  };
  kernel.def(
      name,
      [](const KernelObject& self, const ContextObject& context, const nb::args& values, bool deterministic) {
        Call(self, values, {.context = &context, .deterministic = deterministic});
      },
      "context"_a, "arguments"_a, "deterministic"_a = false, nb::sig(signature("context: Context, /, ", "").c_str()));
  kernel.def(
      name,
      [](const KernelObject& self, const nb::args& values, nb::handle stream, bool deterministic) {
        Call(self, values, {nullptr, stream, deterministic});
      },
      "arguments"_a, "stream"_a = nb::none(), "deterministic"_a = false,
      nb::sig(signature("", "stream: kiln._types.StreamLike | None = None, ").c_str()), doc);
}

template <auto Define>
void bind_definer(nb::module_& module, const char* function, const char* doc) {
  module.def(
      function,
      [](const std::string& name, const std::string& signature, const std::string& body, const std::string& preamble,
         bool fast_math) {
        return KernelObject{Define(name, signature, body, {preamble, fast_math}), name};
      },
      "name"_a, "signature"_a, "body"_a, nb::kw_only(), "preamble"_a = "", "fast_math"_a = false, doc);
}

}  // namespace

void bind_kernels(nb::module_& module) {
  nb::class_<KernelObject> kernel(module, "Kernel", "A kernel of your own.");
  bind_caller<&call_kernel>(kernel, "__call__", "kiln._types.Operand | None",
                            "Takes the arguments in signature order.");
  bind_caller<&call_each>(kernel, "each", "kiln._types.ListOrOne",
                          "Runs the kernel once for each position in its lists.");
  kernel
      .def(
          "over",
          [](const KernelObject& self, const DimsLike& shape) {
            return KernelObject{self.kernel.over(dims_from(shape, {"over", "shape"})), self.name};
          },
          "shape"_a, "This kernel, run over a shape: for when no operand gives the call its shape.")
      .def(
          "along",
          [](const KernelObject& self, const DimsLike& dims) {
            return KernelObject{self.kernel.along(dims_from(dims, {"along", "dims"})), self.name};
          },
          "dims"_a, "This rowwise kernel, with rows that run along these dimensions instead of the last.");
  bind_definer<&rowwise>(module, "rowwise", "Defines a kernel whose body may also reduce over its element's row.");
  bind_definer<&elementwise>(module, "elementwise", "Defines a kernel whose body runs once for each element.");
}

}  // namespace kiln::python
