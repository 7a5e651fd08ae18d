// A driver that fails, and a machine that lacks something.
#include <dlfcn.h>
#include <gmock/gmock.h>

#include <cstdlib>
#include <fstream>
#include <string>

#include "tests/fake_driver/scenario.h"
#include "tests/support/scratch_directory.h"
#include "tests/support/workout.h"

namespace fake_cuda {
namespace {

using namespace kiln;
using namespace kiln::testing;
using namespace ::testing;

// From the first touch of the driver to a tensor that outlives its context.
void whole_life(Device device, CUstream stream) {
  Tensor survivor;
  const Context ctx(device, {.stream = stream});
  Workout(ctx).run(ctx);
  survivor = ctx.upload(std::vector<int>{1, 2, 3}, {3});
  EXPECT_THAT(ctx.download<int>(survivor), ElementsAre(1, 2, 3));
  ctx.synchronize();
}

void survive_failure(Device device, int nth, bool must_be_reached, std::size_t launches_of_a_life) {
  auto* const stream = create_stream(1);
  const std::vector<int> stack = context_stack();
  fail_call(any_function, nth, CUDA_ERROR_OPERATING_SYSTEM);
  try {
    whole_life(device, stream);
    // A destructor has nobody to tell, but no work may have been lost.
    EXPECT_THAT(launches(), SizeIs(launches_of_a_life));
    if (!must_be_reached && failed_call().empty()) return;
    EXPECT_THAT(failed_call(),
                AnyOf(StartsWith("cuCtx"), StartsWith("cuEvent"), "cuThreadExchangeStreamCaptureMode", "cuMemFreeAsync",
                      "cuStreamIsCapturing", "cuStreamGetCaptureInfo", "cuStreamWaitEvent", "cuStreamSynchronize"));
  } catch (const DeviceError& error) {
    EXPECT_THAT(error.what(), AllOf(HasSubstr(failed_call() + " failed"), HasSubstr("CUDA_ERROR_OPERATING_SYSTEM")));
  }
  ASSERT_NE(failed_call(), "");
  SCOPED_TRACE(failed_call());
  // These two are themselves the only way to put things back.
  if (failed_call() != "cuCtxPopCurrent") {
    EXPECT_EQ(context_stack(), stack);
  }
  if (failed_call() != "cuThreadExchangeStreamCaptureMode") {
    EXPECT_EQ(capture_mode(), CU_STREAM_CAPTURE_MODE_GLOBAL);
  }

  const std::size_t before = launches().size();
  whole_life(device, stream);
  EXPECT_THAT(launches(), SizeIs(before + launches_of_a_life));
  unload_kernels("cuda:1");
  for (const Kind kind : {Kind::event, Kind::module, Kind::pool_memory}) EXPECT_EQ(live(kind), 0);
  for (const Kind kind : {Kind::pool, Kind::memory, Kind::pinned_memory}) EXPECT_EQ(live(kind), 1);
  EXPECT_EQ(live(Kind::stream), 3);
}

// Each failure gets a fork of a process that has the kernels on disk, and has not touched the driver.
void fail_each_call_in_turn(Device device) {
  const ScratchDirectory directory;
  reconfigure([&](Settings& settings) { settings.cache_dir = directory.path() / "cache"; });
  const auto calls = [](Context& dry) { Workout(dry).run(dry); };
  precompile("sm_80", calls);
  const std::size_t launches_of_a_life = explain("sm_80", calls).size();

  const std::filesystem::path tally = directory.path() / "calls";
  in_fork([&] {
    begin_trace();
    whole_life(device, create_stream(1));
    std::ofstream(tally) << end_trace().size();
  });
  int count = 0;
  std::ifstream(tally) >> count;
  ASSERT_GT(count, 100);
  // A kernel may be loaded by another thread, which has to push and pop the context.
  const int fewest = count - 2 * static_cast<int>(launches_of_a_life);
  for (int nth = 1; nth <= count && !Test::HasFailure(); ++nth) {
    SCOPED_TRACE("call " + std::to_string(nth));
    in_fork([&] { survive_failure(device, nth, nth <= fewest, launches_of_a_life); });
  }
}

TEST(FailingDriver, NamesEachCallAndItsCauseLeaksNothingAndCanBeTriedAgain) {
  on_machine(three_gpus, [] { fail_each_call_in_turn("cuda:1"); });
}

TEST(FailingDriver, DoesSoWithTheDeviceCurrentToo) {
  on_machine(three_gpus, [] {
    make_current(1);
    fail_each_call_in_turn("cuda");
  });
}

TEST(FailingDriver, ThatIsOutOfMemoryRefusesTheCallBeforeAnyLaunch) {
  on_machine(one_gpu, [] {
    const Context ctx("cuda");
    const Tensor x = ctx.empty({1 << 20}, DType::f32);
    fail_call("cuMemAllocFromPoolAsync", 1, CUDA_ERROR_OUT_OF_MEMORY);
    EXPECT_THAT([&] { ctx.assign(x, x.flip(0)); },
                ThrowsMessage<DeviceError>(AllOf(HasSubstr("OUT_OF_MEMORY"), HasSubstr("bytes"))));
    EXPECT_THAT(launches(), IsEmpty());
    ctx.assign(x, x.flip(0));
    EXPECT_THAT(launches(), SizeIs(2));
  });
}

TEST(Missing, GpuSaysWhatMayHideIt) {
  on_machine(no_gpu, [] {
    EXPECT_THAT([] { return Context("cuda"); }, ThrowsMessage<DeviceError>(HasSubstr("CUDA_VISIBLE_DEVICES")));
  });
}

TEST(Missing, DriverFor12Point4SaysWhichIsNeeded) {
  on_machine(one_gpu, [] {
    set_driver_version(12020);
    EXPECT_THAT([] { return Context(); }, ThrowsMessage<DeviceError>(AllOf(HasSubstr("12.2"), HasSubstr("12.4"))));
  });
}

TEST(Missing, NvrtcThatWasNamedIsACompileErrorUntilItIsPutRight) {
  on_machine(one_gpu, [] {
    const Settings good = settings();
    reconfigure([](Settings& settings) { settings.nvrtc = "/nowhere/libnvrtc.so"; });
    EXPECT_THAT([] { add_on("cuda"); }, ThrowsMessage<CompileError>(HasSubstr("/nowhere/libnvrtc.so")));
    reconfigure([](Settings& settings) { settings.nvrtc = "libm.so.6"; });
    EXPECT_THAT([] { add_on("cuda"); }, ThrowsMessage<CompileError>(HasSubstr("is not NVRTC")));
    configure(good);
    add_on("cuda");
    EXPECT_THAT(launches(), SizeIs(1));
  });
}

TEST(Missing, NvrtcThatTheDriverCanRunSaysWhatToInstall) {
  for (const char* path :
       {"libnvrtc.so.12", "/usr/local/cuda/lib64/libnvrtc.so.12", "/usr/local/cuda-12/lib64/libnvrtc.so.12"}) {
    if (::dlopen(path, RTLD_LAZY) != nullptr) GTEST_SKIP() << "needs a machine without NVRTC 12";
  }
  on_machine(one_gpu, [] {
    ::unsetenv("CUDA_HOME");
    ::unsetenv("CUDA_PATH");
    configure({});
    set_driver_version(12040);
    EXPECT_THAT([] { add_on("cuda"); },
                ThrowsMessage<CompileError>(AllOf(HasSubstr("Install"), HasSubstr("nvidia-cuda-nvrtc-cu12"))));
  });
}

TEST(Missing, SupportForTheGpuSaysWhatToInstall) {
  on_machine({990, 70}, [] {
    EXPECT_THAT([] { add_on("cuda:0"); },
                ThrowsMessage<CompileError>(AllOf(HasSubstr("sm_990"), HasSubstr("Install"))));
    EXPECT_THAT([] { add_on("cuda:1"); }, ThrowsMessage<DeviceError>(AllOf(HasSubstr("sm_70"), HasSubstr("sm_75"))));
  });
}

TEST(Missing, MemoryPoolsAskForAnAllocator) {
  on_machine(one_gpu, [] {
    take_pools_away();
    const Context ctx("cuda");
    EXPECT_THAT([&] { return ctx.empty({4}, DType::f32); }, ThrowsMessage<DeviceError>(HasSubstr("allocator")));
    EXPECT_EQ(live(Kind::pool), 0);
  });
}

}  // namespace
}  // namespace fake_cuda
