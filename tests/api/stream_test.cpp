// The caller's CUDA stream: calls don't wait for it, and they can be captured in a graph and replayed.

#include <gmock/gmock.h>

#include <chrono>
#include <functional>
#include <optional>
#include <semaphore>
#include <thread>
#include <vector>

#include <kiln/kiln.h>

#include "tests/support/buffer.h"
#include "tests/support/driver.h"

namespace kiln::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

class GpuStream : public GpuTest {
 protected:
  void SetUp() override {
    GpuTest::SetUp();
    if (IsSkipped()) return;
    current_.emplace(device());
    KILN_DRIVER(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  }

  void TearDown() override {
    if (stream == nullptr) return;
    KILN_DRIVER(cuStreamSynchronize, stream);
    KILN_DRIVER(cuStreamDestroy, stream);
  }

  CUstream stream = nullptr;

 private:
  std::optional<CurrentGpu> current_;
};

// Holds up a stream for as long as it lives. It gives way in the end, so that a call that waits fails and doesn't hang.
class Roadblock {
 public:
  explicit Roadblock(CUstream stream) : stream_(stream) { KILN_DRIVER(cuLaunchHostFunc, stream, &hold, this); }
  Roadblock(const Roadblock&) = delete;
  Roadblock& operator=(const Roadblock&) = delete;
  ~Roadblock() {
    lifted_.release();
    KILN_DRIVER(cuStreamSynchronize, stream_);
    EXPECT_FALSE(gave_way_) << "a call waited for the stream";
  }

 private:
  static void hold(void* data) {
    auto& self = *static_cast<Roadblock*>(data);
    self.gave_way_ = !self.lifted_.try_acquire_for(std::chrono::seconds(30));
  }

