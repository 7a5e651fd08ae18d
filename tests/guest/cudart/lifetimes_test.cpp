// cudaDeviceReset, unloading, fork and exit.
#include <iostream>
#include <optional>
#include <vector>

#include "tests/guest/cudart/runtime.h"

namespace kiln::testing {
namespace {

using namespace ::testing;
using GpuReset = GpuTest;
using GpuProcess = GpuTest;

// Takes scratch and a fault record.
void expect_to_work(const Context& ctx) {
  const Tensor x = ctx.upload(std::vector<int>{1, 2, 3}, {3});
  ctx.assign(x, x.flip(0) + 1);
  index_fill_(ctx, x, 0, x, 0);
  const std::optional<IndexError> fault = fault_of(ctx);
  EXPECT_TRUE(fault && fault->index() >= 3);
  EXPECT_THAT(ctx.download<int>(x), ElementsAre(4, 3, 2));
}

void expect_every_use_to_say(const char* words, const Context& ctx, const Tensor& x) {
  const auto refused = ThrowsMessage<DeviceError>(HasSubstr(words));
  EXPECT_THAT([&] { ctx.assign(x, x + 1); }, refused);
  EXPECT_THAT([&] { expect_to_work(ctx); }, refused);
  EXPECT_THAT([&] { return ctx.download<int>(x); }, refused);
  EXPECT_THAT([&] { ctx.synchronize(); }, refused);
  EXPECT_THAT([&] { ctx.check(); }, refused);
}

void survive_resets(bool runtime_goes_first) {
  for (int life = 0; life < 2; ++life) {
    std::cerr << "life " << life << " begins\n";
    const Context ctx = context({.stream = life == 0 ? new_stream() : nullptr});
    const Tensor x = ctx.upload(std::vector<int>{1, 2}, {2});
    ctx.assign(x, x + 1);
    expect_to_work(ctx);
    KILN_CUDART(cudaDeviceReset());
    std::cerr << "it was reset\n";
    expect_every_use_to_say("was reset", ctx, x);
    if (runtime_goes_first) {
      KILN_CUDART(cudaFree(cuda_malloc(256)));
      expect_every_use_to_say("was reset", ctx, x);
    }
    std::cerr << "making a new context\n";
    const std::uint64_t compiles = cache_stats(device()).compiles;
    const Context fresh;
    EXPECT_EQ(fresh.device(), device());
    expect_to_work(fresh);
    EXPECT_EQ(cache_stats(device()).compiles, compiles);
    expect_every_use_to_say("was reset", ctx, x);
    std::cerr << "dropping the old one\n";
  }
  expect_to_work(context());
  KILN_CUDART(cudaFree(cuda_malloc(256)));
}

TEST_F(GpuReset, FailsOldContextsClearlyAndNewOnesReload) {
  beside_cudart([] { survive_resets(false); });
}

TEST_F(GpuReset, IsNoticedAfterTheRuntimeHasStartedTheDeviceAgain) {
  beside_cudart([] { survive_resets(true); });
}

TEST_F(GpuReset, LeavesTensorsOfThePoolToANewContext) {
  beside_cudart([] {
    const Tensor x = context().upload(std::vector<int>{1, 2}, {2});
    KILN_CUDART(cudaDeviceReset());
    const Context fresh = context();
    EXPECT_THAT(fresh.download<int>(fresh.eval(x + 1)), ElementsAre(2, 3));
  });
}

TEST_F(GpuReset, MayBeTheLastThingThatMainDoes) {
  beside_cudart([] {
    const Context ctx = context({.stream = new_stream()});
    const Workout workout(ctx);
    workout.run(ctx);
    KILN_CUDART(cudaDeviceReset());
  });
}

TEST_F(GpuProcess, UnloadingWaitsForKernelsInFlightAndTheyLoadAgain) {
  beside_cudart([] {
    const Tensor x = context().upload(std::vector<int>{0}, {1});
    for (int round = 1; round <= 2; ++round) {
      add_one_slowly(context({.stream = new_stream()}), x, 200);
      unload_kernels(device());
      EXPECT_EQ(cache_stats(device()).loads, round);
      EXPECT_THAT(context().download<int>(x), ElementsAre(round));
    }
  });
}

TEST_F(GpuProcess, AForkedChildIsToldSoAndTheParentCarriesOn) {
  beside_cudart([] {
    std::optional<Context> ctx = context();
    Tensor x = ctx->upload(std::vector<int>{1, 2}, {2});
    ctx->assign(x, x + 1);
    expect_to_work(*ctx);
    in_fork([&] {
      expect_every_use_to_say("forked", *ctx, x);
      EXPECT_THAT([] { return Context("cuda"); }, ThrowsMessage<DeviceError>(HasSubstr("forked")));
      x = Tensor();
      ctx.reset();
    });
    expect_to_work(*ctx);
  });
}

TEST_F(GpuProcess, ExitsCleanlyWithKernelsInFlight) {
  beside_cudart([] {
    auto* const stream = new_stream();
    static const Context ctx = context({.stream = stream});
    static const Tensor x = ctx.empty({1}, DType::i32);
    add_one_slowly(ctx, x, 1000);
    EXPECT_EQ(cudaStreamQuery(stream), cudaErrorNotReady);
  });
}

// Calls from a static destructor, and says how that went.
struct LateCaller {
  ~LateCaller() {
    if (!ctx) return;
    try {
      ctx->assign(*x, *x + 1);
      const int value = ctx->download<int>(*x).at(0);
      std::cerr << "the late call gave " << value << '\n';
    } catch (const DeviceError& error) {
      std::cerr << "the late call threw: " << error.what() << '\n';
    }
  }

  void start() {
    expect_to_work(ctx.emplace(device()));
    x = ctx->upload(std::vector<int>{1}, {1});
    ctx->assign(*x, *x + 1);
  }

  std::optional<Context> ctx;
  std::optional<Tensor> x;
};

// Made before main, so the driver may be gone by its turn.
LateCaller outliving_the_driver;

TEST_F(GpuProcess, AStaticDestructorCanCall) {
  const auto scenario = [] {
    static LateCaller caller;
    caller.start();
  };
  beside_cudart(scenario, "the late call gave 3");
}

TEST_F(GpuProcess, AStaticDestructorThatRunsAfterTheDriversDoesNotCrash) {
  beside_cudart([] { outliving_the_driver.start(); }, "the late call (gave 3|threw: .*the process is exiting)");
}

}  // namespace
}  // namespace kiln::testing
