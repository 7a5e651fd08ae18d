#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <utility>

#include "tests/fake_driver/machine.h"

#ifdef __SANITIZE_THREAD__
using Annotation = void(const char* file, int line);
extern "C" Annotation AnnotateIgnoreSyncBegin, AnnotateIgnoreSyncEnd, AnnotateIgnoreWritesBegin,
    AnnotateIgnoreWritesEnd;
#define KILN_UNSEEN(Edge) AnnotateIgnoreSync##Edge(__FILE__, __LINE__), AnnotateIgnoreWrites##Edge(__FILE__, __LINE__)
#else
#define KILN_UNSEEN(Edge)
#endif

namespace fake_cuda {
namespace {

template <class Predicate>
void destroy_if(const Predicate& doomed) {
  for (auto next = machine().resources.begin(); next != machine().resources.end();) {
    const auto entry = next++;
    if (doomed(entry->second)) destroy(entry->first);
  }
}

// A call that is unsafe spoils a capture of its own stream, and unless its thread is in relaxed mode, any other too.
CUresult judge_against_captures(const Symbol& symbol, std::optional<CUstream> stream) {
  CUresult result = CUDA_SUCCESS;
  for (auto& [captured, capture] : machine().captures) {
    if (symbol.in_capture == InCapture::recorded && stream == captured) capture.nodes.emplace_back(symbol.name);
    if (symbol.in_capture == InCapture::unsafe &&
        (stream == captured || this_thread.capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED)) {
      capture.spoiled_by = symbol.name;
      result = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    }
  }
  return result;
}

}  // namespace

Machine& machine() {
  static auto* const instance = new Machine;
  return *instance;
}

Exclusive::Exclusive() {
  std::mutex& mutex = machine().mutex;
  KILN_UNSEEN(Begin);
  mutex.lock();
}

Exclusive::~Exclusive() {
  machine().mutex.unlock();
  KILN_UNSEEN(End);
}

void* add_handle(Resource resource) {
  void* const handle = reinterpret_cast<void*>(++machine().serial);
  machine().resources.emplace(handle, std::move(resource));
  return handle;
}

const Resource& resource_of(const void* handle) {
  const auto found = machine().resources.find(handle);
  if (found != machine().resources.end()) return found->second;
  std::fprintf(stderr, "the driver was given %p, which is no live handle\n", handle);
  std::abort();
}

void destroy(const void* handle) {
  const Resource& resource = resource_of(handle);
  if (resource.kind == Kind::pinned_memory) ::mprotect(const_cast<void*>(handle), resource.bytes, PROT_NONE);
  if (resource.kind == Kind::memory || resource.kind == Kind::pool_memory) std::free(const_cast<void*>(handle));
  machine().resources.erase(handle);
}

CUresult admit(const Symbol& symbol, std::optional<CUstream> stream) {
  Machine& state = machine();
  if (symbol.name.starts_with("cuGetError")) return CUDA_SUCCESS;
  if (state.trace) state.trace->push_back({symbol.name, stream});
  for (auto& [function, failure] : state.failures) {
    if ((function != any_function && function != symbol.name) || --failure.calls_left != 0) continue;
    state.failed = symbol.name;
    return failure.error;
  }
  if (symbol.needs != Needs::nothing && state.status != CUDA_SUCCESS) return state.status;
  if (symbol.needs == Needs::context && this_thread.current() == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  if (symbol.needs == Needs::context && this_thread.current()->id == 0) return CUDA_ERROR_CONTEXT_IS_DESTROYED;
  return judge_against_captures(symbol, stream);
}

void set_devices(const std::vector<int>& architectures) {
  const Exclusive lock;
  auto& devices = machine().devices;
  devices.clear();
  for (const int architecture : architectures) devices.push_back({static_cast<int>(devices.size()), architecture});
}

void set_driver_version(int version) {
  const Exclusive lock;
  machine().version = version;
}

void take_pools_away() {
  const Exclusive lock;
  machine().has_pools = false;
}

void make_current(int device) {
  const Exclusive lock;
  this_thread.depth = 0;
  if (device == no_device) return;
  CUctx_st& primary = machine().devices.at(device);
  if (primary.id == 0) primary.id = ++machine().serial;
  this_thread.stack[this_thread.depth++] = &primary;
}

std::vector<int> context_stack() {
  std::vector<int> devices(this_thread.depth);
  for (std::size_t i = 0; i < devices.size(); ++i) devices[i] = this_thread.stack[i]->device;
  return devices;
}

CUstreamCaptureMode capture_mode() { return this_thread.capture_mode; }

void reset(int device) {
  const Exclusive lock;
  machine().devices.at(device).id = 0;
  destroy_if([&](const Resource& resource) {
    return resource.device == device && resource.kind != Kind::pool && resource.kind != Kind::pool_memory;
  });
}

void shut_down() {
  const Exclusive lock;
  machine().status = CUDA_ERROR_DEINITIALIZED;
  destroy_if([](const Resource& /*any*/) { return true; });
}

CUstream create_stream(int device) {
  const Exclusive lock;
  return static_cast<CUstream>(add_handle({Kind::stream, device}));
}

void destroy_stream(CUstream stream) {
  const Exclusive lock;
  destroy(stream);
}

void begin_capture(CUstream stream) {
  const Exclusive lock;
  machine().captures[stream] = {.id = ++machine().serial};
}

Capture end_capture(CUstream stream) {
  const Exclusive lock;
  return std::move(machine().captures.extract(stream).mapped());
}

void fail_call(const char* function, int nth, CUresult error) {
  const Exclusive lock;
  machine().failures[function] = {nth, error};
}

std::string failed_call() {
  const Exclusive lock;
  return std::string(machine().failed);
}

void begin_trace() {
  const Exclusive lock;
  machine().trace.emplace();
}

std::vector<Call> end_trace() {
  const Exclusive lock;
  return std::exchange(machine().trace, std::nullopt).value();
}

int live(Kind kind) {
  const Exclusive lock;
  return static_cast<int>(
      std::ranges::count(machine().resources, kind, [](const auto& entry) { return entry.second.kind; }));
}

int live_in_the_end(Kind kind, int expected) {
  for (int tries = 0; tries < 10'000 && live(kind) != expected; ++tries)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  return live(kind);
}

void* allocate_managed(int device) {
  constexpr std::size_t bytes = 256;
  const Exclusive lock;
  return const_cast<void*>(
      machine().resources.insert({std::malloc(bytes), {Kind::memory, device, bytes}}).first->first);
}

std::vector<int> pool_peers() {
  const Exclusive lock;
  return machine().pool_peers;
}

std::vector<Load> loads() {
  const Exclusive lock;
  return machine().loads;
}

std::vector<Launch> launches() {
  const Exclusive lock;
  return machine().launches;
}

}  // namespace fake_cuda

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" CUresult cuDriverGetVersion(int* version) {
  const fake_cuda::Exclusive lock;
  *version = fake_cuda::machine().version;
  return CUDA_SUCCESS;
}

extern "C" CUresult cuGetProcAddress_v2(const char* name, void** address, int version, cuuint64_t /*flags*/,
                                        CUdriverProcAddressQueryResult* status) {
  const fake_cuda::Exclusive lock;
  *address = nullptr;
  if (version > fake_cuda::machine().version) return CUDA_ERROR_INVALID_VALUE;

  // At other versions a real driver gives functions with other signatures.
  const fake_cuda::Symbol* symbol = fake_cuda::find_symbol(name);
  const bool found = symbol != nullptr && version >= symbol->since &&
                     (version < 13000 || (symbol->name != "cuCtxGetDevice" && symbol->name != "cuCtxSynchronize"));
  if (found) *address = symbol->address;
  if (status != nullptr) *status = found ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  return CUDA_SUCCESS;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
