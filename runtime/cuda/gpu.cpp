#include "runtime/cuda/gpu.h"

#include <array>
#include <cstring>
#include <utility>

#include "core/text.h"
#include "runtime/cuda/nvrtc_compiler.h"

namespace kiln::detail {

Gpu::Gpu(const Driver& driver, int index) : driver_(driver), primary_{.driver = &driver, .index = index} {
  KILN_CUDA(driver, cuDeviceGet, &device_, index);
  std::array<char, 256> name{};
  KILN_CUDA(driver, cuDeviceGetName, name.data(), static_cast<int>(name.size()) - 1, device_);
  name_ = name.data();
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    KILN_CUDA(driver, cuDeviceGetAttribute, &value, which, device_);
    return value;
  };
  architecture_.sm = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                     attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  has_pools_ = attribute(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED) != 0;
}

std::vector<std::string> Gpu::flavors() const {
  std::vector<std::string> flavors;
  for (int major = driver_.version / 1000; major >= oldest_nvrtc_major; --major) flavors.push_back(cuda_flavor(major));
  return flavors;
}

PrimaryContext Gpu::primary() const {
  refuse_if_forked();
  const std::lock_guard lock(mutex_);
  return primary_;
}

void* Gpu::load(const std::string& binary, const std::string& entry) {
  const PrimaryContext context = primary();
  const BesideCaptures scope(context);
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
  const std::lock_guard lock(mutex_);
  if (context.id == primary_.id) held_.modules.push_back(module);
  return function;
}

std::size_t Gpu::allow_shared_memory(void* kernel) {
  const BesideCaptures scope(primary());
  auto* const function = static_cast<CUfunction>(kernel);
  int most = 0, fixed = 0;
  KILN_CUDA(driver_, cuDeviceGetAttribute, &most, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, device_);
  KILN_CUDA(driver_, cuFuncGetAttribute, &fixed, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function);
  KILN_CUDA(driver_, cuFuncSetAttribute, function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, most - fixed);
  return static_cast<std::size_t>(most - fixed);
}

void Gpu::unload_all() {
  const std::lock_guard lock(mutex_);
  if (primary_.handle == nullptr) return;
  if (!started_ || primary_.was_reset()) start();
  const BesideCaptures scope(primary_);
  // The streams that the kernels were queued on may be gone.
  driver_.require(driver_.cuCtxSynchronize(), "cuCtxSynchronize");
  for (; !held_.modules.empty(); held_.modules.pop_back()) KILN_CUDA(driver_, cuModuleUnload, held_.modules.back());
  clear_leftovers(true);
  KILN_CUDA(driver_, cuStreamSynchronize, primary_.retiring_stream);
  if (pool_ != nullptr) KILN_CUDA(driver_, cuMemPoolTrimTo, pool_, 0);
}

// Retaining it again is what revives a context that was reset. It is never released, since tensors and threads may
// need it until the process ends.
void Gpu::begin_life() {
  PrimaryContext next{.driver = &driver_, .index = primary_.index};
  KILN_CUDA(driver_, cuDevicePrimaryCtxRetain, &next.handle, device_);
  KILN_CUDA(driver_, cuCtxGetId, next.handle, &next.id);
  if (primary_.handle != nullptr) ++resets_;
  primary_ = next;
  held_ = {};
  started_ = false;
}

// Each step is kept if a later one fails, so trying again leaks nothing.
void Gpu::start() {
  if (architecture_.sm < Architecture::oldest_sm) {
    fail<DeviceError>("cuda:{} ({}) is {}, and kiln needs sm_{} or later", primary_.index, name_, architecture_.name(),
                      Architecture::oldest_sm);
  }
  if (primary_.handle == nullptr || primary_.was_reset()) begin_life();
  const BesideCaptures scope(primary_);
  for (CUstream* stream : {&primary_.prompt_stream, &primary_.retiring_stream}) {
    if (*stream == nullptr) KILN_CUDA(driver_, cuStreamCreate, stream, CU_STREAM_NON_BLOCKING);
  }
  if (has_pools_) {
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
    open_pool_to_peers();
  }
  clear_leftovers(false);
  started_ = true;
}

