// kiln.Settings, in which a path that is off is None.
#include "kiln/settings.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "core/text.h"
#include "python/src/bindings.h"
#include "runtime/cuda/driver.h"

namespace kiln::python {
namespace {

using namespace nb::literals;
using Path = std::filesystem::path;

// Returns whether there was one to add.
bool add_nvrtc_from_pip(Settings& settings) {
  if (!settings.compile || !settings.nvrtc.empty()) return false;
  const nb::object found = nb::module_::import_("kiln._nvrtc").attr("find_nvrtc")(detail::driver_major_version());
  if (!found.is_none()) settings.nvrtc = nb::cast<Path>(found);
  return !found.is_none();
}

// nanobind would write a bare os.PathLike, which a strict type checker refuses.
std::string setter(std::string_view name, std::string_view type) {
  return detail::text("def {}(self, value: {}, /) -> None", name, type);
}

void bind_path(nb::class_<Settings>& type, const char* name, Path Settings::*field) {
  type.def_prop_rw(
      name, [field](const Settings& self) { return (self.*field).empty() ? std::nullopt : std::optional(self.*field); },
      [field](Settings& self, const std::optional<Path>& path) { self.*field = path.value_or(Path()); },
      nb::arg("value").none(), nb::for_setter(nb::sig(setter(name, "str | os.PathLike[str] | None").c_str())));
}

}  // namespace

// Not on import, which would read the environment before the program could set it.
void provide_nvrtc() {
  static bool provided = false;
  if (provided) return;
  if (Settings current = settings(); add_nvrtc_from_pip(current)) configure(current);
  provided = true;
}

void bind_settings(nb::module_& module) {
  nb::class_<Settings> type(module, "Settings", "A copy of the process's settings. configure() puts one in force.");
  type.def_rw("log_cache", &Settings::log_cache)
      .def_rw("cache_max", &Settings::cache_max)
      .def_rw("bundles", &Settings::bundles,
              nb::for_setter(nb::sig(setter("bundles", "collections.abc.Sequence[str | os.PathLike[str]]").c_str())))
      .def_rw("compile", &Settings::compile)
      .def_rw("host_compiler", &Settings::host_compiler,
              nb::for_setter(nb::sig(setter("host_compiler", "str | os.PathLike[str]").c_str())))
      .def_rw("debug", &Settings::debug)
      .def_prop_rw(
          "device", [](const Settings& self) { return self.device ? std::optional(self.device->str()) : std::nullopt; },
          [](Settings& self, const DeviceLike& device) {
            self.device = device.is_none() ? std::nullopt : std::optional(device_from(device));
          },
          nb::arg("value").none());
  bind_path(type, "dump", &Settings::dump);
  bind_path(type, "cache_dir", &Settings::cache_dir);
  bind_path(type, "record", &Settings::record);
  bind_path(type, "nvrtc", &Settings::nvrtc);

  module.def(
      "settings",
      [] {
        provide_nvrtc();
        return settings();
      },
      "The settings in force. Each starts as its environment variable says.");
  module.def(
      "configure",
      [](Settings wanted) {
        add_nvrtc_from_pip(wanted);
        configure(wanted);
      },
      "settings"_a, "Replaces the settings for later calls.");
}

}  // namespace kiln::python
