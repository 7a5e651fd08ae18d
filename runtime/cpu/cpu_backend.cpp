// The cpu device runs each call at once, on the calling thread.
#include "runtime/cpu/cpu_backend.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <list>
#include <system_error>

#include "core/text.h"
#include "runtime/cpu/grid.h"
#include "runtime/cpu/host_compiler.h"
#include "runtime/files.h"

namespace kiln::detail {
namespace {

class CpuRecording final : public Recording {
 public:
  explicit CpuRecording(std::shared_ptr<const void> held) : held_(std::move(held)) {}

  void launch(const KernelLaunch& launch) override {
    std::vector<std::vector<std::max_align_t>> values;
    for (std::size_t i = 0; i < launch.arguments.size(); ++i)
      std::memcpy(values.emplace_back(launch.sizes[i] / sizeof(std::max_align_t) + 1).data(), launch.arguments[i],
                  launch.sizes[i]);
    steps_.emplace_back([kernel = launch.kernel, grid = launch.grid, block = launch.block, values]() mutable {
      std::vector<void*> arguments(values.size());
      std::ranges::transform(values, arguments.begin(), [](auto& value) { return value.data(); });
      run_grid({kernel, grid, block, 0, arguments, {}});
    });
  }
  void clear(void* data, std::size_t bytes) override {
    steps_.emplace_back([data, bytes] { std::memset(data, 0, bytes); });
  }
  void finish() override {}
  void replay() override {
    for (const std::function<void()>& step : steps_) step();
  }

 private:
  std::shared_ptr<const void> held_;
  std::vector<std::function<void()>> steps_;
};

class CpuQueue final : public Queue {
 public:
  void launch(const KernelLaunch& launch) override { run_grid(launch); }
  std::unique_ptr<Recording> record(std::shared_ptr<const void> held) override {
    return std::make_unique<CpuRecording>(std::move(held));
  }
  void clear(void* data, std::size_t bytes) override { std::memset(data, 0, bytes); }
  void synchronize() override {}
  void drain() override {}
  [[nodiscard]] bool is_capturing() const override { return false; }
  [[nodiscard]] std::uint64_t capture_id() const override { return 0; }
  void keep_for_graph(std::shared_ptr<const void> /*held*/) override {}
  [[nodiscard]] bool is_ordered() const noexcept override { return true; }

  // Aligned as on a GPU, so that the same schedules are chosen, and no longer than asked, so that a sanitizer sees
  // overruns.
  void* allocate(std::size_t bytes, bool /*at_once*/) override {
    void* data = nullptr;
    if (::posix_memalign(&data, 256, bytes) != 0) fail<DeviceError>("cpu: out of memory for {} bytes", bytes);
    return data;
  }
  void free(void* data, Reuse /*reuse*/) noexcept override { std::free(data); }
  [[nodiscard]] bool hold_up_retirement() noexcept override { return true; }
  [[nodiscard]] void* idle_stream() const noexcept override { return nullptr; }
  void copy_to_device(void* to, const void* from, std::size_t bytes, bool /*at_once*/) override {
    std::memcpy(to, from, bytes);
  }
  void copy_to_host(void* to, const void* from, std::size_t bytes) override {
    if (bytes > 0) std::memcpy(to, from, bytes);
  }

  // Only the system's pages are known here, not what malloc made of them.
  [[nodiscard]] std::optional<std::string> find_misplacement(Extent extent) const override {
    const auto page = static_cast<std::uintptr_t>(::sysconf(_SC_PAGESIZE));
    const std::uintptr_t start = extent.begin / page * page;
    if (::msync(reinterpret_cast<void*>(start), extent.end - start, MS_ASYNC) == 0) return std::nullopt;
    return "reaches addresses that are not mapped";
  }

  [[nodiscard]] FaultSlot fault_slot() const noexcept override { return {&record_, &record_, &claim_}; }
  void require_alive() const override {}
  void release_fault_slot() noexcept override {}
  void close() noexcept override {}

 private:
  mutable device::FaultRecord record_{};
  mutable std::uint32_t claim_ = 0;
};

class Cpu final : public Processor {
 public:
  [[nodiscard]] Architecture architecture() const override { return {}; }
  [[nodiscard]] std::vector<std::string> flavors() const override { return {host_flavor()}; }
  [[nodiscard]] std::uint64_t resets() const override { return 0; }
  std::unique_ptr<Queue> open(void* /*stream*/) override { return std::make_unique<CpuQueue>(); }

  void* load(const std::string& binary, const std::string& entry) override {
    void* library = nullptr;
    try {
      // dlopen tells libraries apart by their path, so each gets one of its own.
      const TemporaryDirectory directory;
      const std::filesystem::path path = directory.path() / (entry + ".so");
      replace_file(path, binary);
      library = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    } catch (const std::system_error& error) {
      fail<DeviceError>("cpu: a kernel can't be loaded without a temporary directory (set TMPDIR): {}", error.what());
    }
    if (library == nullptr) fail<BinaryRefused>("cpu: a kernel can't be loaded: {}", ::dlerror());
    void* function = ::dlsym(library, entry.c_str());
    void* thread = ::dlsym(library, "kiln_cpu_thread");
    if (function == nullptr || thread == nullptr) {
      ::dlclose(library);
      fail<BinaryRefused>("cpu: the binary has no {}", entry);
    }
    const std::lock_guard lock(mutex_);
    Library& loaded = libraries_.emplace_back();
    loaded.handle = library;
    loaded.module.entry = reinterpret_cast<void (*)(const void*)>(function);
    loaded.module.thread = static_cast<device::CpuThread*>(thread);
    return &loaded.module;
  }

  std::size_t allow_shared_memory(void* /*kernel*/) override { return device::cpu_shared_bytes; }

  void unload_all() override {
    const std::lock_guard lock(mutex_);
    for (const Library& library : libraries_) ::dlclose(library.handle);
    libraries_.clear();
  }

 private:
  struct Library {
    void* handle;
    CpuModule module;
  };

  Mutex mutex_;
  std::list<Library> libraries_;
};

class CpuBackend final : public Backend {
 public:
  Device resolve(int index) override {
    if (index > 0) fail<DeviceError>("there is no cpu:{}; the only one is \"cpu\"", index);
    return Device(DeviceType::cpu);
  }
  std::optional<Device> preferred() override { return Device(DeviceType::cpu); }
  Processor& processor(Device /*resolved*/) override { return cpu_; }
  const Compiler& compiler() override { return host_compiler(); }

 private:
  Cpu cpu_;
};

}  // namespace

Backend& cpu_backend() {
  static auto& backend = *new CpuBackend;
  return backend;
}

}  // namespace kiln::detail
