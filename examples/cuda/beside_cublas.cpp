// A layer, relu((x - 1) / 2 * W + b), in a program that has its own memory, stream and cuBLAS handle. It runs once as
// plain calls, and once more as a CUDA graph.
#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <kiln/kiln.h>

#include <algorithm>
#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

using kiln::DType;
using kiln::Tensor;

constexpr int rows = 64, inputs = 32, outputs = 16;

void require(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

void require(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) throw std::runtime_error(cublasGetStatusString(status));
}

// Small integers, so that every sum is exact.
std::vector<float> pattern(int count, int period) {
  std::vector<float> values(count);
  for (int i = 0; i < count; ++i) values[i] = static_cast<float>(i % period) - 2;
  return values;
}

std::vector<float> on_the_host(const std::vector<float>& x, const std::vector<float>& w, const std::vector<float>& b) {
  std::vector<float> y;
  for (int row = 0; row < rows; ++row) {
    for (int out = 0; out < outputs; ++out) {
      float sum = b[out];
      for (int in = 0; in < inputs; ++in) sum += (x[row * inputs + in] - 1) / 2 * w[in * outputs + out];
      y.push_back(std::max(sum, 0.0F));
    }
  }
  return y;
}

bool run(cudaStream_t stream, cublasHandle_t blas, float* x_memory, float* y_memory) {
  const kiln::Context ctx("cuda", {.stream = stream});
  const std::vector<float> weights = pattern(inputs * outputs, 5), bias = pattern(outputs, 7);
  // kiln reads the program's memory, and cuBLAS reads kiln's.
  const Tensor x = Tensor::wrap(x_memory, DType::f32, {rows, inputs}, ctx.device());
  const Tensor y = Tensor::wrap(y_memory, DType::f32, {rows, outputs}, ctx.device());
  const Tensor w = ctx.upload(weights, {inputs, outputs});
  const Tensor b = ctx.upload(bias, {outputs});

  // All three are queued on one stream, so nothing waits in between.
  const auto layer = [&] {
    const float one = 1, zero = 0;
    ctx.assign(x, (x - 1) / 2);
    require(cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, outputs, rows, inputs, &one,
                        static_cast<const float*>(w.data()), outputs, x_memory, inputs, &zero, y_memory, outputs));
    ctx.assign(y, kiln::relu(y + b));
  };
  const auto is_right = [&](const std::string& how, int period, const auto& queue_layer) {
    const std::vector<float> batch = pattern(rows * inputs, period);
    require(cudaMemcpyAsync(x_memory, batch.data(), batch.size() * sizeof(float), cudaMemcpyHostToDevice, stream));
    queue_layer();
    const bool right = ctx.download<float>(y) == on_the_host(batch, weights, bias);
    std::cout << how << (right ? ": the same as on the host\n" : ": NOT the same as on the host\n");
    return right;
  };
  const bool calls_are_right = is_right("plain calls", 11, layer);

  cudaGraph_t graph = nullptr;
  cudaGraphExec_t replay = nullptr;
  require(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  layer();
  require(cudaStreamEndCapture(stream, &graph));
  require(cudaGraphInstantiateWithFlags(&replay, graph, 0));
  const bool graph_is_right = is_right("a graph", 13, [&] { require(cudaGraphLaunch(replay, stream)); });
  require(cudaGraphExecDestroy(replay));
  require(cudaGraphDestroy(graph));
  return calls_are_right && graph_is_right;
}

}  // namespace

int main() {
  if (kiln::Context().device().type() != kiln::DeviceType::cuda) {
    std::cout << "This example needs a GPU.\n";
    return 77;
  }
  cudaStream_t stream = nullptr;
  cublasHandle_t blas = nullptr;
  void* x = nullptr;
  void* y = nullptr;
  require(cudaMalloc(&x, sizeof(float) * rows * inputs));
  require(cudaMalloc(&y, sizeof(float) * rows * outputs));
  require(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  require(cublasCreate(&blas));
  require(cublasSetStream(blas, stream));

  const bool right = run(stream, blas, static_cast<float*>(x), static_cast<float*>(y));

  require(cublasDestroy(blas));
  require(cudaStreamDestroy(stream));
  require(cudaFree(x));
  require(cudaFree(y));
  return right ? 0 : 1;
}
