// The Driver API, opened at run time so that the tests also start on a machine with no driver.
#pragma once

#include <cuda.h>
#include <dlfcn.h>

#include <stdexcept>
#include <string>

#include <kiln/kiln.h>

// Two steps, so that cuda.h's macros have given the name its version suffix before it becomes a string.
#define KILN_DRIVER(function, ...) KILN_DRIVER_VERSIONED(function, __VA_ARGS__)
#define KILN_DRIVER_VERSIONED(function, ...)  \
  ::kiln::testing::require_success(#function, \
                                   ::kiln::testing::driver_function<decltype(&function)>(#function)(__VA_ARGS__))

namespace kiln::testing {

template <class Function>
Function driver_function(const char* name) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  void* const function = library == nullptr ? nullptr : dlsym(library, name);
  if (function == nullptr) throw std::runtime_error(std::string("no CUDA driver with ") + name);
  return reinterpret_cast<Function>(function);
}

inline void require_success(const char* name, CUresult result) {
  if (result != CUDA_SUCCESS) throw std::runtime_error(name + (" failed with code " + std::to_string(result)));
}

/// Makes a GPU's primary context current for a scope.
class CurrentGpu {
 public:
  explicit CurrentGpu(Device device) {
    CUdevice handle = 0;
    CUcontext primary = nullptr;
    KILN_DRIVER(cuInit, 0);
    KILN_DRIVER(cuDeviceGet, &handle, device.index());
    KILN_DRIVER(cuDevicePrimaryCtxRetain, &primary, handle);  // Never released: kiln holds it for good as well.
    KILN_DRIVER(cuCtxPushCurrent, primary);
  }
  CurrentGpu(const CurrentGpu&) = delete;
  CurrentGpu& operator=(const CurrentGpu&) = delete;
  ~CurrentGpu() {
    CUcontext popped = nullptr;
    KILN_DRIVER(cuCtxPopCurrent, &popped);
  }
};

}  // namespace kiln::testing
