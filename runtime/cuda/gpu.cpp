#include "runtime/cuda/gpu.h"

#include <array>
#include <cstring>
#include <utility>

#include "core/text.h"
#include "runtime/cuda/nvrtc_compiler.h"

namespace kiln::detail {

Gpu::Gpu(const Driver& driver, int index) : driver_(driver), index_(index) {
  KILN_CUDA(driver, cuDeviceGet, &device_, index);
  std::array<char, 256> name{};
  KILN_CUDA(driver, cuDeviceGetName, name.data(), static_cast<int>(name.size()) - 1, device_);
  name_ = name.data();
  int major = 0;
  int minor = 0;
  KILN_CUDA(driver, cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device_);
  KILN_CUDA(driver, cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device_);
  architecture_ = {10 * major + minor};
}

std::vector<std::string> Gpu::flavors() const {
  std::vector<std::string> flavors;
  for (int major = driver_.version / 1000; major >= oldest_nvrtc_major; --major) flavors.push_back(cuda_flavor(major));
  return flavors;
}

void* Gpu::load(const std::string& binary, const std::string& entry) {
  const BesideCaptures scope(*this);
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  const char* call = "cuModuleLoadData";
  // The driver reads anything but an ELF file as text, or by lengths that it trusts.
  CUresult result =
      binary.starts_with("\177ELF") ? driver_.cuModuleLoadData(&module, binary.data()) : CUDA_ERROR_INVALID_IMAGE;
  if (result == CUDA_SUCCESS) {
    call = "cuModuleGetFunction";
    result = driver_.cuModuleGetFunction(&function, module, entry.c_str());
    if (result != CUDA_SUCCESS) driver_.cuModuleUnload(module);
  }
  if (result == CUDA_ERROR_INVALID_IMAGE || result == CUDA_ERROR_NO_BINARY_FOR_GPU ||
      result == CUDA_ERROR_INVALID_SOURCE || result == CUDA_ERROR_INVALID_PTX || result == CUDA_ERROR_NOT_FOUND) {
    fail<BinaryRefused>("{} failed for {}: {}; is NVRTC newer than the driver?", call, entry, driver_.describe(result));
  }
  driver_.require(result, call);
  return function;
}

// Each step is kept if a later one fails, so trying again leaks nothing.
void Gpu::start() {
  if (architecture_.sm < Architecture::oldest_sm) {
    fail<DeviceError>("cuda:{} ({}) is {}, and kiln needs sm_{} or later", index_, name_, architecture_.name(),
                      Architecture::oldest_sm);
  }
  if (context_ == nullptr) KILN_CUDA(driver_, cuDevicePrimaryCtxRetain, &context_, device_);
  const BesideCaptures scope(*this);
  if (prompt_stream_ == nullptr) KILN_CUDA(driver_, cuStreamCreate, &prompt_stream_, CU_STREAM_NON_BLOCKING);
  if (retiring_stream_ == nullptr) KILN_CUDA(driver_, cuStreamCreate, &retiring_stream_, CU_STREAM_NON_BLOCKING);
  CUmemPoolProps properties{};
  properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  properties.location.id = device_;
  if (pool_ == nullptr) KILN_CUDA(driver_, cuMemPoolCreate, &pool_, &properties);
  // By default a pool gives everything back at each synchronize, and mapping it again takes milliseconds.
  cuuint64_t kept_bytes = cuuint64_t{1} << 30;
  KILN_CUDA(driver_, cuMemPoolSetAttribute, pool_, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept_bytes);
  // Nor may it make one stream wait for another, to reuse what that one freed.
  int allowed = 0;
  KILN_CUDA(driver_, cuMemPoolSetAttribute, pool_, CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES, &allowed);
  started_ = true;
}

void Gpu::add_fault_slots() {
  constexpr std::size_t count = 256;
  const BesideCaptures scope(*this);
  if (unzeroed_records_ == nullptr)
    KILN_CUDA(driver_, cuMemHostAlloc, &unzeroed_records_, count * sizeof(device::FaultRecord),
              CU_MEMHOSTALLOC_DEVICEMAP);
  if (unzeroed_claims_ == 0) KILN_CUDA(driver_, cuMemAlloc, &unzeroed_claims_, count * sizeof(std::uint32_t));
  CUdeviceptr mapped = 0;
  KILN_CUDA(driver_, cuMemHostGetDevicePointer, &mapped, unzeroed_records_, 0);
  KILN_CUDA(driver_, cuMemsetD8Async, unzeroed_claims_, 0, count * sizeof(std::uint32_t), prompt_stream_);
  KILN_CUDA(driver_, cuStreamSynchronize, prompt_stream_);
  std::memset(unzeroed_records_, 0, count * sizeof(device::FaultRecord));
  const FaultSlot first{static_cast<device::FaultRecord*>(std::exchange(unzeroed_records_, nullptr)),
                        reinterpret_cast<device::FaultRecord*>(mapped),
                        reinterpret_cast<std::uint32_t*>(std::exchange(unzeroed_claims_, 0))};
  for (std::size_t i = 0; i < count; ++i)
    free_slots_.push_back({first.on_host + i, first.on_device + i, first.claim + i});
}

std::unique_ptr<Queue> Gpu::open(void* stream) {
  const std::lock_guard lock(mutex_);
  if (!started_) start();
  if (free_slots_.empty()) add_fault_slots();
  std::unique_ptr<Queue> queue = make_cuda_queue(*this, static_cast<CUstream>(stream), free_slots_.back());
  free_slots_.pop_back();
  return queue;
}

void Gpu::give_back(FaultSlot slot) {
  const std::lock_guard lock(mutex_);
  free_slots_.push_back(slot);
}

}  // namespace kiln::detail
