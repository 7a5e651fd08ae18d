#include "runtime/cuda/cuda_backend.h"

#include "cache/once_map.h"
#include "core/text.h"
#include "runtime/cuda/gpu.h"
#include "runtime/cuda/nvrtc_compiler.h"

namespace kiln::detail {
namespace {

Gpu& gpu_at(int index) {
  static auto& gpus = *new cache::OnceMap<int, std::unique_ptr<Gpu>>;
  return *gpus.get(index, [&] { return std::make_unique<Gpu>(driver(), index); });
}

std::string gpu_list() {
  std::vector<std::string> items;
  for (const GpuInfo& gpu : list_gpus())
    items.push_back(text("cuda:{} ({}, {})", items.size(), gpu.name, gpu.architecture.name()));
  return joined(items);
}

std::optional<int> current_index(const Driver& cuda) {
  CUcontext context = nullptr;
  KILN_CUDA(cuda, cuCtxGetCurrent, &context);
  if (context == nullptr) return std::nullopt;
  CUdevice current = 0;
  const CUresult result = cuda.cuCtxGetDevice(&current);
  // A context stays current after cudaDeviceReset, but can't be asked anything.
  if (result == CUDA_ERROR_CONTEXT_IS_DESTROYED) {
    for (int index = 0; index < cuda.device_count; ++index) {
      if (gpu_at(index).context() == context) return index;
    }
    return std::nullopt;
  }
  cuda.require(result, "cuCtxGetDevice");
  for (int index = 0; index < cuda.device_count; ++index) {
    CUdevice device = 0;
    KILN_CUDA(cuda, cuDeviceGet, &device, index);
    if (device == current) return index;
  }
  return std::nullopt;
}

class CudaBackend final : public Backend {
 public:
  Device resolve(int index) override {
    const Driver& cuda = driver();
    if (index >= cuda.device_count) fail<DeviceError>("there is no cuda:{}; the GPUs are: {}", index, gpu_list());
    const std::optional<int> chosen = index >= 0 ? index : cuda.device_count == 1 ? 0 : current_index(cuda);
    if (!chosen)
      fail<DeviceError>("\"cuda\" is ambiguous, since this thread has no current device; name one of: {}", gpu_list());
    return Device(DeviceType::cuda, *chosen);
  }

  std::optional<Device> preferred() override {
    const Driver* cuda = find_driver().driver;
    if (cuda == nullptr) return std::nullopt;
    return Device(DeviceType::cuda, current_index(*cuda).value_or(0));
  }

  Processor& processor(Device resolved) override { return gpu_at(resolved.index()); }
  const Compiler& compiler() override { return nvrtc_compiler(); }
};

}  // namespace

Backend& cuda_backend() {
  static auto& backend = *new CudaBackend;
  return backend;
}

std::vector<GpuInfo> list_gpus() {
  std::vector<GpuInfo> gpus;
  gpus.reserve(static_cast<std::size_t>(driver().device_count));
  for (int index = 0; index < driver().device_count; ++index)
    gpus.push_back({gpu_at(index).name(), gpu_at(index).architecture()});
  return gpus;
}

}  // namespace kiln::detail
