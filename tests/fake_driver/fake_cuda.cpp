#include "tests/fake_driver/fake_cuda.h"

#include <cudaTypedefs.h>
#include <elf.h>

#include <climits>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <set>
#include <string_view>
#include <type_traits>
#include <utility>

// cuda.h leaves these for the driver to define.
// NOLINTBEGIN(readability-identifier-naming)
struct CUctx_st {
  int device;
  int architecture;
};
struct CUmod_st {
  int device;
};
struct CUfunc_st {
  std::string name;
  int device;
};
// NOLINTEND(readability-identifier-naming)

namespace fake_cuda {
namespace {

struct Failure {
  int calls_left;
  CUresult error;
};

struct Driver {
  std::mutex mutex;
  int version = CUDA_VERSION;
  bool initialized = false;
  std::deque<CUctx_st> devices;  // Each as its primary context.
  std::deque<CUmod_st> modules;
  std::deque<CUfunc_st> functions;
  std::deque<char> opaque_handles;
  std::set<void*> allocations;
  std::map<std::string, Failure, std::less<>> failures;
  std::vector<Load> loads;
  std::vector<Launch> launches;
};

// Never destroyed, since a real driver also answers calls from static destructors.
Driver& driver() {
  static auto* const instance = new Driver;
  return *instance;
}

// Not a vector, which would be destroyed before those calls.
constexpr int max_depth = 32;
thread_local CUcontext stack[max_depth];
thread_local int depth = 0;
thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

CUcontext current() { return depth == 0 ? nullptr : stack[depth - 1]; }
bool exists(CUdevice device) { return device >= 0 && std::cmp_less(device, driver().devices.size()); }

template <class T>
CUresult give(T* out, std::type_identity_t<T> value) {
  if (out == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *out = value;
  return CUDA_SUCCESS;
}

template <class... Arguments>
CUresult succeed(Arguments... /*unused*/) {
  return CUDA_SUCCESS;
}

template <class Handle, class Options>
CUresult create_handle(Handle* handle, Options /*unused*/) {
  return give(handle, reinterpret_cast<Handle>(&driver().opaque_handles.emplace_back()));
}

CUresult init(unsigned /*flags*/) {
  driver().initialized = !driver().devices.empty();
  return driver().initialized ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult get_version(int* version) { return give(version, driver().version); }

CUresult describe_error(CUresult error, const char** text) {
  switch (error) {
    case CUDA_SUCCESS: return give(text, "CUDA_SUCCESS");
    case CUDA_ERROR_INVALID_VALUE: return give(text, "CUDA_ERROR_INVALID_VALUE");
    case CUDA_ERROR_OUT_OF_MEMORY: return give(text, "CUDA_ERROR_OUT_OF_MEMORY");
    case CUDA_ERROR_NOT_INITIALIZED: return give(text, "CUDA_ERROR_NOT_INITIALIZED");
    case CUDA_ERROR_NO_DEVICE: return give(text, "CUDA_ERROR_NO_DEVICE");
    case CUDA_ERROR_INVALID_DEVICE: return give(text, "CUDA_ERROR_INVALID_DEVICE");
    case CUDA_ERROR_INVALID_IMAGE: return give(text, "CUDA_ERROR_INVALID_IMAGE");
    case CUDA_ERROR_INVALID_CONTEXT: return give(text, "CUDA_ERROR_INVALID_CONTEXT");
    case CUDA_ERROR_INVALID_HANDLE: return give(text, "CUDA_ERROR_INVALID_HANDLE");
    case CUDA_ERROR_NO_BINARY_FOR_GPU: return give(text, "CUDA_ERROR_NO_BINARY_FOR_GPU");
    case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH: return give(text, "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH");
    default: return give(text, "CUDA_ERROR_UNKNOWN");
  }
}

CUresult count_devices(int* count) { return give(count, static_cast<int>(driver().devices.size())); }
CUresult get_device(CUdevice* out, int index) { return exists(index) ? give(out, index) : CUDA_ERROR_INVALID_DEVICE; }

CUresult get_name(char* name, int size, CUdevice device) {
  if (!exists(device)) return CUDA_ERROR_INVALID_DEVICE;
  std::snprintf(name, static_cast<std::size_t>(size), "Fake GPU %d", device);
  return CUDA_SUCCESS;
}

CUresult get_attribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  if (!exists(device)) return CUDA_ERROR_INVALID_DEVICE;
  const int architecture = driver().devices[device].architecture;
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return give(value, architecture / 10);
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return give(value, architecture % 10);
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return give(value, 4);
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR: return give(value, 2048);
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE: return give(value, 4 << 20);
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED: return give(value, 1);
    default: return give(value, 0);
  }
}

CUresult retain_context(CUcontext* context, CUdevice device) {
  return exists(device) ? give(context, &driver().devices[device]) : CUDA_ERROR_INVALID_DEVICE;
}

CUresult get_context(CUcontext* context) { return give(context, current()); }
CUresult get_context_device(CUdevice* device) { return give(device, current()->device); }

CUresult push_context(CUcontext context) {
  if (context == nullptr || depth == max_depth) return CUDA_ERROR_INVALID_VALUE;
  stack[depth++] = context;
  return CUDA_SUCCESS;
}

CUresult pop_context(CUcontext* context) {
  if (context != nullptr) *context = current();
  --depth;
  return CUDA_SUCCESS;
}

CUresult load_module(CUmodule* handle, const void* image) {
  if (std::strncmp(static_cast<const char*>(image), ELFMAG, SELFMAG) != 0) return CUDA_ERROR_INVALID_IMAGE;
  Elf64_Ehdr header;
  std::memcpy(&header, image, sizeof header);
  if (header.e_machine != EM_CUDA) return CUDA_ERROR_INVALID_IMAGE;

  // Version 8 of the cubin ABI moved the architecture up a byte.
  const auto built = static_cast<int>((header.e_flags >> (header.e_ident[EI_ABIVERSION] >= 8 ? 8 : 0)) & 0xff);
  const auto [device, architecture] = *current();
  if (built / 10 != architecture / 10 || built > architecture) return CUDA_ERROR_NO_BINARY_FOR_GPU;
  driver().loads.push_back({device, built});
  return give(handle, &driver().modules.emplace_back(CUmod_st{device}));
}

CUresult get_function(CUfunction* function, CUmodule handle, const char* name) {
  if (handle == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  return give(function, &driver().functions.emplace_back(CUfunc_st{name, handle->device}));
}

CUresult launch(const CUlaunchConfig* config, CUfunction function, void** /*arguments*/, void** /*extra*/) {
  if (function == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  const auto within = [](std::uint64_t count, std::uint64_t most) { return count >= 1 && count <= most; };
  if (!within(config->gridDimX, INT_MAX) || !within(config->gridDimY, 65535) || !within(config->gridDimZ, 65535) ||
      !within(std::uint64_t{config->blockDimX} * config->blockDimY * config->blockDimZ, 1024)) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  driver().launches.push_back({function->name, current()->device, function->device});
  return current()->device == function->device ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult is_capturing(CUstream /*stream*/, CUstreamCaptureStatus* status) {
  return give(status, CU_STREAM_CAPTURE_STATUS_NONE);
}

CUresult exchange_capture_mode(CUstreamCaptureMode* mode) { return give(mode, std::exchange(capture_mode, *mode)); }

CUresult allocate_host(void** data, std::size_t bytes, unsigned /*flags*/) {
  if (::posix_memalign(data, 256, bytes) != 0) return CUDA_ERROR_OUT_OF_MEMORY;
  driver().allocations.insert(*data);
  return CUDA_SUCCESS;
}

CUresult map_host(CUdeviceptr* out, void* data, unsigned /*flags*/) {
  return give(out, reinterpret_cast<CUdeviceptr>(data));
}

CUresult allocate(CUdeviceptr* out, std::size_t bytes) {
  void* data = nullptr;
  const CUresult result = allocate_host(&data, bytes, 0);
  return result == CUDA_SUCCESS ? map_host(out, data, 0) : result;
}

CUresult allocate_from_pool(CUdeviceptr* out, std::size_t bytes, CUmemoryPool pool, CUstream /*stream*/) {
  return pool == nullptr ? CUDA_ERROR_INVALID_VALUE : allocate(out, bytes);
}

CUresult free_memory(CUdeviceptr address, CUstream /*stream*/) {
  void* data = reinterpret_cast<void*>(address);
  if (driver().allocations.erase(data) == 0) return CUDA_ERROR_INVALID_VALUE;
  std::free(data);
  return CUDA_SUCCESS;
}

CUresult copy_in(CUdeviceptr to, const void* from, std::size_t bytes, CUstream /*stream*/) {
  if (bytes != 0) std::memcpy(reinterpret_cast<void*>(to), from, bytes);
  return CUDA_SUCCESS;
}

CUresult copy_out(void* to, CUdeviceptr from, std::size_t bytes, CUstream /*stream*/) {
  if (bytes != 0) std::memcpy(to, reinterpret_cast<const void*>(from), bytes);
  return CUDA_SUCCESS;
}

CUresult fill(CUdeviceptr to, unsigned char value, std::size_t bytes, CUstream /*stream*/) {
  if (bytes != 0) std::memset(reinterpret_cast<void*>(to), value, bytes);
  return CUDA_SUCCESS;
}

enum class Needs : std::uint8_t { nothing, init, context };

struct Symbol {
  std::string_view name;
  int since;  // The version that gave the function this signature.
  Needs needs;
  void* address;
};

CUresult admit(const Symbol& symbol) {
  const auto failure = driver().failures.find(symbol.name);
  if (failure != driver().failures.end() && --failure->second.calls_left == 0) return failure->second.error;
  if (symbol.needs != Needs::nothing && !driver().initialized) return CUDA_ERROR_NOT_INITIALIZED;
  if (symbol.needs == Needs::context && current() == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  return CUDA_SUCCESS;
}

// Wraps a function in what every call shares. Each lambda has its own type, so each row gets its own statics.
template <class Row, class... Arguments>
Symbol expose(Row /*unused*/, std::string_view name, int since, Needs needs, CUresult (*function)(Arguments...)) {
  static const auto body = function;
  static const Symbol symbol{name, since, needs, reinterpret_cast<void*>(+[](Arguments... arguments) {
                               const std::lock_guard lock(driver().mutex);
                               const CUresult result = admit(symbol);
                               return result == CUDA_SUCCESS ? body(arguments...) : result;
                             })};
  return symbol;
}

// The cast checks the function against NVIDIA's own typedef.
#define KILN_FAKE(name, since, needs, function) \
  expose([] {}, #name, since, Needs::needs, static_cast<PFN_##name##_v##since>(function))

const Symbol* find_symbol(std::string_view name) {
  static const Symbol symbols[] = {
      KILN_FAKE(cuInit, 2000, nothing, init),
      KILN_FAKE(cuDriverGetVersion, 2020, nothing, get_version),
      KILN_FAKE(cuGetErrorName, 6000, nothing, describe_error),
      KILN_FAKE(cuGetErrorString, 6000, nothing, describe_error),
      KILN_FAKE(cuDeviceGetCount, 2000, init, count_devices),
      KILN_FAKE(cuDeviceGet, 2000, init, get_device),
      KILN_FAKE(cuDeviceGetName, 2000, init, get_name),
      KILN_FAKE(cuDeviceGetAttribute, 2000, init, get_attribute),
      KILN_FAKE(cuDevicePrimaryCtxRetain, 7000, init, retain_context),
      KILN_FAKE(cuCtxGetCurrent, 4000, init, get_context),
      KILN_FAKE(cuCtxGetDevice, 2000, context, get_context_device),
      KILN_FAKE(cuCtxPushCurrent, 4000, init, push_context),
      KILN_FAKE(cuCtxPopCurrent, 4000, context, pop_context),
      KILN_FAKE(cuModuleLoadData, 2000, context, load_module),
      KILN_FAKE(cuModuleGetFunction, 2000, init, get_function),
      KILN_FAKE(cuModuleUnload, 2000, context, succeed),
      KILN_FAKE(cuLaunchKernelEx, 11060, context, launch),
      KILN_FAKE(cuStreamCreate, 2000, context, create_handle),
      KILN_FAKE(cuStreamSynchronize, 2000, context, succeed),
      KILN_FAKE(cuStreamIsCapturing, 10000, context, is_capturing),
      KILN_FAKE(cuStreamWaitEvent, 3020, context, succeed),
      KILN_FAKE(cuThreadExchangeStreamCaptureMode, 10010, init, exchange_capture_mode),
      KILN_FAKE(cuEventCreate, 2000, context, create_handle),
      KILN_FAKE(cuEventRecord, 2000, context, succeed),
      KILN_FAKE(cuEventSynchronize, 2000, init, succeed),
      KILN_FAKE(cuEventDestroy, 4000, init, succeed),
      KILN_FAKE(cuMemPoolCreate, 11020, init, create_handle),
      KILN_FAKE(cuMemPoolSetAttribute, 11020, init, succeed),
      KILN_FAKE(cuMemPoolTrimTo, 11020, init, succeed),
      KILN_FAKE(cuMemAllocFromPoolAsync, 11020, context, allocate_from_pool),
      KILN_FAKE(cuMemFreeAsync, 11020, context, free_memory),
      KILN_FAKE(cuMemAlloc, 3020, context, allocate),
      KILN_FAKE(cuMemHostAlloc, 2020, context, allocate_host),
      KILN_FAKE(cuMemHostGetDevicePointer, 3020, context, map_host),
      KILN_FAKE(cuMemcpyHtoDAsync, 3020, context, copy_in),
      KILN_FAKE(cuMemcpyDtoHAsync, 3020, context, copy_out),
      KILN_FAKE(cuMemsetD8Async, 3020, context, fill),
  };
  for (const Symbol& symbol : symbols) {
    if (symbol.name == name) return &symbol;
  }
  return nullptr;
}

}  // namespace

void set_devices(const std::vector<int>& architectures) {
  const std::lock_guard lock(driver().mutex);
  auto& devices = driver().devices;
  devices.clear();
  for (const int architecture : architectures) devices.push_back({static_cast<int>(devices.size()), architecture});
}

void set_driver_version(int version) {
  const std::lock_guard lock(driver().mutex);
  driver().version = version;
}

void make_current(int device) {
  const std::lock_guard lock(driver().mutex);
  depth = 0;
  if (device != no_device) push_context(&driver().devices.at(device));
}

std::vector<int> context_stack() {
  std::vector<int> devices(depth);
  for (int i = 0; i < depth; ++i) devices[i] = stack[i]->device;
  return devices;
}

void fail_call(const std::string& function, int nth, CUresult error) {
  const std::lock_guard lock(driver().mutex);
  driver().failures[function] = {nth, error};
}

std::vector<Load> loads() {
  const std::lock_guard lock(driver().mutex);
  return driver().loads;
}

std::vector<Launch> launches() {
  const std::lock_guard lock(driver().mutex);
  return driver().launches;
}

}  // namespace fake_cuda

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" __attribute__((visibility("default"))) CUresult cuGetProcAddress_v2(const char* name, void** address,
                                                                               int version, cuuint64_t /*flags*/,
                                                                               CUdriverProcAddressQueryResult* status) {
  const std::lock_guard lock(fake_cuda::driver().mutex);
  *address = nullptr;
  if (version > fake_cuda::driver().version) return CUDA_ERROR_INVALID_VALUE;

  // At other versions a real driver gives functions with other signatures.
  const fake_cuda::Symbol* symbol = fake_cuda::find_symbol(name);
  const bool found =
      symbol != nullptr && version >= symbol->since && (symbol->name != "cuCtxGetDevice" || version < 13000);
  if (found) *address = symbol->address;
  if (status != nullptr) *status = found ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  return CUDA_SUCCESS;
}
