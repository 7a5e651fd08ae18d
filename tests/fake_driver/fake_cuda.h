// Controls the test-only libcuda.so.1. Its memory is host memory, and its launches run nothing.
#pragma once

#include <cuda.h>

#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace fake_cuda {

inline constexpr int no_device = -1;

struct Load {
  int device = no_device;
  int architecture = 0;  // The cubin's.

  friend bool operator==(const Load&, const Load&) = default;
};

struct Launch {
  std::string function;
  int context_device = no_device;
  int module_device = no_device;
};

// One device for each architecture given, such as 90. There are none at first, and then cuInit fails.
void set_devices(const std::vector<int>& architectures);

// As CUDA_VERSION writes it, which is the default.
void set_driver_version(int version);

// Makes a device's primary context the calling thread's only one, as cudaSetDevice does. Takes no_device too.
void make_current(int device);

// The devices of the calling thread's contexts, the current one last.
std::vector<int> context_stack();

// Makes the nth call from now of a function such as "cuInit" fail, once. The next call is number 1.
void fail_call(const std::string& function, int nth, CUresult error);

// The modules that were loaded, in order.
std::vector<Load> loads();

// The launches, in order, including those refused for being in another context than their module's.
std::vector<Launch> launches();

}  // namespace fake_cuda
#pragma GCC visibility pop
