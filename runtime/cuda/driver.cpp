#include "runtime/cuda/driver.h"

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>

#include "core/text.h"
#include "kiln/error.h"

namespace kiln::detail {
namespace {

constexpr const char* library_name = "libcuda.so.1";
constexpr int oldest_version = 12040;

std::atomic<bool> driver_is_in_use = false;
std::atomic<bool> forked_after_use = false;
[[maybe_unused]] const int fork_is_watched =
    ::pthread_atfork(nullptr, nullptr, [] { forked_after_use = driver_is_in_use.load(); });

std::string_view advice_for(CUresult result, std::string_view call) {
  switch (result) {
    case CUDA_ERROR_DEINITIALIZED: return "; the process is exiting";
    case CUDA_ERROR_NOT_INITIALIZED:
      return call == "cuInit" ? "; was this process forked after its parent used the GPU?" : "";
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_LAUNCH_FAILED:
      return "; a kernel has crashed, which leaves CUDA unusable in this process. KILN_DEBUG=1 names the call";
    default: return "";
  }
}

std::string version_text(int version) { return text("{}.{}", version / 1000, version % 1000 / 10); }

int installed_version(void* library) {
  const auto get_version = reinterpret_cast<PFN_cuDriverGetVersion_v2020>(::dlsym(library, "cuDriverGetVersion"));
  int version = 0;
  return get_version != nullptr && get_version(&version) == CUDA_SUCCESS ? version : 0;
}

void find_functions(void* library, Driver& driver) {
  const auto get_address = reinterpret_cast<PFN_cuGetProcAddress_v12000>(::dlsym(library, "cuGetProcAddress_v2"));
  if (get_address == nullptr)
    fail<DeviceError>("the NVIDIA driver is too old: kiln needs one for CUDA {} or later",
                      version_text(oldest_version));
  const auto find = [&](const char* name, int version) {
    void* address = nullptr;
    CUdriverProcAddressQueryResult found{};
    if (get_address(name, &address, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, &found) != CUDA_SUCCESS ||
        address == nullptr) {
      fail<DeviceError>("the NVIDIA driver has no {}: kiln needs one for CUDA {} or later", name,
                        version_text(oldest_version));
    }
    return address;
  };
#define KILN_FIND(name, version) driver.name = reinterpret_cast<PFN_##name##_v##version>(find(#name, version));
  KILN_DRIVER_FUNCTIONS(KILN_FIND)
#undef KILN_FIND
}

DriverOrReason open_driver() {
  void* library = ::dlopen(library_name, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    const std::string cause = ::dlerror();
    if (!cause.starts_with(text("{}: cannot open", library_name)))
      fail<DeviceError>("the NVIDIA driver is installed but can't be loaded: {}", cause);
    return {nullptr,
            text("there is no NVIDIA driver ({} was not found); install it, or use the cpu device", library_name)};
  }
  // The toolkit's stub, which is only for linking, says so whatever it is asked.
  const auto init = reinterpret_cast<PFN_cuInit_v2000>(::dlsym(library, "cuInit"));
  if (init != nullptr && installed_version(library) == 0 && init(0) == CUDA_ERROR_STUB_LIBRARY) {
    return {nullptr, text("there is no NVIDIA driver ({} is the toolkit's stub); install it, or use the cpu device",
                          library_name)};
  }
  Driver driver;
  find_functions(library, driver);
  const CUresult initialised = driver.cuInit(0);
  if (initialised != CUDA_ERROR_NO_DEVICE) {
    driver.require(initialised, "cuInit");
    KILN_CUDA(driver, cuDriverGetVersion, &driver.version);
    KILN_CUDA(driver, cuDeviceGetCount, &driver.device_count);
  }
  if (driver.device_count == 0) return {nullptr, "the NVIDIA driver finds no GPU (is CUDA_VISIBLE_DEVICES hiding it?)"};
  if (driver.version < oldest_version) {
    fail<DeviceError>("the NVIDIA driver is for CUDA {}: kiln needs one for CUDA {} or later",
                      version_text(driver.version), version_text(oldest_version));
  }
  driver_is_in_use = true;
  return {new Driver(driver), ""};
}

}  // namespace

std::string Driver::describe(CUresult result) const {
  const char* name = nullptr;
  const char* meaning = nullptr;
  if (cuGetErrorName(result, &name) != CUDA_SUCCESS || cuGetErrorString(result, &meaning) != CUDA_SUCCESS)
    return text("error {}", static_cast<int>(result));
  return text("{} ({})", name, meaning);
}

void Driver::refuse(CUresult result, const char* call) const {
  fail<DeviceError>("{} failed: {}{}", call, describe(result), advice_for(result, call));
}

bool was_forked() noexcept { return forked_after_use.load(std::memory_order_relaxed); }

void refuse_if_forked() {
  if (was_forked())
    throw DeviceError(
        "this process was forked after its parent used the GPU, so CUDA can't be used in it; fork first, or spawn");
}

const DriverOrReason& find_driver() {
  refuse_if_forked();
  static const auto& found = *new DriverOrReason(open_driver());
  return found;
}

const Driver& driver() {
  const DriverOrReason& found = find_driver();
  if (found.driver == nullptr) throw DeviceError("cuda: " + found.reason);
  return *found.driver;
}

int driver_major_version() {
  void* library = ::dlopen(library_name, RTLD_NOW | RTLD_LOCAL);
  return library != nullptr ? installed_version(library) / 1000 : 0;
}

}  // namespace kiln::detail
