// Controls the test-only libcuda.so.1. Its memory is host memory, and its launches run nothing. It is
// stricter than the real one: a handle that has been destroyed ends the process.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#pragma GCC visibility push(default)
namespace fake_cuda {

inline constexpr int no_device = -1;
inline constexpr const char* any_function = "";

enum class Kind : std::uint8_t { stream, event, module, function, pool, pool_memory, memory, pinned_memory };

struct Load {
  int device = no_device;
  int architecture = 0;  // The cubin's.
  bool has_line_info = false;

  friend bool operator==(const Load&, const Load&) = default;
};

struct Launch {
  std::string function;
  int context_device = no_device;
  int module_device = no_device;
};

struct Call {
  std::string_view function;
  std::optional<CUstream> stream;
};

// It is also the graph, which is destroyed with its last copy.
struct Capture {
  std::uint64_t id = 0;
  std::vector<std::shared_ptr<void>> user_objects;
  std::vector<std::string> nodes;  // The functions that were recorded.
  std::string spoiled_by;
};

// One device for each architecture given, such as 90. There are none at first, and then cuInit fails.
void set_devices(const std::vector<int>& architectures);

// As CUDA_VERSION writes it, which is the default.
void set_driver_version(int version);

// As on some virtual GPUs.
void take_pools_away();

// Makes a device's primary context the calling thread's only one, as cudaSetDevice does. Takes no_device too.
void make_current(int device);

// The devices of the calling thread's contexts, the current one last.
std::vector<int> context_stack();

// The calling thread's.
CUstreamCaptureMode capture_mode();

// As cudaDeviceReset does: the context keeps its handle and stays current, and only pools and their memory survive.
void reset(int device);

// As the driver does during exit(), in a handler that cuInit registers.
void shut_down();

CUstream create_stream(int device);
void destroy_stream(CUstream stream);

// In global mode, the strictest.
void begin_capture(CUstream stream);
Capture end_capture(CUstream stream);

// Makes the nth call from now of a function such as "cuInit", or of any_function, fail, once. The next call is
// number 1.
void fail_call(const char* function, int nth, CUresult error);
// The function that was last made to fail, if any.
std::string failed_call();

// The calls that all threads make in between.
void begin_trace();
std::vector<Call> end_trace();

// How many there are now.
int live(Kind kind);

// Waits for that count, which another thread may still have to bring about, and returns the last one seen.
int live_in_the_end(Kind kind, int expected);

// As cuMemAllocManaged does with that device current.
void* allocate_managed(int device);

// The devices that any pool has been opened to. GPUs of one architecture are peers.
std::vector<int> pool_peers();

// The modules that were loaded, in order.
std::vector<Load> loads();

// The first thousand launches, including those refused for being in another context than their module's.
std::vector<Launch> launches();

}  // namespace fake_cuda
#pragma GCC visibility pop