  CUstream stream_;
  std::binary_semaphore lifted_{0};
  bool gave_way_ = false;
};

TEST_F(GpuStream, IsNotWaitedForByOpsOrByCheck) {
  const Context ctx = context({.stream = stream});
  const Tensor x = tensor_of<int>(ctx, {1, 2, 3});
  const Tensor index = tensor_of<int>(ctx, {0});
  const auto calls = [&] {
    index_fill_(ctx, x, 0, index, 1);
    ctx.assign(x, ctx.eval(x + 10));
    ctx.assign(x, x.flip(0));
  };
  // The driver may wait when it loads a module.
  calls();
  ctx.assign(index, 3);
  {
    const Roadblock roadblock(stream);
    calls();
    EXPECT_NO_THROW(ctx.check());
  }
  EXPECT_THROW(ctx.check(), IndexError);
  EXPECT_THAT(ctx.download<int>(x), ElementsAre(21, 22, 23));
}

TEST_F(GpuStream, RunsTheCallsQueuedBehindAFaultAndReportsTheEarliest) {
  const Context ctx = context({.stream = stream});
  const Tensor x = tensor_of<int>(ctx, {1, 2, 3}), one = tensor_of<int>(ctx, {1, 1});
  const Tensor first = tensor_of<int>(ctx, {0, 9}), later = tensor_of<int>(ctx, {2, 8});
  index_fill_(ctx, x, 0, one, 2);
  index_add_(ctx, x, 0, one, 0);
  ctx.assign(x, x + 0);
  {
    const Roadblock roadblock(stream);
    index_fill_(ctx, x, 0, first, -1);
    index_fill_(ctx, x, 0, one, 20);
    for (int call = 0; call < 100; ++call) index_add_(ctx, x, 0, later, 1000);
    ctx.assign(x, x + 100);
  }
  EXPECT_THAT([&] { ctx.check(); }, ::testing::ThrowsMessage<IndexError>(::testing::HasSubstr("index 9")));
  EXPECT_THAT(ctx.download<int>(x), ElementsAre(101, 120, 103));
}

TEST_F(GpuStream, KeepsADroppedTensorForTheWorkQueuedOnIt) {
  const Context ctx = context({.stream = stream});
  const Tensor total = tensor_of(ctx, std::vector<int>(4096, 0));
  const auto add_temporary = [&](int value) {
    const Tensor temporary = ctx.empty({4096}, DType::i32);
    ctx.assign(temporary, value);
    ctx.assign(total, total + temporary);
  };
  add_temporary(0);
  ctx.synchronize();
  {
    const Roadblock roadblock(stream);
    for (int value = 1; value <= 10; ++value) add_temporary(value);
  }
  EXPECT_THAT(ctx.download<int>(total), Each(55));
}

class Graph {
 public:
  // Global is the strictest mode: it forbids the most driver calls while the capture lasts.
  Graph(CUstream stream, const std::function<void()>& calls) : stream_(stream) {
    KILN_DRIVER(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
    EXPECT_NO_THROW(calls());
    CUgraph graph = nullptr;
    KILN_DRIVER(cuStreamEndCapture, stream, &graph);
    KILN_DRIVER(cuGraphInstantiateWithFlags, &executable_, graph, 0);
    KILN_DRIVER(cuGraphDestroy, graph);
  }
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph() { KILN_DRIVER(cuGraphExecDestroy, executable_); }

  void replay() const { KILN_DRIVER(cuGraphLaunch, executable_, stream_); }

 private:
  CUstream stream_;
  CUgraphExec executable_ = nullptr;
};

using GpuGraph = GpuStream;

TEST_F(GpuGraph, CapturesACallWhoseKernelIsNotCompiledYet) {
  const Context ctx = context({.stream = stream});
  const Kernel bump = elementwise(unique_name("bump"), "int step -> inout int x", "x += step;");
  const Tensor x = tensor_of<int>(ctx, {1, 2});
  const Graph graph(stream, [&] { bump(ctx, 10, x); });
  EXPECT_THAT(ctx.download<int>(x), ElementsAre(1, 2));
  graph.replay();
  graph.replay();
  EXPECT_THAT(ctx.download<int>(x), ElementsAre(21, 22));
}

TEST_F(GpuGraph, ReplaysALerpThatNeedsScratch) {
  constexpr std::int64_t size = 5000;
  const Context ctx = context({.stream = stream});
  const Tensor x = tensor_of(ctx, iota(size), DType::f64);
  const Graph graph(stream, [&] { ctx.assign(x, lerp(x, x.flip(0), 0.25)); });
  std::vector<double> expected = ctx.download<double>(x);
  for (int replay = 0; replay < 3; ++replay) {
    // This would be given the graph's scratch if that had gone back to the pool.
    const Tensor bystander = tensor_of(ctx, std::vector<double>(size, -1));
    graph.replay();
    const std::vector<double> before = expected;
    for (std::int64_t i = 0; i < size; ++i) expected[i] = 0.75 * before[i] + 0.25 * before[size - 1 - i];
    EXPECT_EQ(ctx.download<double>(x), expected);
    EXPECT_THAT(ctx.download<double>(bystander), Each(-1));
  }
}

TEST_F(GpuGraph, ReplaysAMapThatCopiesAnInputFirst) {
  const Context ctx = context({.stream = stream});
  const Layout layout = dense(DType::f32, {13, 55, 59, 25});
  const Values zeros(layout.numel());
  const Buffer a(ctx, layout.stored({0, 3, 1, 2}).flipped(1), zeros),
      b(ctx, layout.stored({2, 1, 3, 0}).flipped(3), zeros);
  const Buffer c(ctx, layout.stored({2, 3, 0, 1}).shifted(5), zeros), z(ctx, layout.flipped(0), zeros);
  const Kernel mix = elementwise("mix", "T a, T b, T c, T old -> inout T z", "z += a - b + c * (coord(1) % 2) - old;");
  const auto call = [&](const Context& in, const Tensor& out) {
    mix(in, a.tensor(), b.tensor(), c.tensor(), out.flip(2), out);
  };
  ASSERT_GT(explain("sm_90", [&](const Context& dry) { call(dry, z.tensor()); }).size(), 1U);
  const Graph graph(stream, [&] { call(ctx, z.tensor()); });
  const Kernel pattern =
      elementwise("pattern", "int period -> T y", "y = (coord(0) + coord(1) * coord(2) + coord(3)) % period;");
  const Tensor expected = ctx.eval(z.tensor());
  for (const int period : {7, 11}) {
    pattern(ctx, period, a.tensor());
    pattern(ctx, period + 1, b.tensor());
    pattern(ctx, period + 2, c.tensor());
    // This would be given the graph's scratch if that had gone back to the pool.
    const Tensor bystander = tensor_of(ctx, std::vector<float>(layout.numel(), -1));
    graph.replay();
    call(ctx, expected);
    EXPECT_TRUE(ctx.download<float>(z.tensor()) == ctx.download<float>(expected));
    EXPECT_THAT(ctx.download<float>(bystander), Each(-1));
  }
}

TEST_F(GpuGraph, ReplaysEveryFamilyWhileAnotherThreadKeepsCalling) {
  const Context ctx = context({.stream = stream});
  const Tensor x = ctx.empty({64, 40000}, DType::f32);
  const Tensor index = tensor_of(ctx, iota(64));
  const std::vector<Expr> calls = {sum(x),
                                   var(x, {0}),
                                   softmax(x, 1),
                                   cumsum(x.reshape({-1}), 0),
                                   x.transpose(0, 1) + 1,
                                   index_select(x - amax(x, {1}, true), 0, index)};
  std::vector<Tensor> results;
  results.reserve(calls.size());
  for (const Expr& call : calls) results.push_back(ctx.empty(call.shape(), DType::f32));
  const Tensor doubled = ctx.empty(x.shape(), DType::f32);

  const std::jthread bystander([](const std::stop_token& stop) {
    const CurrentGpu current(device());
    CUstream own = nullptr;
    KILN_DRIVER(cuStreamCreate, &own, CU_STREAM_NON_BLOCKING);
    for (const Context other = context({.stream = own}); !stop.stop_requested();) {
      const Tensor ones = other.empty({100000}, DType::i32);
      other.assign(ones, 1);
      ASSERT_THAT(values_of<int>(other, sum(ones)), ElementsAre(100000));
    }
    KILN_DRIVER(cuStreamDestroy, own);
  });
  const Graph graph(stream, [&] {
    for (std::size_t i = 0; i < calls.size(); ++i) ctx.assign(results[i], calls[i]);
    ctx.assign(doubled, x);
    index_add_(ctx, doubled, 0, index, x);
  });
  for (const int period : {7, 11}) {
    elementwise("pattern", "int period -> T y", "y = (coord(0) + coord(1)) % period;")(ctx, period, x);
    graph.replay();
    for (std::size_t i = 0; i < calls.size(); ++i)
      EXPECT_TRUE(ctx.download<float>(results[i]) == values_of<float>(ctx, calls[i])) << "call " << i;
    EXPECT_TRUE(ctx.download<float>(doubled) == values_of<float>(ctx, x * 2));
  }
}

TEST_F(GpuGraph, ReportsABadIndexInOneReplayAndRunsTheNext) {
  const Context ctx = context({.stream = stream});
  for (const int count : {1, 100000}) {
    const Tensor x = tensor_of<std::int16_t>(ctx, {1, 1, 1});
    const Tensor index = ctx.empty({count}, DType::u16);
    const Graph graph(stream, [&] { index_fill_(ctx, x, 0, index, -1); });
    const auto replay_with = [&](int others, int last) {
      ctx.assign(index, others);
      ctx.assign(index.select(0, -1), last);
      graph.replay();
    };

    replay_with(0, 0);
    EXPECT_THAT(ctx.download<int>(x), ElementsAre(-1, 1, 1));
    for (const int bad : {100, 3}) {
      {
        const Roadblock roadblock(stream);
        replay_with(1, bad);
        replay_with(2, 2);
      }
      const std::optional<IndexError> fault = fault_of(ctx);
      ASSERT_TRUE(fault);
      EXPECT_EQ(fault->op(), "index_fill_");
      EXPECT_EQ(fault->index(), bad);
      EXPECT_EQ(fault->position(), count - 1);
      EXPECT_THAT(ctx.download<int>(x), ElementsAre(-1, 1, -1));
    }
    replay_with(1, 1);
    EXPECT_THAT(ctx.download<int>(x), Each(-1));
  }
}

}  // namespace
}  // namespace kiln::testing
