// Tries each thing that kiln needs, and says what is wrong.
#include <unistd.h>

#include <functional>

#include "kiln/settings.h"
#include "runtime/cuda/cuda_backend.h"
#include "runtime/cuda/driver.h"
#include "runtime/cuda/nvrtc_compiler.h"
#include "runtime/kernels/bundle.h"
#include "tools/kernel_cache/commands.h"
#include "tools/kernel_cache/report.h"

namespace kiln::tools {
namespace {

using namespace detail;

// Something that is not there, and that this machine may not need.
class Absent : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

std::string try_compiler(Architecture architecture) {
  if (!settings().compile) throw Absent("compiling is off (KILN_COMPILE=never)");
  const Compiler& compiler = backend_for(architecture.device_type()).compiler();
  return compiler.compile({"doctor", "extern \"C\" __global__ void doctor() {}", architecture});
}

std::string check_driver() {
  const auto& [found, reason] = find_driver();
  if (found == nullptr) throw Absent(reason);
  return text("for CUDA {}.{}", found->version / 1000, found->version % 1000 / 10);
}

std::string check_gpu(int index, const GpuInfo& gpu) {
  Processor& processor = cuda_backend().processor(Device(DeviceType::cuda, index));
  processor.open(nullptr)->close();
  if (settings().compile) processor.load(try_compiler(gpu.architecture), "doctor");
  return text("{}, {}", gpu.name, gpu.architecture.name());
}

std::string check_nvrtc() {
  try_compiler({80});
  return text("{} at {}", nvrtc_compiler().version(), nvrtc_compiler().path());
}

std::string check_host_compiler() {
  try {
    try_compiler({});
  } catch (const CompileError& error) {
    throw Absent(error.what());
  }
  return text("compiles with {}", settings().host_compiler);
}

void require_usable_here(const cache::DiskStore& bundle, Architecture architecture) {
  const bool is_gpu = architecture.device_type() == DeviceType::cuda;
  if (is_gpu && find_driver().driver == nullptr) return;
  const Processor& processor = backend_for(architecture.device_type()).processor(Device(architecture.device_type(), 0));
  if (const auto mismatch = bundle_mismatch(bundle, architecture, processor.flavors()))
    throw std::runtime_error(*mismatch);
}

std::string check_bundle(const std::filesystem::path& bundle) {
  if (const std::optional<std::string> problem = bundle_problem(bundle)) throw std::runtime_error(*problem);
  const auto store = open_store(bundle);
  if (const std::optional<std::string> problem = store_problem(*store)) throw std::runtime_error(*problem);
  std::vector<std::string> names;
  for (const Architecture architecture : read_bundle_info(bundle).architectures) {
    require_usable_here(*store, architecture);
    names.push_back(architecture.name());
  }
  for (const cache::EntryFile& file : store->list()) {
    if (std::string why_not; !store->read(file.name, &why_not))
      fail<std::runtime_error>("{} is not used: {}. kernel-cache verify lists all such files", file.path, why_not);
  }
  return text("{}: for {}", bundle, joined(names));
}

std::string check_cache(const std::filesystem::path& named) {
  if (named.empty() && settings().cache_dir.empty())
    throw Absent("there is none, so each process compiles its own kernels");
  if (is_bundle(named.empty() ? settings().cache_dir : named)) return check_bundle(open_store(named)->directory());
  const auto store = open_store(named);
  if (const std::optional<std::string> distrust = store->distrust()) throw std::runtime_error(*distrust);
  std::filesystem::path nearest = std::filesystem::absolute(store->directory());
  while (!std::filesystem::exists(nearest)) nearest = nearest.parent_path();
  if (!std::filesystem::is_directory(nearest) || ::access(nearest.c_str(), W_OK | X_OK) != 0) {
    fail<std::runtime_error>("{} can't be written, so kernels are not saved; set KILN_CACHE_DIR", store->directory());
  }
  const std::vector<cache::EntryFile> files = store->list();
  std::uint64_t bytes = 0;
  for (const cache::EntryFile& file : files) bytes += file.bytes;
  const std::uintmax_t available = std::filesystem::space(nearest).available;
  if (available == 0) fail<std::runtime_error>("the disk of {} is full", store->directory());
  return text("{}: {}, {} of {}", store->directory(), counted(files.size(), "kernel"), size_text(bytes),
              size_text(settings().cache_max));
}

}  // namespace

int doctor(const StoreOptions& options) {
  Report report = Report::array();
  bool healthy = true;
  const auto examine = [&](const std::string& subject, const std::function<std::string()>& check) {
    std::string status = "ok";
    std::string finding;
    try {
      finding = check();
    } catch (const std::exception& error) {
      status = dynamic_cast<const Absent*>(&error) != nullptr ? "absent" : "wrong";
      finding = error.what();
    }
    healthy &= status != "wrong";
    report.push_back({{"subject", subject}, {"status", status}, {"finding", finding}});
    if (!options.json) std::cout << text("{:<8}{:<10}{}\n", status, subject, finding);
    return status == "ok";
  };

  if (examine("settings",
              [] { return text("kiln {}, compiling is {}", KILN_VERSION, settings().compile ? "on" : "off"); })) {
    const std::vector<GpuInfo> gpus = examine("driver", check_driver) ? list_gpus() : std::vector<GpuInfo>();
    examine("NVRTC", check_nvrtc);
    for (int i = 0; i < std::ssize(gpus); ++i) examine(text("cuda:{}", i), [&] { return check_gpu(i, gpus[i]); });
    examine("cpu", check_host_compiler);
    examine("cache", [&] { return check_cache(options.directory); });
    for (const std::filesystem::path& bundle : settings().bundles)
      examine("bundle", [&] { return check_bundle(bundle); });
  }
  if (options.json) print_json(report);
  return healthy ? 0 : 1;
}

}  // namespace kiln::tools
