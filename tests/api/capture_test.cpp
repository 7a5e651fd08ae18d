// Graphs that a context records and replays.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <thread>

#include "tests/support/device.h"

namespace kiln::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

struct CountingAllocator : ExactAllocator {
  void* allocate(std::size_t bytes, Device device, void* stream) override {
    ++blocks;
    return ExactAllocator::allocate(bytes, device, stream);
  }
  void deallocate(void* data, std::size_t bytes, Device device, void* stream) noexcept override {
    ExactAllocator::deallocate(data, bytes, device, stream);
    --blocks;
  }
  // A GPU gives a graph's memory back on another thread.
  [[nodiscard]] int blocks_in_the_end() const {
    for (int tries = 0; blocks > 0 && tries < 1000; ++tries) std::this_thread::sleep_for(std::chrono::milliseconds(10));
    return blocks;
  }
  std::atomic<int> blocks = 0;
};

TEST(Capture, RunsNothingAndEachLaunchRunsAllInOrder) {
  const Context ctx = context();
  const Tensor x = ctx.upload(std::vector<float>{1, 2, 3}, {3});
  const RawKernel bump = raw("bump", "__global__ void bump(float* x, float by) { x[threadIdx.x] += by; }");
  const Graph graph = ctx.capture([&] {
    ctx.assign(x, x.flip(0) * 2);
    bump(ctx, {.block = {2}}, x, 1.0F);
  });
  EXPECT_THAT(ctx.download<float>(x), ElementsAre(1, 2, 3));
  graph.launch();
  graph.launch();
  EXPECT_THAT(ctx.download<float>(x), ElementsAre(5, 11, 14));
  ctx.capture([] {}).launch();
}

TEST(Capture, KeepsItsContextTensorsAndOneScratchUntilItGoes) {
  const auto memory = std::make_shared<CountingAllocator>();
  std::optional<Graph> graph;
  {
    const Context reader = context();
    const Tensor out = reader.zeros({100}, DType::f32);
    {
      const Context ctx = context({.allocator = memory});
      const Tensor x = ctx.full({100}, 1, DType::f32);
      graph = ctx.capture([&] {
        for (int call = 0; call < 5; ++call) ctx.assign(x, x.flip(0) + 1);
        ctx.assign(out, x);
      });
    }
    EXPECT_EQ(memory->blocks, 2);
    graph->launch();
    graph.reset();
    EXPECT_THAT(reader.download<float>(out), Each(6));
  }
  EXPECT_EQ(memory->blocks_in_the_end(), 0);
}

TEST(Capture, ChecksIndicesAtEachLaunch) {
  const Context ctx = context();
  const Tensor x = ctx.zeros({3}, DType::f32), index = ctx.full({2000}, 3, DType::i64);
  const Graph graph = ctx.capture([&] { index_add_(ctx, x, 0, index, 1.0); });
  graph.launch();
  EXPECT_TRUE(fault_of(ctx));
  ctx.assign(index, 1);
  graph.launch();
  EXPECT_THAT(ctx.download<float>(x), ElementsAre(0, 2000, 0));
}

TEST(Capture, RefusesWhatItCannotRecordAndStaysWhole) {
  const Context ctx = context(), other = context();
  const Tensor x = ctx.zeros({1}, DType::f32);
  const Graph inner = ctx.capture([] {});
  const Graph graph = ctx.capture([&] {
    EXPECT_THROW(static_cast<void>(ctx.eval(x + 1)), DeviceError);
    EXPECT_THROW(static_cast<void>(ctx.download<float>(x)), DeviceError);
    EXPECT_THROW(ctx.synchronize(), DeviceError);
    EXPECT_THROW(other.assign(x, 5), DeviceError);
    EXPECT_THROW(static_cast<void>(other.capture([] {})), DeviceError);
    EXPECT_THROW(inner.launch(), DeviceError);
    ctx.assign(x, x + 1);
  });
  graph.launch();
  EXPECT_THAT(ctx.download<float>(x), ElementsAre(1));
}

TEST(Capture, EndsWithAnErrorAndLeavesOtherThreadsAlone) {
  const Context ctx = context();
  const Tensor x = ctx.zeros({1}, DType::f32);
  const auto calls = [&] {
    ctx.assign(x, 7);
    std::jthread([&] { ctx.assign(x, x + 1); }).join();
    throw std::runtime_error("the caller's own");
  };
  EXPECT_THROW(static_cast<void>(ctx.capture(calls)), std::runtime_error);
  EXPECT_THAT(ctx.download<float>(ctx.eval(x + 1)), ElementsAre(2));
}

}  // namespace
}  // namespace kiln::testing
