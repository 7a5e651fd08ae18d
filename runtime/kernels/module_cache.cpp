#include "runtime/kernels/module_cache.h"

#include <set>
#include <utility>

#include "codegen/emit/emitter.h"
#include "core/parallel.h"
#include "core/text.h"
#include "runtime/kernels/binaries.h"
#include "runtime/raw_call.h"

namespace kiln {
namespace detail {
namespace {

using Binaries = cache::OnceMap<std::string, Binary>;

// The binaries that the process has in memory, for other devices of the same architecture.
std::shared_ptr<Binaries> shared_binaries(bool start_afresh = false) {
  static auto& mutex = *new Mutex;
  static auto& binaries = *new std::shared_ptr<Binaries>;
  const std::lock_guard lock(mutex);
  if (!binaries || start_afresh) binaries = std::make_shared<Binaries>();
  return binaries;
}

}  // namespace

ModuleCache::Lease::Lease(ModuleCache& cache) : cache_(cache) {
  const std::lock_guard lock(cache.mutex_);
  ++cache.leases_;
}

ModuleCache& ModuleCache::of(Device resolved) {
  const NoFork no_fork;
  static auto& caches = *new cache::OnceMap<const Processor*, std::unique_ptr<ModuleCache>>;
  Processor& processor = backend_for(resolved.type()).processor(resolved);
  return *caches.get(&processor, [&] { return std::make_unique<ModuleCache>(processor); });
}

std::unique_ptr<Queue> ModuleCache::open(void* stream) {
  std::unique_ptr<Queue> queue = processor_.open(stream);
  const std::lock_guard lock(mutex_);
  if (const std::uint64_t resets = processor_.resets(); std::exchange(resets_seen_, resets) != resets) forget_kernels();
  return queue;
}

void ModuleCache::unload(Device device) {
  const std::lock_guard lock(mutex_);
  if (const int contexts = leases_) {
    fail<ValueError>("unload_kernels: {} still has {} context{}, whose calls and graphs need the kernels", device,
                     contexts, contexts > 1 ? "s" : "");
  }
  forget_kernels();
  shared_binaries(true);
  processor_.unload_all();
}

std::shared_ptr<ModuleCache::Kernels> ModuleCache::kernels() {
  const std::lock_guard lock(mutex_);
  return kernels_;
}

void ModuleCache::forget_kernels() {
  kernels_ = std::make_shared<Kernels>();
  generation_.fetch_add(1, std::memory_order_release);
}

std::vector<LoadedKernel> ModuleCache::get_all(const std::vector<const KernelSpec*>& specs, Environment& environment) {
  const std::shared_ptr<Kernels> loaded = kernels();
  std::vector<std::string> keys;
  std::vector<std::size_t> missing;
  std::set<std::string> missing_keys;
  for (const KernelSpec* spec : specs) {
    dump_source(*spec, environment);
    const std::string& key = keys.emplace_back(spec->key() + (environment.wants_line_info() ? "g" : "-"));
    if (loaded->find(key) == nullptr && missing_keys.insert(key).second) missing.push_back(keys.size() - 1);
  }
  std::atomic<std::size_t> hits = specs.size();
  run_in_parallel(missing.size(), missing.size() > 1 ? core_count() : 1, [&](std::size_t nth) {
    const std::size_t i = missing[nth];
    loaded->get(keys[i], [&] {
      --hits;
      return load(*specs[i], keys[i], environment);
    });
  });
  count_hits(hits);
  std::vector<LoadedKernel> all(keys.size());
  std::ranges::transform(keys, all.begin(), [&](const std::string& key) { return *loaded->find(key); });
  return all;
}

LoadedKernel ModuleCache::load(const KernelSpec& spec, const std::string& key, Environment& environment) {
  const std::shared_ptr<Binaries> binaries = shared_binaries();
  const Architecture architecture = processor_.architecture();
  LoadedKernel kernel{nullptr, spec.threads(), spec.cooperates()};
  // Loading a stored binary is the only way to know that the driver takes it.
  const auto accept = [&](const std::string& image) {
    const bool names_itself = spec.is_raw() && architecture.device_type() == DeviceType::cuda;
    void* handle = processor_.load(image, names_itself ? image.substr(image.rfind('\0') + 1) : entry_name(spec));
    if (spec.is_raw()) kernel.raw = std::make_shared<const RawInterface>(image, processor_.allow_shared_memory(handle));
    kernel.handle = handle;
  };
  const Binary& binary = binaries->get(architecture.name() + ":" + key, [&] {
    Binary found = find_or_compile(spec, architecture, processor_.flavors(), environment, accept);
    ++(found.was_compiled ? compiles_ : disk_hits_);
    return found;
  });
  if (kernel.handle == nullptr) accept(binary.image);
  ++loads_;
  return kernel;
}

}  // namespace detail

CacheStats cache_stats(Device device) { return detail::ModuleCache::of(resolve(device)).stats(); }

void unload_kernels(Device device) {
  const Device resolved = resolve(device);
  detail::ModuleCache::of(resolved).unload(resolved);
}

}  // namespace kiln
