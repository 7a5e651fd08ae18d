// The CUDA runtime, as the program around kiln would use it.
#pragma once

#include <cuda_runtime_api.h>
#include <gmock/gmock.h>

#include <cstddef>
#include <stdexcept>
#include <string>

#include <kiln/kiln.h>

#include "tests/support/device.h"
#include "tests/support/process.h"
#include "tests/support/workout.h"

#define KILN_CUDART(call) ::kiln::testing::require_cudart(call, #call)

namespace kiln::testing {

inline void require_cudart(cudaError_t status, const char* call) {
  if (status != cudaSuccess) throw std::runtime_error(call + (": " + std::string(cudaGetErrorName(status))));
}

/// Runs a scenario in a process of its own, with the device under test current.
inline void beside_cudart(const std::function<void()>& scenario, const char* printed = "") {
  in_new_process(
      [&] {
        KILN_CUDART(cudaSetDevice(device().index()));
        scenario();
      },
      printed);
}

inline cudaStream_t new_stream() {
  cudaStream_t stream = nullptr;
  KILN_CUDART(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

inline void* cuda_malloc(std::size_t bytes) {
  void* data = nullptr;
  KILN_CUDART(cudaMalloc(&data, bytes));
  return data;
}

inline std::int64_t free_device_bytes() {
  std::size_t free = 0, total = 0;
  KILN_CUDART(cudaMemGetInfo(&free, &total));
  return static_cast<std::int64_t>(free);
}

/// Queues a kernel that takes about that long, and then adds 1 to the i32 tensor `x`.
inline void add_one_slowly(const Context& ctx, const Tensor& x, std::int64_t milliseconds) {
  elementwise("slow", "int64_t cycles -> inout int x",
              "const long long start = clock64(); while (clock64() - start < cycles) {} x += 1;")(
      ctx, milliseconds * 1'500'000, x);
}

}  // namespace kiln::testing
