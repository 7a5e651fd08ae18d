// Times cub::DeviceTransform on the benchmark's contiguous rows. peers.py builds and runs it.
// usage: cub_peer ROW...    Prints "ROW MICROSECONDS" for each row that CUB can express.
#include <cuda_fp16.h>
#include <thrust/iterator/zip_iterator.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cub/device/device_transform.cuh>
#include <cuda/functional>
#include <memory>
#include <stdexcept>
#include <string_view>
#include <type_traits>

namespace {

constexpr int warm_up_calls = 3;
constexpr int batches = 7;
constexpr int calls_per_batch = 20;

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

// Uniform in [0, 1), or fair bools.
template <class T>
__global__ void fill_random(T* data, int count, unsigned seed) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= count) return;
  unsigned bits = i + seed * 0x9e3779b9u;
  for (int round = 0; round < 3; ++round) bits = (bits ^ (bits >> 15)) * 0x2c1b3c6du;
  const float value = (bits >> 8) * 0x1p-24f;
  data[i] = static_cast<T>(std::is_same_v<T, bool> ? roundf(value) : value);
}

template <class T>
std::shared_ptr<T> random_array(int count) {
  static unsigned seed = 0;
  T* data = nullptr;
  check(cudaMalloc(&data, count * sizeof(T)));
  fill_random<<<(count + 255) / 256, 256>>>(data, count, ++seed);
  return {data, cudaFree};
}

template <class Op, class Out, class... In>
float time_us(Op op, int count, Out out, In... in) {
  // Lets CUB stage the inputs with bulk copies, its fastest way.
  const auto copyable = cuda::proclaim_copyable_arguments(op);
  const auto call = [&] { check(cub::DeviceTransform::Transform(cuda::std::make_tuple(in...), out, count, copyable)); };
  cudaEvent_t start = nullptr;
  cudaEvent_t stop = nullptr;
  check(cudaEventCreate(&start));
  check(cudaEventCreate(&stop));
  for (int i = 0; i < warm_up_calls; ++i) call();

  std::array<float, batches> batches_ms{};
  for (float& ms : batches_ms) {
    call();  // Keeps the GPU busy while the first timed call is launched.
    check(cudaEventRecord(start));
    for (int i = 0; i < calls_per_batch; ++i) call();
    check(cudaEventRecord(stop));
    check(cudaEventSynchronize(stop));
    check(cudaEventElapsedTime(&ms, start, stop));
  }
  check(cudaEventDestroy(start));
  check(cudaEventDestroy(stop));
  std::sort(batches_ms.begin(), batches_ms.end());
  return batches_ms[batches / 2] * 1000 / calls_per_batch;
}

struct Add {
  __device__ float operator()(float a, float b) const { return a + b; }
};

struct Where {
  __device__ bool operator()(bool mask, bool a, bool b) const { return mask ? a : b; }
};

struct Lerp {
  __device__ float operator()(float start, float end, float weight) const {
    return weight < 0.5f ? start + weight * (end - start) : end - (end - start) * (1 - weight);
  }
};

struct Adam {
  __device__ thrust::tuple<float, float, float> operator()(float grad, float param, float mean, float variance) const {
    mean = 0.9f * mean + 0.1f * grad;
    variance = 0.999f * variance + 0.001f * grad * grad;
    return {param - 1e-3f * mean / (sqrtf(variance) + 1e-8f), mean, variance};
  }
};

// Returns the output's own type, which CUB needs to store vectors.
template <class Op>
struct ToHalf {
  template <class... In>
  __device__ __half operator()(In... in) const {
    return Op{}(in...);
  }
};

template <class Op, class Out, class... In>
float time_map(int count) {
  return time_us(Op{}, count, random_array<Out>(count).get(), random_array<In>(count).get()...);
}

float time_misaligned_add(int count) {
  return time_us(ToHalf<Add>{}, count, random_array<__half>(count).get(), random_array<__half>(count + 1).get() + 1,
                 random_array<__half>(count).get());
}

float time_adam(int count) {
  const auto grad = random_array<float>(count);
  const auto param = random_array<float>(count);
  const auto mean = random_array<float>(count);
  const auto variance = random_array<float>(count);
  return time_us(Adam{}, count, thrust::make_zip_iterator(param.get(), mean.get(), variance.get()), grad.get(),
                 param.get(), mean.get(), variance.get());
}

struct Row {
  std::string_view name;
  float (*time)(int count);
  int count;
};

const Row rows[] = {
    {"add_f32", time_map<Add, float, float, float>, 1 << 26},
    {"where_bool", time_map<Where, bool, bool, bool, bool>, 1 << 28},
    {"lerp_f16", time_map<ToHalf<Lerp>, __half, __half, __half, __half>, 1 << 27},
    {"add_f16_f32", time_map<Add, float, __half, float>, 1 << 26},
    {"add_f16_offset1", time_misaligned_add, 1 << 27},
    {"adam_f32", time_adam, 1 << 25},
};

}  // namespace

int main(int argc, char** argv) {
  int status = 0;
  for (const Row& row : rows) {
    if (std::find(argv + 1, argv + argc, row.name) == argv + argc) continue;
    try {
      std::printf("%s %.3f\n", row.name.data(), row.time(row.count));
    } catch (const std::exception& error) {
      std::fprintf(stderr, "%s cub_us: %s\n", row.name.data(), error.what());
      status = 1;
    }
  }
  return status;
}
