// The fake driver's functions, and the table by which they are found.
#include <cudaTypedefs.h>
#include <elf.h>
#include <pthread.h>
#include <sys/mman.h>

#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <type_traits>
#include <utility>

#include "tests/fake_driver/machine.h"

namespace fake_cuda {
namespace {

CUcontext current() { return this_thread.current(); }
bool exists(CUdevice device) { return device >= 0 && std::cmp_less(device, machine().devices.size()); }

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

template <Kind kind, class Handle, class Options>
CUresult create(Handle* handle, Options /*unused*/) {
  return give(handle, static_cast<Handle>(add_handle({kind, current()->device})));
}

template <class Handle>
CUresult destroy_handle(Handle handle) {
  destroy(handle);
  return CUDA_SUCCESS;
}

CUresult init(unsigned /*flags*/) {
  if (machine().devices.empty()) return CUDA_ERROR_NO_DEVICE;
  machine().status = CUDA_SUCCESS;
  ::pthread_atfork(nullptr, nullptr, [] { machine().status = CUDA_ERROR_NOT_INITIALIZED; });
  std::atexit(shut_down);
  return CUDA_SUCCESS;
}

CUresult get_version(int* version) { return give(version, machine().version); }

CUresult describe_error(CUresult error, const char** text) {
#define KILN_NAMED(name) \
  case name: return give(text, #name)
  switch (error) {
    KILN_NAMED(CUDA_ERROR_CONTEXT_IS_DESTROYED);
    KILN_NAMED(CUDA_ERROR_DEINITIALIZED);
    KILN_NAMED(CUDA_ERROR_ILLEGAL_ADDRESS);
    KILN_NAMED(CUDA_ERROR_INVALID_CONTEXT);
    KILN_NAMED(CUDA_ERROR_INVALID_HANDLE);
    KILN_NAMED(CUDA_ERROR_INVALID_IMAGE);
    KILN_NAMED(CUDA_ERROR_INVALID_VALUE);
    KILN_NAMED(CUDA_ERROR_NO_BINARY_FOR_GPU);
    KILN_NAMED(CUDA_ERROR_NOT_INITIALIZED);
    KILN_NAMED(CUDA_ERROR_OPERATING_SYSTEM);
    KILN_NAMED(CUDA_ERROR_OUT_OF_MEMORY);
    KILN_NAMED(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    KILN_NAMED(CUDA_ERROR_SYSTEM_DRIVER_MISMATCH);
    default: return CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult count_devices(int* count) { return give(count, static_cast<int>(machine().devices.size())); }
CUresult get_device(CUdevice* out, int index) { return exists(index) ? give(out, index) : CUDA_ERROR_INVALID_DEVICE; }

CUresult get_name(char* name, int size, CUdevice device) {
  if (!exists(device)) return CUDA_ERROR_INVALID_DEVICE;
  std::snprintf(name, static_cast<std::size_t>(size), "Fake GPU %d", device);
  return CUDA_SUCCESS;
}

CUresult get_attribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  if (!exists(device)) return CUDA_ERROR_INVALID_DEVICE;
  const int architecture = machine().devices[device].architecture;
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return give(value, architecture / 10);
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return give(value, architecture % 10);
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return give(value, 4);
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR: return give(value, 2048);
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE: return give(value, 4 << 20);
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED: return give(value, machine().has_pools ? 1 : 0);
    default: return give(value, 0);
  }
}

CUresult retain_context(CUcontext* context, CUdevice device) {
  if (!exists(device)) return CUDA_ERROR_INVALID_DEVICE;
  CUctx_st& primary = machine().devices[device];
  if (primary.id == 0) primary.id = ++machine().serial;
  return give(context, &primary);
}

CUresult get_context(CUcontext* context) { return give(context, current()); }
CUresult get_context_device(CUdevice* device) { return give(device, current()->device); }

CUresult get_context_id(CUcontext context, unsigned long long* id) {
  if (context == nullptr) context = current();
  if (context == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  return context->id == 0 ? CUDA_ERROR_CONTEXT_IS_DESTROYED : give(id, context->id);
}

CUresult push_context(CUcontext context) {
  if (context == nullptr) return CUDA_ERROR_INVALID_VALUE;
  this_thread.stack.at(this_thread.depth++) = context;
  return CUDA_SUCCESS;
}

CUresult pop_context(CUcontext* context) {
  if (context != nullptr) *context = current();
  --this_thread.depth;
  return CUDA_SUCCESS;
}

CUresult load_module(CUmodule* handle, const void* image) {
  if (std::strncmp(static_cast<const char*>(image), ELFMAG, SELFMAG) != 0) return CUDA_ERROR_INVALID_IMAGE;
  Elf64_Ehdr header;
  std::memcpy(&header, image, sizeof header);
  if (header.e_machine != EM_CUDA) return CUDA_ERROR_INVALID_IMAGE;

  // Version 8 of the cubin ABI moved the architecture up a byte.
  const auto built = static_cast<int>((header.e_flags >> (header.e_ident[EI_ABIVERSION] >= 8 ? 8 : 0)) & 0xff);
  const auto [device, architecture, id] = *current();
  if (built / 10 != architecture / 10 || built > architecture) return CUDA_ERROR_NO_BINARY_FOR_GPU;
  const std::string_view sections(static_cast<const char*>(image), header.e_shoff);
  machine().loads.push_back({device, built, sections.find(".debug_line") != std::string_view::npos});
  return give(handle, static_cast<CUmodule>(add_handle({Kind::module, device})));
}

CUresult get_function(CUfunction* function, CUmodule module, const char* name) {
  return give(function,
              static_cast<CUfunction>(add_handle({Kind::function, resource_of(module).device, 0, name, module})));
}

CUresult unload_module(CUmodule module) {
  std::erase_if(machine().resources, [&](const auto& entry) { return entry.second.module == module; });
  return destroy_handle(module);
}

CUresult launch(const CUlaunchConfig* config, CUfunction handle, void** /*arguments*/, void** /*extra*/) {
  constexpr std::size_t most_listed = 1000;
  const Resource& function = resource_of(handle);
  const auto within = [](std::uint64_t count, std::uint64_t most) { return count >= 1 && count <= most; };
  if (!within(config->gridDimX, INT_MAX) || !within(config->gridDimY, 65535) || !within(config->gridDimZ, 65535) ||
      !within(std::uint64_t{config->blockDimX} * config->blockDimY * config->blockDimZ, 1024)) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  if (machine().launches.size() < most_listed)
    machine().launches.push_back({function.name, current()->device, function.device});
  return current()->device == function.device ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult is_capturing(CUstream stream, CUstreamCaptureStatus* status) {
  return give(status,
              machine().captures.contains(stream) ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE);
}

CUresult describe_capture(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id, CUgraph* graph,
                          const CUgraphNode** /*dependencies*/, std::size_t* /*count*/) {
  if (const auto found = machine().captures.find(stream); found != machine().captures.end()) {
    *id = found->second.id;
    *graph = reinterpret_cast<CUgraph>(&found->second);
  }
  return is_capturing(stream, status);
}

CUresult start_capture(CUstream stream, CUstreamCaptureMode /*mode*/) {
  if (stream == nullptr) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  machine().captures[stream] = {.id = ++machine().serial};
  return CUDA_SUCCESS;
}

CUresult finish_capture(CUstream stream, CUgraph* graph) {
  auto capture = std::make_unique<Capture>(std::move(machine().captures.extract(stream).mapped()));
  if (!capture->spoiled_by.empty()) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  return give(graph, reinterpret_cast<CUgraph>(capture.release()));
}

CUresult instantiate(CUgraphExec* instance, CUgraph graph, unsigned long long /*flags*/) {
  return give(instance, reinterpret_cast<CUgraphExec>(new Capture(*reinterpret_cast<Capture*>(graph))));
}

template <class Graph>
CUresult destroy_graph(Graph graph) {
  delete reinterpret_cast<Capture*>(graph);
  return CUDA_SUCCESS;
}

CUresult describe_function(int* value, CUfunction_attribute /*attribute*/, CUfunction /*function*/) {
  return give(value, 0);
}

using UserObject = std::shared_ptr<void>;

CUresult create_user_object(CUuserObject* object, void* data, CUhostFn destroy, unsigned /*references*/,
                            unsigned /*flags*/) {
  return give(object, reinterpret_cast<CUuserObject>(new UserObject(data, destroy)));
}

CUresult release_user_object(CUuserObject object, unsigned /*count*/) {
  delete reinterpret_cast<UserObject*>(object);
  return CUDA_SUCCESS;
}

CUresult retain_user_object(CUgraph graph, CUuserObject object, unsigned count, unsigned flags) {
  reinterpret_cast<Capture*>(graph)->user_objects.push_back(*reinterpret_cast<UserObject*>(object));
  return flags == CU_GRAPH_USER_OBJECT_MOVE ? release_user_object(object, count) : CUDA_SUCCESS;
}

CUresult run_on_host(CUstream /*stream*/, CUhostFn function, void* data) {
  function(data);
  return CUDA_SUCCESS;
}

CUresult can_access_peer(int* can, CUdevice device, CUdevice peer) {
  return give(can, machine().devices[device].architecture == machine().devices[peer].architecture ? 1 : 0);
}

CUresult open_pool(CUmemoryPool /*pool*/, const CUmemAccessDesc* access, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) machine().pool_peers.push_back(access[i].location.id);
  return CUDA_SUCCESS;
}

CUresult exchange_capture_mode(CUstreamCaptureMode* mode) {
  return give(mode, std::exchange(this_thread.capture_mode, *mode));
}

// A child process doesn't inherit pinned memory.
CUresult allocate_pinned(void** data, std::size_t bytes, unsigned /*flags*/) {
  *data = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (*data == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
  ::madvise(*data, bytes, MADV_DONTFORK);
  machine().resources.insert({*data, {Kind::pinned_memory, current()->device, bytes}});
  return CUDA_SUCCESS;
}

CUresult map_host(CUdeviceptr* out, void* data, unsigned /*flags*/) {
  return give(out, reinterpret_cast<CUdeviceptr>(data));
}

template <Kind kind>
CUresult allocate(CUdeviceptr* out, std::size_t bytes) {
  void* data = nullptr;
  if (::posix_memalign(&data, 256, bytes) != 0) return CUDA_ERROR_OUT_OF_MEMORY;
  machine().resources.insert({data, {kind, current()->device, bytes}});
  return map_host(out, data, 0);
}

CUresult allocate_from_pool(CUdeviceptr* out, std::size_t bytes, CUmemoryPool /*pool*/, CUstream /*stream*/) {
  return allocate<Kind::pool_memory>(out, bytes);
}

CUresult free_memory(CUdeviceptr address, CUstream /*stream*/) {
  return destroy_handle(reinterpret_cast<void*>(address));
}

CUresult describe_pointer(unsigned count, CUpointer_attribute* attributes, void** values, CUdeviceptr address) {
  auto found = machine().resources.upper_bound(reinterpret_cast<void*>(address));
  if (found == machine().resources.begin()) return CUDA_SUCCESS;
  const auto start = reinterpret_cast<CUdeviceptr>((--found)->first);
  const Resource& memory = found->second;
  for (unsigned i = 0; i < count && address < start + memory.bytes; ++i) {
    const auto answer = [&]<class T>(T value) { *static_cast<T*>(values[i]) = value; };
    switch (attributes[i]) {
      case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        answer(memory.kind == Kind::pinned_memory ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE);
        break;
      case CU_POINTER_ATTRIBUTE_MAPPED: answer(true); break;
      case CU_POINTER_ATTRIBUTE_IS_MANAGED: answer(false); break;
      case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: answer(memory.device); break;
      case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: answer(start); break;
      case CU_POINTER_ATTRIBUTE_RANGE_SIZE: answer(memory.bytes); break;
      default: return CUDA_ERROR_INVALID_VALUE;
    }
  }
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

// Checks an argument that is a handle, and notes one that is a stream.
template <class T>
void inspect(T argument, std::optional<CUstream>& stream) {
  if constexpr (std::is_same_v<T, const CUlaunchConfig*>) {
    inspect(argument->hStream, stream);
  } else if constexpr (std::is_same_v<T, CUstream>) {
    if (argument != nullptr && argument != CU_STREAM_PER_THREAD) resource_of(argument);
    stream = argument;
  } else if constexpr (std::is_same_v<T, CUevent> || std::is_same_v<T, CUmemoryPool>) {
    resource_of(argument);
  }
}

// Wraps a function in what every call shares. Each lambda has its own type, so each row gets its own statics.
template <class Row, class... Arguments>
Symbol expose(Row /*unused*/, Symbol row, CUresult (*function)(Arguments...)) {
  static const auto body = function;
  static const Symbol symbol = row;
  row.address = reinterpret_cast<void*>(+[](Arguments... arguments) {
    const Exclusive lock;
    std::optional<CUstream> stream;
    (inspect(arguments, stream), ...);
    const CUresult result = admit(symbol, stream);
    return result == CUDA_SUCCESS ? body(arguments...) : result;
  });
  return row;
}

}  // namespace

// The cast checks the function against NVIDIA's own typedef.
#define KILN_FAKE(name, since, needs, in_capture, function)                   \
  expose([] {}, {#name, since, Needs::needs, InCapture::in_capture, nullptr}, \
         static_cast<PFN_##name##_v##since>(function))

const Symbol* find_symbol(std::string_view name) {
  static const Symbol symbols[] = {
      KILN_FAKE(cuInit, 2000, nothing, harmless, init),
      KILN_FAKE(cuDriverGetVersion, 2020, nothing, harmless, get_version),
      KILN_FAKE(cuGetErrorName, 6000, nothing, harmless, describe_error),
      KILN_FAKE(cuGetErrorString, 6000, nothing, harmless, describe_error),
      KILN_FAKE(cuDeviceGetCount, 2000, init, harmless, count_devices),
      KILN_FAKE(cuDeviceGet, 2000, init, harmless, get_device),
      KILN_FAKE(cuDeviceGetName, 2000, init, harmless, get_name),
      KILN_FAKE(cuDeviceGetAttribute, 2000, init, harmless, get_attribute),
      KILN_FAKE(cuDeviceCanAccessPeer, 4000, init, harmless, can_access_peer),
      KILN_FAKE(cuDevicePrimaryCtxRetain, 7000, init, harmless, retain_context),
      KILN_FAKE(cuCtxGetCurrent, 4000, init, harmless, get_context),
      KILN_FAKE(cuCtxGetDevice, 2000, context, harmless, get_context_device),
      KILN_FAKE(cuCtxGetId, 12000, init, harmless, get_context_id),
      KILN_FAKE(cuCtxSynchronize, 2000, context, unsafe, succeed),
      KILN_FAKE(cuCtxPushCurrent, 4000, init, harmless, push_context),
      KILN_FAKE(cuCtxPopCurrent, 4000, context, harmless, pop_context),
      KILN_FAKE(cuModuleLoadData, 2000, context, unsafe, load_module),
      KILN_FAKE(cuModuleGetFunction, 2000, init, unsafe, get_function),
      KILN_FAKE(cuModuleUnload, 2000, context, unsafe, unload_module),
      KILN_FAKE(cuLaunchKernelEx, 11060, context, recorded, launch),
      KILN_FAKE(cuLaunchHostFunc, 10000, context, recorded, run_on_host),
      KILN_FAKE(cuStreamCreate, 2000, context, unsafe, create<Kind::stream>),
      KILN_FAKE(cuStreamSynchronize, 2000, context, unsafe, succeed),
      KILN_FAKE(cuStreamDestroy, 4000, context, unsafe, destroy_handle),
      KILN_FAKE(cuStreamBeginCapture, 10010, context, harmless, start_capture),
      KILN_FAKE(cuStreamEndCapture, 10000, context, harmless, finish_capture),
      KILN_FAKE(cuGraphInstantiateWithFlags, 11040, context, unsafe, instantiate),
      KILN_FAKE(cuGraphLaunch, 10000, context, unsafe, succeed),
      KILN_FAKE(cuGraphDestroy, 10000, context, harmless, destroy_graph),
      KILN_FAKE(cuGraphExecDestroy, 10000, context, harmless, destroy_graph),
      KILN_FAKE(cuFuncGetAttribute, 2020, context, harmless, describe_function),
      KILN_FAKE(cuFuncSetAttribute, 9000, context, harmless, succeed),
      KILN_FAKE(cuStreamIsCapturing, 10000, context, harmless, is_capturing),
      KILN_FAKE(cuStreamGetCaptureInfo, 11030, context, harmless, describe_capture),
      KILN_FAKE(cuStreamWaitEvent, 3020, context, unsafe, succeed),
      KILN_FAKE(cuThreadExchangeStreamCaptureMode, 10010, init, harmless, exchange_capture_mode),
      KILN_FAKE(cuEventCreate, 2000, context, unsafe, create<Kind::event>),
      KILN_FAKE(cuEventRecord, 2000, context, unsafe, succeed),
      KILN_FAKE(cuEventDestroy, 4000, init, unsafe, destroy_handle),
      KILN_FAKE(cuUserObjectCreate, 11030, init, harmless, create_user_object),
      KILN_FAKE(cuUserObjectRelease, 11030, init, harmless, release_user_object),
      KILN_FAKE(cuGraphRetainUserObject, 11030, init, harmless, retain_user_object),
      KILN_FAKE(cuMemPoolCreate, 11020, context, unsafe, create<Kind::pool>),
      KILN_FAKE(cuMemPoolSetAttribute, 11020, init, unsafe, succeed),
      KILN_FAKE(cuMemPoolSetAccess, 11020, init, unsafe, open_pool),
      KILN_FAKE(cuMemPoolTrimTo, 11020, init, unsafe, succeed),
      KILN_FAKE(cuMemAllocFromPoolAsync, 11020, context, unsafe, allocate_from_pool),
      KILN_FAKE(cuMemFreeAsync, 11020, context, unsafe, free_memory),
      KILN_FAKE(cuMemAlloc, 3020, context, unsafe, allocate<Kind::memory>),
      KILN_FAKE(cuMemHostAlloc, 2020, context, unsafe, allocate_pinned),
      KILN_FAKE(cuMemHostGetDevicePointer, 3020, context, harmless, map_host),
      KILN_FAKE(cuPointerGetAttributes, 7000, init, unsafe, describe_pointer),
      KILN_FAKE(cuMemcpyHtoDAsync, 3020, context, unsafe, copy_in),
      KILN_FAKE(cuMemcpyDtoHAsync, 3020, context, unsafe, copy_out),
      KILN_FAKE(cuMemsetD8Async, 3020, context, recorded, fill),
  };
  for (const Symbol& symbol : symbols) {
    if (symbol.name == name) return &symbol;
  }
  return nullptr;
}

}  // namespace fake_cuda
