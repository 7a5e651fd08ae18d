// The state of the fake driver. All of it is guarded by one mutex, which each call holds.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <string_view>

#include "tests/fake_driver/fake_cuda.h"

// cuda.h leaves this for the driver to define.
// NOLINTNEXTLINE(readability-identifier-naming)
struct CUctx_st {
  int device;
  int architecture;
  unsigned long long id = 0;  // Zero until it is retained, and after a reset.
};

namespace fake_cuda {

struct Resource {
  Kind kind;
  int device;
  std::size_t bytes = 0;
  std::string name = {};         // A function's.
  const void* module = nullptr;  // A function's.
};

struct Failure {
  int calls_left;
  CUresult error;
};

struct Machine {
  std::mutex mutex;
  int version = CUDA_VERSION;
  bool has_pools = true;
  CUresult status = CUDA_ERROR_NOT_INITIALIZED;
  std::deque<CUctx_st> devices;  // Each as its primary context.
  std::uintptr_t serial = 0x100;
  std::map<const void*, Resource> resources;  // By handle or address.
  std::map<CUstream, Capture> captures;
  std::map<std::string_view, Failure> failures;
  std::string_view failed;
  std::optional<std::vector<Call>> trace;
  std::vector<int> pool_peers;
  std::vector<Load> loads;
  std::vector<Launch> launches;
};

// Never destroyed, since a real driver also answers calls from static destructors.
Machine& machine();

// It has no destructor, for the same reason.
struct ThreadState {
  std::array<CUcontext, 32> stack{};
  std::size_t depth = 0;
  CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

  [[nodiscard]] CUcontext current() const { return depth == 0 ? nullptr : stack[depth - 1]; }
};
inline thread_local ThreadState this_thread;

// No handle is ever given out twice.
void* add_handle(Resource resource);
void destroy(const void* handle);
// Ends the process if the handle is dead, as the real driver may.
const Resource& resource_of(const void* handle);

// Decides whether a call goes ahead. `stream` is the one that it names, if any.
enum class Needs : std::uint8_t { nothing, init, context };
enum class InCapture : std::uint8_t { harmless, recorded, unsafe };
struct Symbol {
  std::string_view name;
  int since;  // The version that gave the function this signature.
  Needs needs;
  InCapture in_capture;
  void* address;
};
CUresult admit(const Symbol& symbol, std::optional<CUstream> stream);

const Symbol* find_symbol(std::string_view name);

// Holds the mutex, unseen by ThreadSanitizer: it would order all threads that call the driver, and hide their races.
class Exclusive {
 public:
  Exclusive();
  Exclusive(const Exclusive&) = delete;
  Exclusive& operator=(const Exclusive&) = delete;
  ~Exclusive();
};

}  // namespace fake_cuda
