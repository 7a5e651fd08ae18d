// What kiln/inspect.h declares.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "core/text.h"
#include "kiln/inspect.h"
#include "python/src/bindings.h"

namespace kiln::python {
namespace {

using namespace nb::literals;
using Calls = nb::typed<nb::callable, nb::object(ContextObject)>;

// Runs explain() or precompile() without the GIL, but for the time in `calls`.
template <auto Inspect>
auto with_dry_context(const std::string& architecture, const Calls& calls, bool deterministic) {
  provide_nvrtc();
  const nb::gil_scoped_release release;
  return Inspect(
      architecture,
      [&](const Context& dry) {
        const nb::gil_scoped_acquire acquire;
        calls(ContextObject{{}, dry});
      },
      deterministic);
}

std::string stats_text(const CacheStats& stats) {
  return detail::text("kiln.CacheStats(memory_hits={}, disk_hits={}, compiles={}, loads={}, fallbacks={})",
                      stats.memory_hits, stats.disk_hits, stats.compiles, stats.loads, stats.fallbacks);
}

}  // namespace

void bind_inspection(nb::module_& module) {
  nb::class_<KernelInfo>(module, "KernelInfo", "One launch of a call.")
      .def_ro("name", &KernelInfo::name)
      .def_ro("source", &KernelInfo::source, "One self-contained CUDA file.")
      .def_ro("schedule", &KernelInfo::schedule, "Which schedule was chosen, and why.");
  nb::class_<CacheStats>(module, "CacheStats", "Where the kernels of one device came from, since the process started.")
      .def_ro("memory_hits", &CacheStats::memory_hits)
      .def_ro("disk_hits", &CacheStats::disk_hits)
      .def_ro("compiles", &CacheStats::compiles)
      .def_ro("loads", &CacheStats::loads)
      .def_ro("fallbacks", &CacheStats::fallbacks)
      .def("__repr__", &stats_text);

  module.def("explain", &with_dry_context<&explain>, "architecture"_a, "calls"_a, nb::kw_only(),
             "deterministic"_a = false,
             "The kernels that a function would launch on the dry context that it is given. No GPU is needed.");
  module.def("precompile", &with_dry_context<&precompile>, "architecture"_a, "calls"_a, nb::kw_only(),
             "deterministic"_a = false, "Compiles those kernels into the disk cache.");
  module.def(
      "cache_stats", [](const DeviceLike& device) { return cache_stats(device_from(device)); }, "device"_a);
}

}  // namespace kiln::python
