// What ends a kernel's or a context's life: a reset, unloading, a fork, and exit.
#include <gmock/gmock.h>

#include <cstdlib>
#include <iostream>
#include <optional>

#include "tests/fake_driver/scenario.h"
#include "tests/support/scratch_directory.h"
#include "tests/support/workout.h"

namespace fake_cuda {
namespace {

using namespace kiln;
using namespace kiln::testing;
using namespace ::testing;

void expect_every_use_to_say(const char* words, const Context& ctx, const Workout& workout) {
  const auto refused = ThrowsMessage<DeviceError>(HasSubstr(words));
  EXPECT_THAT([&] { ctx.assign(workout.small, 0); }, refused);
  EXPECT_THAT([&] { workout.run(ctx); }, refused);
  EXPECT_THAT([&] { return ctx.empty({4}, DType::f32); }, refused);
  EXPECT_THAT([&] { return ctx.download<float>(workout.small); }, refused);
  EXPECT_THAT([&] { ctx.synchronize(); }, refused);
  EXPECT_THAT([&] { ctx.check(); }, refused);
}

void survive_resets(int current) {
  make_current(current);
  for (int life = 1; life <= 3; ++life) {
    const Context ctx("cuda:1", {.stream = create_stream(1)});
    const Workout workout(ctx);
    workout.run(ctx);
    ctx.assign(workout.small, 0);
    reset(1);
    expect_every_use_to_say("was reset", ctx, workout);
    make_current(current);
    expect_every_use_to_say("was reset", ctx, workout);

    const Context fresh("cuda:1");
    const std::size_t before = launches().size();
    workout.run(fresh);
    EXPECT_GT(launches().size(), before);
    EXPECT_THAT(fresh.download<int>(workout.few), ElementsAre(0, 63));
    expect_every_use_to_say("was reset", ctx, workout);
  }
  EXPECT_EQ(live(Kind::pool_memory), 0);
  EXPECT_EQ(live(Kind::pool), 1);
  const CacheStats stats = cache_stats("cuda:1");
  EXPECT_GE(stats.loads, 3 * stats.compiles);
}

TEST(Reset, FailsOldContextsClearlyAndNewOnesReloadWithoutCompiling) {
  on_machine(three_gpus, [] { survive_resets(1); });
}

TEST(Reset, IsNoticedByAThreadWithNoCurrentDevice) {
  on_machine(three_gpus, [] { survive_resets(no_device); });
}

TEST(Reset, LeavesOtherDevicesAloneAndCudaMeaningTheSame) {
  on_machine(three_gpus, [] {
    make_current(2);
    add_on("cuda");
    const Context other("cuda:0");
    add_on("cuda:0");
    reset(2);
    EXPECT_EQ(Context().device(), cuda(2));
    add_on("cuda");
    add_on("cuda:0");
    other.synchronize();
    EXPECT_THAT(loads(), ElementsAre(Load{2, 90}, Load{0, 90}, Load{2, 90}));
  });
}

TEST(Reset, IsNotUndoneByDroppingWhatWasMadeBeforeIt) {
  on_machine(one_gpu, [] {
    {
      const Context ctx("cuda");
      const Workout workout(ctx);
      workout.run(ctx);
      reset(0);
      begin_trace();
    }
    for (const Call& call : end_trace()) EXPECT_EQ(call.function, "cuCtxGetId");
    const Context fresh("cuda");
    EXPECT_EQ(live(Kind::pool_memory), 0);
  });
}

TEST(Unloading, HappensOnlyOnRequestAndOnlyOnThatDevice) {
  on_machine(three_gpus, [] {
    unload_kernels("cuda:0");
    add_on("cuda:0");
    add_on("cuda:2");
    EXPECT_EQ(live(Kind::module), 2);
    {
      const Context ctx("cuda:0");
      EXPECT_THAT([] { unload_kernels("cuda:0"); }, ThrowsMessage<ValueError>(HasSubstr("still has 1 context")));
    }
    EXPECT_EQ(live(Kind::module), 2);
    unload_kernels("cuda:0");
    EXPECT_EQ(live(Kind::module), 1);
    add_on("cuda:0");
    add_on("cuda:2");
    EXPECT_THAT(loads(), ElementsAre(Load{0, 90}, Load{2, 90}, Load{0, 90}));
  });
}

TEST(Unloading, ThatFailsCanBeTriedAgainAndFollowsAReset) {
  on_machine(one_gpu, [] {
    for (const char* function : {"cuCtxSynchronize", "cuModuleUnload", "cuMemPoolTrimTo"}) {
      add_on("cuda");
      fail_call(function, 1, CUDA_ERROR_OPERATING_SYSTEM);
      EXPECT_THAT([] { unload_kernels("cuda"); }, ThrowsMessage<DeviceError>(HasSubstr(function)));
    }
    add_on("cuda");
    reset(0);
    unload_kernels("cuda");
    add_on("cuda");
    EXPECT_EQ(live(Kind::module), 1);
  });
}

TEST(Fork, AfterGpuUseGivesTheChildErrorsThatSaySo) {
  on_machine(one_gpu, [] {
    std::optional<Context> ctx(std::in_place, "cuda");
    std::optional<Workout> workout(*ctx);
    workout->run(*ctx);
    in_fork([&] {
      expect_every_use_to_say("forked", *ctx, *workout);
      EXPECT_THAT([] { return Context(); }, ThrowsMessage<DeviceError>(HasSubstr("forked")));
      workout.reset();
      ctx.reset();
      const Context cpu("cpu");
      EXPECT_THAT(cpu.download<int>(cpu.upload(std::vector<int>{7}, {1})), ElementsAre(7));
    });
    workout->run(*ctx);
    ctx->synchronize();
  });
}

TEST(Fork, AfterOnlyCompilingLeavesTheChildItsGpu) {
  on_machine(one_gpu, [] {
    const ScratchDirectory cache;
    reconfigure([&](Settings& settings) { settings.cache_dir = cache.path() / "cache"; });
    precompile("sm_90", [](Context& dry) { (void)dry.eval(dry.empty({1024}, DType::f32) + 1); });
    in_fork([] {
      add_on("cuda");
      EXPECT_EQ(cache_stats("cuda").disk_hits, 1U);
    });
  });
}

// Made before the driver starts, so it is destroyed after the driver has shut down.
struct LastToGo {
  ~LastToGo() {
    try {
      workout->run(*ctx);
    } catch (const DeviceError& error) {
      std::cerr << error.what();
    }
  }

  std::optional<Context> ctx;
  std::optional<Workout> workout;
};

TEST(Exit, IsCleanWhenContextsOutliveTheDriver) {
  const auto scenario = [] {
    static LastToGo last;
    last.workout.emplace(last.ctx.emplace("cuda")).run(*last.ctx);
  };
  on_machine(one_gpu, scenario, "the process is exiting");
}

TEST(Exit, RunsKnownKernelsAfterNvrtcHasGoneAndRefusesNewOnes) {
  const auto scenario = [] {
    static const Context ctx("cuda");
    std::atexit([] {
      add_on("cuda");
      std::cerr << launches().size() << " launches; ";
      try {
        ctx.assign(ctx.empty({8}, DType::i8), 0);
      } catch (const CompileError& error) {
        std::cerr << error.what();
      }
    });
    add_on("cuda");
  };
  on_machine(one_gpu, scenario, "2 launches; the process is exiting");
}

}  // namespace
}  // namespace fake_cuda
