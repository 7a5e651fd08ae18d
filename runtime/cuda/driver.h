// The CUDA Driver API, opened at run time so that kiln loads on a machine without it.
#pragma once

#include <cuda.h>
#include <cudaTypedefs.h>

#include <string>

namespace kiln::detail {

// Each function, with the version of its signature. Asking for a newer one would change some of them.
#define KILN_DRIVER_FUNCTIONS(F)              \
  F(cuGetErrorName, 6000)                     \
  F(cuGetErrorString, 6000)                   \
  F(cuInit, 2000)                             \
  F(cuDriverGetVersion, 2020)                 \
  F(cuDeviceGetCount, 2000)                   \
  F(cuDeviceGet, 2000)                        \
  F(cuDeviceGetName, 2000)                    \
  F(cuDeviceGetAttribute, 2000)               \
  F(cuDeviceCanAccessPeer, 4000)              \
  F(cuDevicePrimaryCtxRetain, 7000)           \
  F(cuCtxGetCurrent, 4000)                    \
  F(cuCtxGetDevice, 2000)                     \
  F(cuCtxGetId, 12000)                        \
  F(cuCtxSynchronize, 2000)                   \
  F(cuCtxPushCurrent, 4000)                   \
  F(cuCtxPopCurrent, 4000)                    \
  F(cuModuleLoadData, 2000)                   \
  F(cuModuleGetFunction, 2000)                \
  F(cuModuleUnload, 2000)                     \
  F(cuFuncGetAttribute, 2020)                 \
  F(cuFuncSetAttribute, 9000)                 \
  F(cuLaunchKernelEx, 11060)                  \
  F(cuLaunchHostFunc, 10000)                  \
  F(cuStreamCreate, 2000)                     \
  F(cuStreamSynchronize, 2000)                \
  F(cuStreamDestroy, 4000)                    \
  F(cuStreamBeginCapture, 10010)              \
  F(cuStreamEndCapture, 10000)                \
  F(cuStreamIsCapturing, 10000)               \
  F(cuStreamGetCaptureInfo, 11030)            \
  F(cuStreamWaitEvent, 3020)                  \
  F(cuThreadExchangeStreamCaptureMode, 10010) \
  F(cuEventCreate, 2000)                      \
  F(cuEventRecord, 2000)                      \
  F(cuEventDestroy, 4000)                     \
  F(cuUserObjectCreate, 11030)                \
  F(cuUserObjectRelease, 11030)               \
  F(cuGraphInstantiateWithFlags, 11040)       \
  F(cuGraphLaunch, 10000)                     \
  F(cuGraphDestroy, 10000)                    \
  F(cuGraphExecDestroy, 10000)                \
  F(cuGraphRetainUserObject, 11030)           \
  F(cuMemPoolCreate, 11020)                   \
  F(cuMemPoolSetAttribute, 11020)             \
  F(cuMemPoolSetAccess, 11020)                \
  F(cuMemPoolTrimTo, 11020)                   \
  F(cuMemAllocFromPoolAsync, 11020)           \
  F(cuMemFreeAsync, 11020)                    \
  F(cuMemAlloc, 3020)                         \
  F(cuMemHostAlloc, 2020)                     \
  F(cuMemHostGetDevicePointer, 3020)          \
  F(cuPointerGetAttributes, 7000)             \
  F(cuMemcpyHtoDAsync, 3020)                  \
  F(cuMemcpyDtoHAsync, 3020)                  \
  F(cuMemsetD8Async, 3020)

struct Driver {
#define KILN_MEMBER(name, version) PFN_##name##_v##version name = nullptr;
  KILN_DRIVER_FUNCTIONS(KILN_MEMBER)
#undef KILN_MEMBER
  int version = 0;  // 13000 for CUDA 13.0.
  int device_count = 0;

  // "CUDA_ERROR_OUT_OF_MEMORY (out of memory)"
  [[nodiscard]] std::string describe(CUresult result) const;
  // Throws DeviceError, which names the call and the cause.
  void require(CUresult result, const char* call) const {
    if (result != CUDA_SUCCESS) refuse(result, call);
  }

 private:
  [[noreturn]] void refuse(CUresult result, const char* call) const;
};

struct DriverOrReason {
  const Driver* driver = nullptr;
  std::string reason;  // What is missing, if there is no driver or no GPU.
};

// Initialises it on first use. Throws DeviceError if it is there but broken, or if this process was forked after that.
const DriverOrReason& find_driver();

// Also throws DeviceError where there is no driver or no GPU.
const Driver& driver();

// Whether this process is a child of one that had initialised the driver. The second throws DeviceError if so.
bool was_forked() noexcept;
void refuse_if_forked();

// The newest CUDA major version that the installed driver runs, or 0. It doesn't initialise the driver.
int driver_major_version();

// Calls a function of the driver, and throws DeviceError if it fails.
#define KILN_CUDA(driver, name, ...) (driver).require((driver).name(__VA_ARGS__), #name)

}  // namespace kiln::detail
