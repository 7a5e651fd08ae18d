// The controls of the fake CUDA driver, as C functions for ctypes.
#include <cstdint>
#include <string>

#include "tests/fake_driver/fake_cuda.h"

extern "C" {

void set_two_devices() { fake_cuda::set_devices({90, 90}); }
CUstream create_stream(int device) { return fake_cuda::create_stream(device); }
void destroy_stream(CUstream stream) { fake_cuda::destroy_stream(stream); }
void begin_capture(CUstream stream) { fake_cuda::begin_capture(stream); }
void begin_trace() { fake_cuda::begin_trace(); }
int live_events() { return fake_cuda::live(fake_cuda::Kind::event); }
int live_pool_memory() { return fake_cuda::live(fake_cuda::Kind::pool_memory); }
int last_launch_device() { return fake_cuda::launches().back().context_device; }

// The number of nodes, or -1 if the capture was spoiled.
int end_capture(CUstream stream) {
  const fake_cuda::Capture capture = fake_cuda::end_capture(stream);
  return capture.spoiled_by.empty() ? static_cast<int>(capture.nodes.size()) : -1;
}

// A line for each call: its function and its stream.
const char* end_trace() {
  static std::string lines;
  lines.clear();
  for (const fake_cuda::Call& call : fake_cuda::end_trace()) {
    const auto stream = reinterpret_cast<std::uintptr_t>(call.stream.value_or(nullptr));
    lines.append(call.function).append(" " + std::to_string(stream) + "\n");
  }
  return lines.c_str();
}
}
