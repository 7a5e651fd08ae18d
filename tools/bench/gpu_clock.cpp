#include "tools/bench/gpu_clock.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>

#include "runtime/cuda/cuda_backend.h"
#include "runtime/cuda/gpu.h"
#include "tools/bench/trial.h"

namespace kiln::bench {
namespace {

using detail::driver;

// Calls a driver function that the library itself has no use for.
#define KILN_EXTRA(name, symbol, ...) \
  driver().require(                   \
      reinterpret_cast<decltype(&(name))>(::dlsym(::dlopen("libcuda.so.1", RTLD_NOW), symbol))(__VA_ARGS__), symbol)

detail::Gpu& gpu_of(Device device) { return static_cast<detail::Gpu&>(detail::cuda_backend().processor(device)); }

Context open_context() {
  const Device device = Context().device();
  if (device.type() != DeviceType::cuda) throw DeviceError("the benchmark needs a GPU");
  KILN_CUDA(driver(), cuCtxPushCurrent, gpu_of(device).context());
  CUstream stream = nullptr;
  KILN_CUDA(driver(), cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  return Context(device, {.stream = stream});
}

}  // namespace

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values.at(values.size() / 2);
}

GpuClock::GpuClock() : context_(open_context()) {}

double GpuClock::time(const std::function<void()>& call, bool in_graph) const {
  constexpr int calls = 20;
  auto* const stream = static_cast<CUstream>(context_.stream());
  std::function<void()> batch = [&] {
    for (int i = 0; i < calls; ++i) call();
  };
  for (int i = 0; i < 3; ++i) call();
  CUgraph graph = nullptr;
  CUgraphExec replay = nullptr;
  if (in_graph) {
    KILN_EXTRA(cuStreamBeginCapture, "cuStreamBeginCapture_v2", stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
    batch();
    KILN_EXTRA(cuStreamEndCapture, "cuStreamEndCapture", stream, &graph);
    KILN_EXTRA(cuGraphInstantiateWithFlags, "cuGraphInstantiateWithFlags", &replay, graph, 0);
    batch = [&] { KILN_EXTRA(cuGraphLaunch, "cuGraphLaunch", replay, stream); };
  }
  std::array<CUevent, 2> events{};
  for (CUevent& event : events) KILN_CUDA(driver(), cuEventCreate, &event, CU_EVENT_DEFAULT);
  std::vector<double> times;
  while (times.size() < 7) {
    // So that the GPU is busy when the clock starts.
    in_graph ? batch() : call();
    KILN_CUDA(driver(), cuEventRecord, events[0], stream);
    batch();
    KILN_CUDA(driver(), cuEventRecord, events[1], stream);
    context_.synchronize();
    float milliseconds = 0;
    KILN_EXTRA(cuEventElapsedTime, "cuEventElapsedTime", &milliseconds, events[0], events[1]);
    times.push_back(milliseconds * 1e3 / calls);
  }
  for (CUevent event : events) KILN_CUDA(driver(), cuEventDestroy, event);
  if (in_graph) {
    KILN_EXTRA(cuGraphExecDestroy, "cuGraphExecDestroy", replay);
    KILN_EXTRA(cuGraphDestroy, "cuGraphDestroy", graph);
  }
  return median(times);
}

double GpuClock::copy_gigabytes_per_second() const {
  constexpr std::size_t bytes = std::size_t{1} << 29;
  const Tensor from = random_tensor(context_, DType::f32, bytes / sizeof(float), {});
  const Tensor to = context_.empty({bytes}, DType::u8);
  return 2 * bytes / 1e3 / time([&] {
           KILN_EXTRA(cuMemcpyDtoDAsync, "cuMemcpyDtoDAsync_v2", reinterpret_cast<CUdeviceptr>(to.data()),
                      reinterpret_cast<CUdeviceptr>(from.data()), bytes, static_cast<CUstream>(context_.stream()));
         });
}

std::function<void()> GpuClock::bare_launch(const std::string& source, std::uint64_t blocks, Arguments arguments,
                                            bool overlaps) const {
  detail::Gpu& gpu = gpu_of(context_.device());
  const std::string binary = detail::cuda_backend().compiler().compile({"bare", source, gpu.architecture()});
  auto* const function = static_cast<CUfunction>(gpu.load(binary, "bare"));
  static CUlaunchAttribute overlap{.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                   .value = {.programmaticStreamSerializationAllowed = 1}};
  CUlaunchConfig config{static_cast<unsigned>(blocks), 1, 1, 256, 1, 1, 0, static_cast<CUstream>(context_.stream())};
  if (overlaps && gpu.architecture().sm >= 90) {
    config.attrs = &overlap;
    config.numAttrs = 1;
  }
  return [&cuda = driver(), function, config, arguments]() mutable {
    std::array<void*, 4> addresses{arguments.data(), &arguments[1], &arguments[2], &arguments[3]};
    KILN_CUDA(cuda, cuLaunchKernelEx, &config, function, addresses.data(), nullptr);
  };
}

}  // namespace kiln::bench
