// Where a command's kernels run, and where they are kept.
#include <set>

#include "core/text.h"
#include "kiln/settings.h"
#include "runtime/cuda/cuda_backend.h"
#include "runtime/kernels/bundle.h"
#include "tools/kernel_cache/commands.h"

namespace kiln::tools {

std::vector<detail::Architecture> choose_architectures(const std::vector<std::string>& names) {
  std::set<detail::Architecture> chosen;
  for (const std::string& name : names) chosen.insert(parse_argument([&] { return detail::parse_architecture(name); }));
  try {
    for (const detail::GpuInfo& gpu : names.empty() ? detail::list_gpus() : std::vector<detail::GpuInfo>())
      chosen.insert(gpu.architecture);
  } catch (const DeviceError& error) {
    detail::fail<UsageError>("name an architecture, as in --arch sm_90: there is no GPU to take one from ({})",
                             error.what());
  }
  return {chosen.begin(), chosen.end()};
}

std::unique_ptr<cache::DiskStore> open_store(const std::filesystem::path& directory) {
  using Kind = cache::DiskStore::Kind;
  const std::filesystem::path path = directory.empty() ? settings().cache_dir : directory;
  if (path.empty()) throw std::runtime_error("there is no disk cache: give --dir, or set KILN_CACHE_DIR");
  if (detail::is_bundle(path)) return std::make_unique<cache::DiskStore>(path, Kind::bundle);
  return std::make_unique<cache::DiskStore>(path, Kind::cache, settings().cache_max);
}

std::optional<std::string> store_problem(const cache::DiskStore& store) {
  const std::filesystem::path& path = store.directory();
  if (!detail::is_bundle(path)) return store.distrust();
  if (std::optional<std::string> problem = detail::bundle_problem(path)) return problem;
  return detail::bundle_shortfall(store);
}

}  // namespace kiln::tools
