// Streams, graphs and threads that belong to the program.
#include <algorithm>
#include <latch>
#include <numeric>
#include <thread>
#include <vector>

#include "tests/guest/cudart/runtime.h"
#include "tests/support/driver.h"

namespace kiln::testing {
namespace {

using namespace ::testing;
using GpuBesideCudart = GpuTest;

std::vector<int> counting(int count) {
  std::vector<int> values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

TEST_F(GpuBesideCudart, RunsInTheOrderOfTheProgramsStreamAndLeavesItsThreadAlone) {
  beside_cudart([] {
    constexpr int count = 1 << 20;
    constexpr std::size_t bytes = count * sizeof(int);
    auto* const stream = new_stream();
    CUcontext before = nullptr, after = nullptr;
    KILN_DRIVER(cuCtxGetCurrent, &before);
    const Context ctx("cuda", {.stream = stream});
    const Tensor x = Tensor::wrap(cuda_malloc(bytes), DType::i32, {count}, "cuda");
    const Tensor index = ctx.empty({count}, DType::i32), copy = ctx.empty({count}, DType::i32);
    const Tensor delay = ctx.empty({1}, DType::i32);
    // The first round loads the kernels, for which the driver may wait.
    for (const int byte : {1, 2}) {
      KILN_CUDART(cudaMemset(index.data(), 0x7f, bytes));
      KILN_CUDART(cudaDeviceSynchronize());
      add_one_slowly(ctx, delay, 300);
      KILN_CUDART(cudaMemsetAsync(x.data(), byte, bytes, stream));
      KILN_CUDART(cudaMemsetAsync(index.data(), 0, bytes, stream));
      ctx.assign(x, x.flip(0) + 1);
      index_fill_(ctx, x, 0, index, -1);
      KILN_CUDART(cudaMemcpyAsync(copy.data(), x.data(), bytes, cudaMemcpyDeviceToDevice, stream));
      if (byte == 2) {
        EXPECT_EQ(cudaStreamQuery(stream), cudaErrorNotReady);
      }
      std::vector<int> expected(count, byte * 0x01010101 + 1);
      expected[0] = -1;
      EXPECT_TRUE(ctx.download<int>(copy) == expected) << "round " << byte;
    }
    KILN_DRIVER(cuCtxGetCurrent, &after);
    EXPECT_EQ(after, before);
  });
}

TEST_F(GpuBesideCudart, AContextAndItsStreamMayGoWithWorkInFlight) {
  beside_cudart([] {
    const Context reader = context({.stream = new_stream()});
    const Tensor total = reader.upload(std::vector<int>(256, 0), {256});
    for (const int milliseconds : {0, 500}) {
      auto* const stream = new_stream();
      Tensor survivor;
      {
        const Context ctx = context({.stream = stream});
        survivor = ctx.upload(std::vector<int>(256, 10), {256});
        add_one_slowly(ctx, survivor, milliseconds);
        ctx.assign(total, total + survivor);
      }
      if (milliseconds > 0) {
        EXPECT_EQ(cudaStreamQuery(stream), cudaErrorNotReady);
      }
      KILN_CUDART(cudaStreamDestroy(stream));
      survivor = Tensor();
      // This would be given the survivor's memory if that had been freed too soon.
      const Tensor bystander = reader.upload(std::vector<int>(256, -1), {256});
      KILN_CUDART(cudaDeviceSynchronize());
      EXPECT_THAT(reader.download<int>(bystander), Each(-1));
    }
    EXPECT_THAT(reader.download<int>(total), Each(22));
  });
}

TEST_F(GpuBesideCudart, ATensorIsNotReusedUnderAnotherThreadsPerThreadStream) {
  beside_cudart([] {
    const Context ctx = context({.stream = cudaStreamPerThread});
    const Tensor copy = ctx.upload(std::vector<int>(256, 0), {256});
    for (const int milliseconds : {0, 300}) {
      Tensor dropped;
      std::latch queued(1), finished(1);
      const std::jthread worker([&] {
        dropped = ctx.upload(std::vector<int>(256, 10), {256});
        add_one_slowly(ctx, dropped, milliseconds);
        ctx.assign(copy, dropped);
        queued.count_down();
        finished.wait();
      });
      queued.wait();
      dropped = Tensor();
      const Tensor bystander = ctx.empty({256}, DType::i32);
      KILN_CUDART(cudaMemsetAsync(bystander.data(), 0, 256 * sizeof(int), cudaStreamPerThread));
      KILN_CUDART(cudaDeviceSynchronize());
      finished.count_down();
      EXPECT_THAT(ctx.download<int>(copy), Each(11));
      EXPECT_THAT(ctx.download<int>(bystander), Each(0));
    }
  });
}

// A whole life of a context, unless it is given one, with a kernel that nobody has loaded.
void keep_calling(const std::optional<Context>& shared, cudaStream_t stream, int seed) {
  try {
    const Kernel bump = elementwise(unique_name("bump"), "int step -> inout int x", "x += step;");
    for (int round = 0; round < 20; ++round) {
      const Context ctx = shared ? *shared : context({.stream = stream});
      const Tensor x = ctx.upload(std::vector<int>(1 << 17, seed), {1 << 17});
      bump(ctx, round, x);
      ctx.assign(x, x.flip(0) + 1);
      index_fill_(ctx, x, 0, ctx.upload(std::vector<int>{5}, {1}), seed + round + 1);
      EXPECT_TRUE(ctx.download<int>(x) == std::vector<int>(1 << 17, seed + round + 1)) << "thread " << seed;
    }
  } catch (const std::exception& error) {
    ADD_FAILURE() << "thread " << seed << " threw: " << error.what();
  }
}

std::vector<cudaStream_t> new_streams(int count) {
  std::vector<cudaStream_t> streams(count);
  std::ranges::generate(streams, new_stream);
  return streams;
}

// One for each stream, though every other one shares a context on the first.
std::vector<std::jthread> start_callers(const std::vector<cudaStream_t>& streams) {
  const Context shared = context({.stream = streams[0]});
  std::vector<std::jthread> threads(streams.size());
  for (int i = 0; i < std::ssize(streams); ++i)
    threads[i] = std::jthread(keep_calling, i % 2 == 0 ? std::optional(shared) : std::nullopt, streams[i], i);
  return threads;
}

TEST_F(GpuBesideCudart, SixteenThreadsGetTheirOwnResults) {
  beside_cudart([] { start_callers(new_streams(16)); });
}

// Every family of op, each on integers so that results repeat exactly.
struct EveryOp {
  explicit EveryOp(const Context& ctx)
      : x(ctx.upload(counting(512 * 512), {512, 512})),
        y(ctx.upload(counting(512 * 512), {512, 512})),
        order(ctx.upload(counting(512), {512}).flip(0)) {}

  void run(const Context& ctx) const {
    const Tensor grid = order.expand({512, 512});
    ctx.assign(x, where(x > 5000, x - x.transpose(0, 1), 3));
    ctx.assign(y, y + index_select(x + 1, 0, order) + gather(x, 1, grid) + take(x, grid));
    masked_fill_(ctx, y, y > 400000, 7);
    index_fill_(ctx, x, 1, order.slice(0, 0, 3), 9);
    index_copy_(ctx, x, 0, order, x + y);
    index_add_(ctx, y, 1, order, x);
    scatter_(ctx, x, 1, grid, y);
    scatter_add_(ctx, y, 1, grid, x + 1);
    scatter_reduce_(ctx, x, 1, grid, y, "amax");
    elementwise("mix", "T table[], int i -> inout T v", "v ^= table(i, coord(0));")(ctx, y, order, y);
  }

  Tensor x, y, order;
};

TEST_F(GpuBesideCudart, EveryOpIsCapturedColdAndReplayedWhileOtherThreadsCall) {
  beside_cudart([] {
    auto* const stream = new_stream();
    const Context ctx = context({.stream = stream});
    const EveryOp replayed(ctx), direct(ctx);
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    const std::vector<cudaStream_t> streams = new_streams(4);
    KILN_CUDART(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    {
      const std::vector<std::jthread> callers = start_callers(streams);
      replayed.run(ctx);
    }
    KILN_CUDART(cudaStreamEndCapture(stream, &graph));
    KILN_CUDART(cudaGraphInstantiateWithFlags(&executable, graph, 0));
    std::vector<int> last = counting(512 * 512);
    EXPECT_TRUE(ctx.download<int>(replayed.y) == last) << "capturing ran something";

    const std::vector<std::jthread> callers = start_callers(streams);
    for (int replay = 0; replay < 5; ++replay) {
      KILN_CUDART(cudaGraphLaunch(executable, stream));
      direct.run(ctx);
      const std::vector<int> y = ctx.download<int>(replayed.y);
      EXPECT_TRUE(y != last) << "replay " << replay;
      EXPECT_TRUE(y == ctx.download<int>(direct.y)) << "replay " << replay;
      EXPECT_TRUE(ctx.download<int>(replayed.x) == ctx.download<int>(direct.x)) << "replay " << replay;
      last = y;
    }
  });
}

}  // namespace
}  // namespace kiln::testing
