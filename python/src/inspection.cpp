// What kiln/inspect.h declares.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "core/text.h"
#include "kiln/inspect.h"
#include "python/src/bindings.h"

namespace kiln::python {
namespace {

using namespace nb::literals;
using Calls = nb::typed<nb::callable, nb::object(ContextObject)>;

using SizedCalls = nb::typed<nb::callable, nb::object(ContextObject, std::int64_t)>;

// For use without the GIL.
auto with_gil(const nb::callable& calls) {
  return [&calls](const Context& dry, auto... size) {
    const nb::gil_scoped_acquire acquire;
    calls(ContextObject{{}, dry}, size...);
  };
}

template <class Work>
auto without_gil(const Work& work) {
  provide_nvrtc();
  const nb::gil_scoped_release release;
  return work();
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

  module.def(
      "explain",
      [](const std::string& architecture, const Calls& calls, bool deterministic) {
        return without_gil([&] { return explain(architecture, with_gil(calls), deterministic); });
      },
      "architecture"_a, "calls"_a, nb::kw_only(), "deterministic"_a = false,
      "The kernels that a function would launch on the dry context that it is given. No GPU is needed.");
  module.def(
      "precompile",
      [](const std::string& architecture, const Calls& calls, bool deterministic) {
        without_gil([&] { precompile(architecture, with_gil(calls), deterministic); });
      },
      "architecture"_a, "calls"_a, nb::kw_only(), "deterministic"_a = false,
      "Compiles those kernels into the disk cache.");
  module.def(
      "precompile",
      [](const std::string& architecture, std::pair<std::int64_t, std::int64_t> sizes, const SizedCalls& calls,
         bool deterministic) {
        without_gil([&] { precompile(architecture, {sizes.first, sizes.second}, with_gil(calls), deterministic); });
      },
      "architecture"_a, "sizes"_a, "calls"_a, nb::kw_only(), "deterministic"_a = false,
      "The same for each size from the first to the last, which the function is given too.");
  module.def(
      "preload", [](const DeviceLike& device) { without_gil([named = device_from(device)] { preload(named); }); },
      "device"_a, "Loads every kernel that the bundles have for a device.");
  module.def(
      "cache_stats", [](const DeviceLike& device) { return cache_stats(device_from(device)); }, "device"_a);
}

}  // namespace kiln::python