// A pool ignores cudaDeviceEnablePeerAccess, on which a library relies when it moves an exported tensor to another GPU.
// A peer that can't be added is no reason to refuse this GPU.
void Gpu::open_pool_to_peers() {
  for (int index = 0; index < driver_.device_count; ++index) {
    CUdevice peer = 0;
    int can_access = 0;
    KILN_CUDA(driver_, cuDeviceGet, &peer, index);
    if (peer != device_) KILN_CUDA(driver_, cuDeviceCanAccessPeer, &can_access, peer, device_);
    if (can_access == 0) continue;
    CUmemAccessDesc access{};
    access.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    access.location.id = peer;
    access.flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    driver_.cuMemPoolSetAccess(pool_, &access, 1);
  }
}

void Gpu::add_fault_slots() {
  constexpr std::size_t count = 256;
  const BesideCaptures scope(primary_);
  if (held_.unzeroed_records == nullptr)
    KILN_CUDA(driver_, cuMemHostAlloc, &held_.unzeroed_records, count * sizeof(device::FaultRecord),
              CU_MEMHOSTALLOC_DEVICEMAP);
  if (held_.unzeroed_claims == 0) KILN_CUDA(driver_, cuMemAlloc, &held_.unzeroed_claims, count * sizeof(std::uint32_t));
  CUdeviceptr mapped = 0;
  KILN_CUDA(driver_, cuMemHostGetDevicePointer, &mapped, held_.unzeroed_records, 0);
  KILN_CUDA(driver_, cuMemsetD8Async, held_.unzeroed_claims, 0, count * sizeof(std::uint32_t), primary_.prompt_stream);
  KILN_CUDA(driver_, cuStreamSynchronize, primary_.prompt_stream);
  std::memset(held_.unzeroed_records, 0, count * sizeof(device::FaultRecord));
  const FaultSlot first{static_cast<device::FaultRecord*>(std::exchange(held_.unzeroed_records, nullptr)),
                        reinterpret_cast<device::FaultRecord*>(mapped),
                        reinterpret_cast<std::uint32_t*>(std::exchange(held_.unzeroed_claims, 0))};
  for (std::size_t i = 0; i < count; ++i)
    held_.free_slots.push_back({first.on_host + i, first.on_device + i, first.claim + i});
}

std::unique_ptr<Queue> Gpu::open(void* stream) {
  const std::lock_guard lock(mutex_);
  InContext::forget_current();
  if (!started_ || primary_.was_reset()) start();
  if (held_.free_slots.empty()) add_fault_slots();
  std::unique_ptr<Queue> queue =
      make_cuda_queue(*this, primary_, pool_, static_cast<CUstream>(stream), held_.free_slots.back());
  held_.free_slots.pop_back();
  return queue;
}

void Gpu::give_back(ContextId life, FaultSlot slot) noexcept {
  const std::lock_guard lock(mutex_);
  if (life == primary_.id) held_.free_slots.push_back(slot);
}

void Gpu::leave(const Leftover& leftover) noexcept {
  // Another thread of the parent may have held the lock.
  if (was_forked()) return;
  const std::lock_guard lock(mutex_);
  leftovers_.push_back(leftover);
  if (leftover.life == primary_.id || !started_) return;
  try {
    const BesideCaptures scope(primary_);
    clear_leftovers(false);
  } catch (const DeviceError&) {
    return;  // It stays on the list.
  }
}

void Gpu::clear_leftovers(bool device_is_idle) {
  for (std::size_t i = leftovers_.size(); i-- > 0;) {
    const Leftover leftover = leftovers_[i];
    const bool of_this_life = leftover.life == primary_.id;
    if (of_this_life && !device_is_idle) continue;
    if (leftover.memory != 0) KILN_CUDA(driver_, cuMemFreeAsync, leftover.memory, primary_.retiring_stream);
    if (of_this_life && leftover.event != nullptr) KILN_CUDA(driver_, cuEventDestroy, leftover.event);
    if (of_this_life && leftover.slot.on_host != nullptr) {
      leftover.slot.on_host->acknowledged = leftover.slot.on_host->reported;
      held_.free_slots.push_back(leftover.slot);
    }
    leftovers_[i] = leftovers_.back();
    leftovers_.pop_back();
  }
}

}  // namespace kiln::detail
