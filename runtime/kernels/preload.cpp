// A bundle's kernels are those of its manifest, so planning that again names them all.
#include <nlohmann/json.hpp>

#include "codegen/manifest/reader.h"
#include "codegen/plan/kernel_set.h"
#include "core/text.h"
#include "runtime/files.h"
#include "runtime/kernels/bundle.h"
#include "runtime/kernels/module_cache.h"

namespace kiln {
namespace detail {
namespace {

KernelSet bundled_kernels(const std::filesystem::path& bundle, const Target& target) {
  KernelSet kernels;
  try {
    const std::string manifest = read_file(bundle_manifest(bundle));
    for (const ManifestLine& line : split_manifest(manifest)) {
      for (const PlanMode mode : {PlanMode::tuned, PlanMode::reserve})
        kernels.merge(kernels_of_line(parse_line(line.text), target, mode));
    }
  } catch (const std::runtime_error& error) {
    fail<ValueError>("preload: the manifest of the bundle {} can't be read: {}", bundle, error.what());
  }
  return kernels;
}

void preload_bundles(const Context& context) {
  const NoFork no_fork;
  const std::shared_ptr<Environment> environment = Environment::current();
  ModuleCache& modules = ModuleCache::of(context.device());
  const Architecture architecture = modules.processor().architecture();
  KernelSet kernels;
  bool has_bundle = false;
  for (const auto& bundle : environment->bundles()) {
    if (const auto mismatch = bundle_mismatch(*bundle, architecture, modules.processor().flavors())) {
      environment->add_bundle_problem(*mismatch);
      continue;
    }
    has_bundle = true;
    kernels.merge(bundled_kernels(bundle->directory(), target_for(architecture)));
  }
  if (!has_bundle) {
    fail<ValueError>(
        "preload: KILN_BUNDLES names no bundle that {} can use. `kernel-cache precompile --bundle` makes one.{}",
        context.device(), environment->bundle_problems());
  }
  try {
    modules.get_all(specs_of(kernels), *environment);
  } catch (const CacheMiss&) {
    fail<CacheMiss>("preload: compiling is off, and a bundle lacks some of its kernels.{}",
                    environment->bundle_problems());
  }
}

}  // namespace
}  // namespace detail

void preload(Device device) { detail::preload_bundles(Context(device)); }

}  // namespace kiln
