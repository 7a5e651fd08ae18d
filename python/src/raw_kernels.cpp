// kiln.RawKernel.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "core/text.h"
#include "python/src/bindings.h"
#include "python/src/live_call.h"
#include "python/src/origin.h"
#include "runtime/context_state.h"
#include "runtime/raw_call.h"

namespace kiln::python {
namespace {

using namespace nb::literals;
using Folders = std::vector<std::filesystem::path>;

RawKernel define_raw(const std::string& name, const std::string& source, const Folders& include_dirs, bool fast_math) {
  return raw(name, source, {include_dirs, fast_math});
}

// NumPy and ctypes describe a number by a letter of the struct module, after an optional byte order.
RawArgument::Kind kind_of_buffer(nb::handle value) {
  const nb::object view = nb::steal(PyMemoryView_FromObject(value.ptr()));
  if (!view.is_valid()) throw nb::python_error();
  const Py_buffer& buffer = *PyMemoryView_GET_BUFFER(view.ptr());
  const std::string_view format = buffer.format;
  if (buffer.ndim != 0 || format.size() > 2 || format.starts_with('Z')) return RawArgument::Kind::other;
  if (format.find_first_of("fd") != std::string_view::npos) return RawArgument::Kind::floating;
  return format.find_first_of("bBhHiIlLqQ") != std::string_view::npos ? RawArgument::Kind::integer
                                                                      : RawArgument::Kind::other;
}

// Nothing for an array. Python's numbers have 8 bytes, and those of NumPy and ctypes their own size.
std::optional<RawArgument> value_from(nb::handle value, Slot slot) {
  if (value.is_none()) return RawArgument(nullptr);
  if (Library::known(value.type()) != nullptr || nb::isinstance<Expr>(value)) return std::nullopt;
  if (const auto number = number_from(value, slot))
    return std::visit([](auto held) { return RawArgument(held); }, *number);
  const bool is_array = nb::hasattr(value.type(), "__dlpack__") && nb::hasattr(value.type(), "__len__");
  if (is_array) return std::nullopt;
  if (PyObject_CheckBuffer(value.ptr()) == 0) refuse_type(slot, value, "an array, a number or an object with bytes");
  const auto bytes = nb::steal<nb::bytes>(PyBytes_FromObject(value.ptr()));
  if (!bytes.is_valid()) throw nb::python_error();
  return RawArgument(bytes.data(), bytes.size(), kind_of_buffer(value));
}

void call_raw(const RawKernel& kernel, const RawLaunch& launch, const nb::args& values, Target target) {
  static constexpr detail::Op all{.name = "raw", .family = detail::Family::assign};
  const detail::NodePtr root = build_kernel_call(detail::Access::definition(kernel), {}, {});
  const detail::Call call(*root, Bounds::check);
  if (target.is_dry()) return kernel.call(target.context->context, launch, {});
  std::vector<std::optional<RawArgument>> plain;
  detail::Arguments arrays;
  for (const nb::handle value : values) {
    const Slot slot{call.name(), "an argument"};
    arrays.push_back(plain.emplace_back(value_from(value, slot)) ? nullptr : detail::leaf(tensor_from(value, slot)));
  }
  const LiveCall live(gathering(all, std::move(arrays)), target, call.name());
  std::vector<RawArgument> arguments;
  for (std::size_t i = 0; i < plain.size(); ++i)
    arguments.push_back(plain[i] ? *plain[i] : RawArgument(live.root()->argument(i).tensor()));

  const Placement placement(live.call().tensors(), target);
  std::shared_ptr<const detail::RawInterface> taken;
  placement.run([&] { taken = detail::Access::state(placement.context()).run_raw(call, {launch, arguments}); });
  for (std::size_t i = 0; i < plain.size(); ++i) {
    if (!plain[i] && taken->parameters[i].may_write) origin_of(live.root()->argument(i)).announce_write();
  }
}

RawLaunch launch_from(nb::handle grid, nb::handle block, std::size_t shared_bytes) {
  return {dims_from(grid, {"raw", "grid"}), dims_from(block, {"raw", "block"}), shared_bytes};
}

}  // namespace

void bind_raw_kernels(nb::module_& module) {
  nb::class_<RawKernel>(module, "RawKernel", "A __global__ function of your own.")
      .def("__init__",
           [](RawKernel* self, const std::string& name, const std::string& source, const Folders& include_dirs,
              bool fast_math) { new (self) RawKernel(define_raw(name, source, include_dirs, fast_math)); })
      .def(
          "__call__",
          [](const RawKernel& self, const ContextObject& context, const DimsLike& grid, const DimsLike& block,
             const nb::args& values, std::size_t shared_bytes) {
            call_raw(self, launch_from(grid, block, shared_bytes), values, {.context = &context});
          },
          "context"_a, "grid"_a, "block"_a, "arguments"_a, "shared_bytes"_a = 0,
          nb::sig("def __call__(self, context: Context, grid: kiln._types.Dims, block: kiln._types.Dims, /, "
                  "*arguments: object, "
                  "shared_bytes: int = 0) -> None"))
      .def(
          "__call__",
          [](const RawKernel& self, const DimsLike& grid, const DimsLike& block, const nb::args& values,
             std::size_t shared_bytes, nb::handle stream) {
            call_raw(self, launch_from(grid, block, shared_bytes), values, {nullptr, stream});
          },
          "grid"_a, "block"_a, "arguments"_a, "shared_bytes"_a = 0, "stream"_a = nb::none(),
          nb::sig("def __call__(self, grid: kiln._types.Dims, block: kiln._types.Dims, /, *arguments: object, "
                  "shared_bytes: int = 0, "
                  "stream: kiln._types.StreamLike | None = None) -> None"),
          "An array is passed as its address. Python's numbers have 8 bytes, so give an int as np.int32(n).")
      .def(
          "__reduce__",
          [](const RawKernel& self) {
            const detail::KernelText& text = detail::Access::definition(self)->text();
            return nb::make_tuple(nb::type<RawKernel>(), nb::make_tuple(text.name, text.body, text.options.include_dirs,
                                                                        text.options.fast_math));
          },
          nb::sig("def __reduce__(self) -> tuple[typing.Any, ...]"));
  module.def("raw", &define_raw, "name"_a, "source"_a, nb::kw_only(), "include_dirs"_a = nb::tuple(),
             "fast_math"_a = false,
             "Defines a kernel from CUDA source. The name is as C++ writes it, as in \"scale<float>\".");
}

}  // namespace kiln::python
