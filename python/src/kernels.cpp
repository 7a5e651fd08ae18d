// kiln.Kernel, and the functions that define one.
#include <nanobind/stl/string.h>

#include "codegen/graph/definition.h"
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
  for (const nb::handle value : values) arguments.push_back(operand_from(value, {self.name, "an argument"}));
  perform(detail::build_kernel_call(self.kernel, std::move(arguments)), target);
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
  nb::class_<KernelObject>(module, "Kernel", "A kernel of your own. Call it with its arguments in signature order.")
      .def(
          "__call__",
          [](const KernelObject& self, const ContextObject& context, const nb::args& values) {
            call_kernel(self, values, {.context = &context});
          },
          nb::sig("def __call__(self, context: Context, /, *arguments: kiln._types.Operand | None) -> None"))
      .def(
          "__call__",
          [](const KernelObject& self, const nb::args& values, nb::handle stream) {
            call_kernel(self, values, {.stream = stream});
          },
          "arguments"_a, "stream"_a = nb::none(),
          nb::sig("def __call__(self, *arguments: kiln._types.Operand | None, "
                  "stream: kiln._types.StreamLike | None = None) -> None"))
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
