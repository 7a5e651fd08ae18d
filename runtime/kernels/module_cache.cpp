#include "runtime/kernels/module_cache.h"

#include "codegen/emit/emitter.h"
#include "runtime/kernels/binaries.h"

namespace kiln {
namespace detail {

ModuleCache& ModuleCache::of(Device resolved) {
  static auto& caches = *new cache::OnceMap<const Processor*, std::unique_ptr<ModuleCache>>;
  Processor& processor = backend_for(resolved.type()).processor(resolved);
  return *caches.get(&processor, [&] { return std::make_unique<ModuleCache>(processor); });
}

const LoadedKernel& ModuleCache::get(const KernelSpec& spec, Environment& environment) {
  dump_source(spec, environment);
  const std::string key = spec.key();
  bool was_loaded = true;
  const LoadedKernel& kernel = kernels_.get(key, [&] {
    was_loaded = false;
    return load(spec, key, environment);
  });
  if (was_loaded) count_hits(1);
  return kernel;
}

LoadedKernel ModuleCache::load(const KernelSpec& spec, const std::string& key, Environment& environment) {
  static auto& binaries = *new cache::OnceMap<std::string, Binary>;
  const Architecture architecture = processor_.architecture();
  const std::string entry = entry_name(spec);
  LoadedKernel kernel{nullptr, spec.threads(), spec.cooperates()};
  // Loading a stored binary is the only way to know that the driver takes it.
  const auto accept = [&](const std::string& image) {
    try {
      kernel.handle = processor_.load(image, entry);
      return true;
    } catch (const BinaryRefused&) {
      return false;
    }
  };
  const Binary& binary = binaries.get(architecture.name() + ":" + key, [&] {
    Binary found = find_or_compile(spec, architecture, processor_.flavors(), environment, accept);
    ++(found.was_compiled ? compiles_ : disk_hits_);
    return found;
  });
  if (kernel.handle == nullptr) kernel.handle = processor_.load(binary.image, entry);
  ++loads_;
  return kernel;
}

}  // namespace detail

CacheStats cache_stats(Device device) { return detail::ModuleCache::of(resolve(device)).stats(); }

}  // namespace kiln
