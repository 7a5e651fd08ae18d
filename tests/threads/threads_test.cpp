// Sixteen threads, on the cpu device and on three fake GPUs. The `threads` preset runs this under ThreadSanitizer.
#include <gtest/gtest.h>

#include <atomic>
#include <functional>
#include <latch>
#include <optional>
#include <thread>
#include <vector>

#include <kiln/kiln.h>

#include "tests/fake_driver/fake_cuda.h"
#include "tests/support/scratch_directory.h"
#include "tests/support/workout.h"

namespace kiln::testing {
namespace {

constexpr int thread_count = 16;

void on_every_thread(const std::function<void(int)>& work) {
  std::latch ready(thread_count);
  std::vector<std::jthread> threads(thread_count);
  for (int i = 0; i < thread_count; ++i) {
    threads[i] = std::jthread([&, i] {
      ready.arrive_and_wait();
      work(i);
    });
  }
}

class Threads : public ::testing::TestWithParam<std::vector<const char*>> {
 protected:
  static void SetUpTestSuite() {
    [[maybe_unused]] static const bool plugged_in = (fake_cuda::set_devices({90, 80, 90}), true);
  }

  // Each test starts cold, with every setting that keeps state of its own.
  Threads() {
    reconfigure([&](Settings& settings) {
      settings.cache_dir = directory_.path() / "cache";
      settings.dump = directory_.path() / "dump";
      settings.record = directory_.path() / "calls.jsonl";
    });
  }
  ~Threads() override {
    for (const char* name : GetParam()) unload_kernels(name);
  }

  static Device device_of(int thread) { return GetParam()[thread % GetParam().size()]; }
  // The fake GPUs run nothing.
  static bool computes() { return device_of(0).type() == DeviceType::cpu; }

  // Kernels of its own and shared ones, scratch, tensors that come and go, and the error record.
  void call_repeatedly(int thread, const std::function<Context()>& context_for_round) const {
    for (int round = 0; round < 20; ++round) {
      const Context ctx = context_for_round();
      const Tensor x = ctx.upload(std::vector<int>(64, thread), {64});
      scale_(ctx, thread % 2 + 2, x);
      ctx.assign(x, x.flip(0) + round);
      const int expected = computes() ? thread * (thread % 2 + 2) + round : thread;
      index_fill_(ctx, x, 0, ctx.upload(std::vector<int>{63}, {1}), expected);
      EXPECT_EQ(ctx.download<int>(x), std::vector<int>(64, expected));
    }
  }

 private:
  const Kernel scale_ = elementwise("scale", "constexpr int k -> inout int x", "x *= k;");
  ScratchDirectory directory_;
};

TEST_P(Threads, MakeTheirOwnContextsColdAndWarm) {
  on_every_thread([&](int thread) { call_repeatedly(thread, [&] { return Context(device_of(thread)); }); });
}

TEST_P(Threads, ShareContextsWhileSettingsChange) {
  std::vector<Context> contexts;
  for (const char* name : GetParam()) contexts.emplace_back(name);
  on_every_thread([&](int thread) {
    call_repeatedly(thread, [&] {
      if (thread == 0) configure(settings());
      (void)cache_stats(device_of(thread));
      return contexts[thread % contexts.size()];
    });
  });
}

TEST_P(Threads, DropTensorsWhileTheirContextGoes) {
  for (int round = 0; round < 20; ++round) {
    std::optional<Context> ctx(device_of(round));
    std::vector<Tensor> tensors(thread_count);
    for (Tensor& tensor : tensors) tensor = ctx->empty({16}, DType::f32);
    on_every_thread([&](int thread) {
      if (thread == 0) ctx.reset();
      tensors[thread] = Tensor();
    });
    EXPECT_EQ(fake_cuda::live(fake_cuda::Kind::pool_memory), 0);
  }
}

TEST_P(Threads, CallWhileOthersAskToUnload) {
  std::atomic<int> unloads = 0;
  on_every_thread([&](int thread) {
    for (int round = 0; round < 5; ++round) {
      const Tensor x = Context(device_of(thread)).upload(std::vector<int>(64, 1), {64});
      Context(device_of(thread)).assign(x, x + x);
      EXPECT_EQ(Context(device_of(thread)).download<int>(x).at(0), computes() ? 2 : 1);
      try {
        unload_kernels(device_of(thread));
        ++unloads;
      } catch (const ValueError&) {
        continue;  // Another thread has a context.
      }
    }
  });
  EXPECT_GT(unloads, 0);
}

INSTANTIATE_TEST_SUITE_P(Cpu, Threads, ::testing::Values(std::vector{"cpu"}));
INSTANTIATE_TEST_SUITE_P(FakeGpus, Threads, ::testing::Values(std::vector{"cuda:0", "cuda:1", "cuda:2"}));

TEST(ThreadsOnOneContext, SeeEachFaultAtMostOnceAndWhole) {
  const Context ctx("cpu");
  std::atomic<int> seen = 0;
  on_every_thread([&](int thread) {
    try {
      const Tensor x = ctx.empty({thread + 2}, DType::i32);
      index_fill_(ctx, x, 0, ctx.upload(std::vector<int>{100 + thread}, {1}), 0);
      ctx.check();
    } catch (const IndexError& error) {
      EXPECT_EQ(error.index() - 100, error.size() - 2);
      ++seen;
    }
  });
  EXPECT_GE(seen, 1);
  EXPECT_NO_THROW(ctx.check());
}

}  // namespace
}  // namespace kiln::testing
