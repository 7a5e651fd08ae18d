// What a graph keeps, and for how long.
#include <thread>
#include <vector>

#include "tests/guest/cudart/runtime.h"

namespace kiln::testing {
namespace {

using namespace ::testing;
using GpuGraph = GpuTest;

constexpr std::int64_t mebibyte = 1 << 20;

cudaGraphExec_t capture(cudaStream_t stream, const std::function<void()>& calls) {
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  KILN_CUDART(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  calls();
  KILN_CUDART(cudaStreamEndCapture(stream, &graph));
  KILN_CUDART(cudaGraphInstantiateWithFlags(&executable, graph, 0));
  KILN_CUDART(cudaGraphDestroy(graph));
  return executable;
}

TEST_F(GpuGraph, SharesScratchBetweenItsCallsAndGivesItBackWhenItGoes) {
  beside_cudart([] {
    auto* const stream = new_stream();
    const Context ctx = context({.stream = stream});
    const Tensor x = ctx.empty({64 * mebibyte}, DType::i32);
    ctx.assign(x, 0);
    ctx.synchronize();
    const std::int64_t before = free_device_bytes();
    auto* const graph = capture(stream, [&] {
      for (int i = 0; i < 20; ++i) ctx.assign(x, x.flip(0) + 1);
    });
    KILN_CUDART(cudaGraphLaunch(graph, stream));
    EXPECT_THAT(ctx.download<int>(x.slice(0, 0, 1000)), Each(20));
    EXPECT_THAT(before - free_device_bytes(), AllOf(Gt(200 * mebibyte), Lt(400 * mebibyte)));
    KILN_CUDART(cudaGraphExecDestroy(graph));
    for (int tries = 0; tries < 1000 && before - free_device_bytes() >= 100 * mebibyte; ++tries)
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    EXPECT_LT(before - free_device_bytes(), 100 * mebibyte);
  });
}

TEST_F(GpuGraph, OutlivesItsContextAndTouchesNothingOfLaterOnes) {
  const auto scenario = [] {
    auto* const stream = new_stream();
    const Context later = context({.stream = stream});
    const Tensor x = later.upload(std::vector<int>(mebibyte, 1), {mebibyte});
    const Tensor bad = later.upload(std::vector<int>{-7}, {1});
    std::optional<Context> ctx = context({.stream = stream});
    auto* const graph = capture(stream, [&] {
      ctx->assign(x, x.flip(0) + 1);
      index_add_(*ctx, x, 0, bad, 1);
    });
    ctx.reset();
    const Context newest = context({.stream = stream});
    std::vector<Tensor> sevens(8);
    for (Tensor& seven : sevens) seven = newest.eval(x + 6);
    KILN_CUDART(cudaGraphLaunch(graph, stream));
    for (const Tensor& seven : sevens) EXPECT_TRUE(newest.download<int>(seven) == std::vector<int>(mebibyte, 7));
    EXPECT_TRUE(later.download<int>(x) == std::vector<int>(mebibyte, 2));
    KILN_CUDART(cudaGraphExecDestroy(graph));
    std::this_thread::sleep_for(std::chrono::seconds(2));
  };
  beside_cudart(scenario, "IndexError unreported: index_add_: index -7");
}

TEST_F(GpuGraph, IsCapturedWholeWhileAFaultWaitsForTheNextCall) {
  beside_cudart([] {
    auto* const stream = new_stream();
    const Context ctx = context({.stream = stream});
    const Tensor x = ctx.upload(std::vector<int>{1, 2}, {2});
    index_add_(ctx, x, 0, x, 1);
    KILN_CUDART(cudaStreamSynchronize(stream));
    auto* const graph = capture(stream, [&] { ctx.assign(x, x + 1); });
    EXPECT_THROW(ctx.assign(x, 0), IndexError);
    KILN_CUDART(cudaGraphLaunch(graph, stream));
    EXPECT_THAT(ctx.download<int>(x), ElementsAre(2, 3));
  });
}

}  // namespace
}  // namespace kiln::testing
