// CUDA's keywords, built-in variables and barriers, for the cpu device.
#pragma once

#include "templates/cpu/link.h"

#define __device__
#define __host__
#define __forceinline__ inline
#define __noinline__
#define __constant__
#define __global__ __attribute__((visibility("default")))
// The library passes a kernel its arguments by address.
#define __grid_constant__ &
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
// Static, so that AddressSanitizer guards it. A module therefore runs one block at a time.
#define __shared__ static
#define NULL 0

extern "C" {
__attribute__((visibility("default"))) kiln::device::CpuThread kiln_cpu_thread;
int printf(const char* format, ...);
void* memcpy(void* to, const void* from, unsigned long bytes) noexcept;
void* memset(void* to, int byte, unsigned long bytes) noexcept;
}

#define threadIdx (kiln_cpu_thread.thread)
#define blockIdx (kiln_cpu_thread.block)
#define blockDim (kiln_cpu_thread.block_size)
#define gridDim (kiln_cpu_thread.grid_size)

inline void __syncthreads() { kiln_cpu_thread.barrier(kiln_cpu_thread.scheduler); }
inline void __threadfence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }

inline unsigned __shfl_sync(unsigned /*mask*/, unsigned value, int lane) {
  return kiln_cpu_thread.shuffle(kiln_cpu_thread.scheduler, value, lane & 31);
}

inline unsigned __shfl_xor_sync(unsigned mask, unsigned value, int bits) {
  return __shfl_sync(mask, value, int(threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) ^ bits);
}

inline unsigned atomicCAS(unsigned* at, unsigned expected, unsigned desired) {
  __atomic_compare_exchange_n(at, &expected, desired, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
  return expected;
}

// @when __syncthreads_or
inline int __syncthreads_or(int predicate) {
  static int any;
  __syncthreads();
  any = 0;
  __syncthreads();
  any |= predicate != 0;
  __syncthreads();
  return any;
}
// @when KilnDynamicShared
alignas(1024) static char kiln_dynamic_shared[kiln::device::cpu_shared_bytes];
struct KilnDynamicShared {
  template <class T>
  operator T*() const {
    return reinterpret_cast<T*>(kiln_dynamic_shared);
  }
};
// @when __syncwarp
inline void __syncwarp(unsigned mask = ~0U) { __shfl_sync(mask, 0, 0); }
// @when Tally
inline unsigned atomicAdd(unsigned* at, unsigned value) { return __atomic_fetch_add(at, value, __ATOMIC_RELAXED); }
// @when warpSize
constexpr int warpSize = 32;
// @when assert __trap
#define __trap __builtin_trap
#define assert(condition) ((condition) ? void() : (::printf("Assertion `%s` failed.\n", #condition), __builtin_abort()))
// @when __ldg
template <class T>
T __ldg(const T* at) {
  return *at;
}
// @end
