// What kiln asks of the driver, and on which stream: in ordinary calls, during captures, and over a million calls.
#include <dlpack/dlpack.h>
#include <gmock/gmock.h>
#include <kiln/dlpack.h>
#include <malloc.h>

#include <atomic>
#include <cstdlib>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <thread>

#include "tests/fake_driver/scenario.h"
#include "tests/support/workout.h"

namespace fake_cuda {
namespace {

using namespace kiln;
using namespace kiln::testing;
using namespace ::testing;

std::map<std::string_view, int> count_calls(const std::function<void()>& work) {
  begin_trace();
  work();
  std::map<std::string_view, int> counts;
  for (const Call& call : end_trace()) ++counts[call.function];
  return counts;
}

TEST(WarmCall, IsOneQuestionAndALaunch) {
  on_machine(three_gpus, [] {
    const Context ctx("cuda:0");
    const Tensor x = ctx.empty({8}, DType::f32);
    const auto thousand_calls = [&] {
      for (int i = 0; i < 1000; ++i) ctx.assign(x, x + 1);
    };
    // It notices that the program has made the device current, and that it has stopped.
    make_current(0);
    thousand_calls();
    EXPECT_THAT(count_calls(thousand_calls), ElementsAre(Pair("cuCtxGetId", 1000), Pair("cuLaunchKernelEx", 1000)));
    for (const int other : {1, no_device}) {
      make_current(other);
      thousand_calls();
      EXPECT_THAT(count_calls(thousand_calls),
                  ElementsAre(Pair("cuCtxGetCurrent", Le(4)), Pair("cuCtxGetId", 1000), Pair("cuCtxPopCurrent", 1000),
                              Pair("cuCtxPushCurrent", 1000), Pair("cuLaunchKernelEx", 1000)));
    }
  });
}

TEST(Stream, GetsEveryLaunchClearAllocationAndFreeOfACallAndIsNotWaitedFor) {
  on_machine(one_gpu, [] {
    auto* const stream = create_stream(0);
    const Context ctx("cuda", {.stream = stream});
    const Workout workout(ctx);
    begin_trace();
    workout.run(ctx);
    (void)ctx.eval(workout.small + 1);
    ctx.check();
    std::set<std::string_view> queued;
    for (const Call& call : end_trace()) {
      EXPECT_THAT(std::string(call.function), Not(HasSubstr("Synchronize")));
      if (!call.stream) continue;
      EXPECT_EQ(*call.stream, stream) << call.function;
      queued.insert(call.function);
    }
    EXPECT_THAT(queued,
                IsSupersetOf({"cuLaunchKernelEx", "cuMemsetD8Async", "cuMemAllocFromPoolAsync", "cuMemFreeAsync"}));
  });
}

TEST(Stream, MayBeDestroyedWithItsContextWhileTensorsLiveOn) {
  on_machine(one_gpu, [] {
    auto* const stream = create_stream(0);
    Tensor survivor = Context("cuda", {.stream = stream}).upload(std::vector<int>{1, 2}, {2});
    destroy_stream(stream);
    EXPECT_THAT(Context("cuda").download<int>(survivor), ElementsAre(1, 2));
    EXPECT_THAT(count_calls([&] { survivor = Tensor(); }), Contains(Pair("cuStreamWaitEvent", 1)));
    EXPECT_EQ(live(Kind::pool_memory), 0);
    EXPECT_EQ(live(Kind::event), 0);
  });
}

TEST(Stream, OfAnotherThreadIsWaitedForBeforeItsTensorIsReused) {
  on_machine(one_gpu, [] {
    const Context ctx("cuda", {.stream = CU_STREAM_PER_THREAD});
    const auto stream_waited_for = [](Tensor& dropped) {
      begin_trace();
      dropped = Tensor();
      std::optional<CUstream> recorded;
      for (const Call& call : end_trace()) {
        if (call.function == "cuEventRecord") recorded = call.stream;
        EXPECT_TRUE(call.function != "cuMemFreeAsync" || call.stream != CU_STREAM_PER_THREAD);
      }
      return recorded;
    };
    Tensor x = ctx.empty({8}, DType::f32);
    EXPECT_EQ(stream_waited_for(x), CU_STREAM_PER_THREAD);
    std::jthread([&] { x = ctx.empty({8}, DType::f32); }).join();
    EXPECT_THAT(stream_waited_for(x), Optional(IsNull())) << "the legacy stream waits for every thread's";
  });
}

TEST(Capture, OfColdCallsRecordsOnlyLaunchesAndClearsAndItsGraphKeepsTheirMemory) {
  on_machine(one_gpu, [] {
    auto* const stream = create_stream(0);
    std::optional<Context> ctx(std::in_place, "cuda", ContextOptions{.stream = stream});
    std::optional<Workout> workout(*ctx);
    const int tensors = live(Kind::pool_memory);
    begin_capture(stream);
    workout->run(*ctx);
    const int with_scratch = live(Kind::pool_memory);
    EXPECT_GT(with_scratch, tensors);
    for (int i = 0; i < 10; ++i) workout->run(*ctx);
    workout.reset();
    Capture capture = end_capture(stream);
    EXPECT_EQ(capture.spoiled_by, "");
    EXPECT_THAT(capture.nodes,
                AllOf(Contains("cuMemsetD8Async"), Contains("cuLaunchKernelEx").Times(launches().size())));
    ctx.reset();
    destroy_stream(stream);
    EXPECT_EQ(live(Kind::pool_memory), with_scratch);
    capture = {};
    EXPECT_EQ(live_in_the_end(Kind::pool_memory, 0), 0);
  });
}

TEST(Capture, GivesItsScratchBackWhileTheContextLives) {
  on_machine(one_gpu, [] {
    auto* const stream = create_stream(0);
    const Context ctx("cuda", {.stream = stream});
    const Workout workout(ctx);
    const int tensors = live(Kind::pool_memory);
    for (int graph = 0; graph < 20; ++graph) {
      begin_capture(stream);
      workout.run(ctx);
      EXPECT_EQ(end_capture(stream).spoiled_by, "");
    }
    EXPECT_EQ(live_in_the_end(Kind::pool_memory, tensors), tensors);
  });
}

TEST(Capture, IsNotSpoiledByWhatItRefusesOrByOtherThreads) {
  on_machine(one_gpu, [] {
    auto* const stream = create_stream(0);
    begin_capture(stream);
    std::jthread([] {
      const Context other("cuda", {.stream = create_stream(0)});
      const Workout workout(other);
      workout.run(other);
      EXPECT_THAT(other.download<int>(workout.few), ElementsAre(0, 63));
    }).join();
    const Context ctx("cuda", {.stream = stream});
    const Tensor x = Context("cuda").empty({4}, DType::f32);
    const auto refused = ThrowsMessage<DeviceError>(HasSubstr("being captured"));
    EXPECT_THAT([&] { return ctx.empty({4}, DType::f32); }, refused);
    EXPECT_THAT([&] { return ctx.upload(std::vector<int>{1}, {1}); }, refused);
    EXPECT_THAT([&] { return ctx.eval(x + 1); }, refused);
    EXPECT_THAT([&] { return ctx.download<float>(x); }, refused);
    EXPECT_THAT([&] { ctx.synchronize(); }, refused);
    ctx.check();
    const Capture capture = end_capture(stream);
    EXPECT_EQ(capture.spoiled_by, "");
    EXPECT_THAT(capture.nodes, IsEmpty());
  });
}

TEST(Capture, OutlivesAContextThatIsDroppedInIt) {
  on_machine(one_gpu, [] {
    auto* const stream = create_stream(0);
    {
      const Context ctx("cuda", {.stream = stream});
      const Workout workout(ctx);
      begin_capture(stream);
      workout.run(ctx);
    }
    Capture capture = end_capture(stream);
    EXPECT_EQ(capture.spoiled_by, "");
    EXPECT_GT(live(Kind::pool_memory), 0);
    capture = {};
    EXPECT_EQ(live_in_the_end(Kind::pool_memory, 0), 0);
  });
}

// The fake's device memory is host memory.
struct CountingAllocator : Allocator {
  void* allocate(std::size_t bytes, Device /*device*/, void* /*stream*/) override {
    ++held;
    return std::malloc(bytes);
  }
  void deallocate(void* data, std::size_t /*bytes*/, Device /*device*/, void* /*stream*/) noexcept override {
    --held;
    std::free(data);
  }

  std::atomic<int> held = 0;
};

TEST(CallersAllocator, IsTheOnlySourceOfTensorsAndScratchInCapturesToo) {
  on_machine(one_gpu, [] {
    const auto allocator = std::make_shared<CountingAllocator>();
    auto* const stream = create_stream(0);
    Capture capture;
    {
      const Context ctx("cuda", {.stream = stream, .allocator = allocator});
      const auto calls = count_calls([&] {
        const Workout workout(ctx);
        workout.run(ctx);
        EXPECT_EQ(allocator->held, 4);
        begin_capture(stream);
        workout.run(ctx);
        capture = end_capture(stream);
        EXPECT_EQ(capture.spoiled_by, "");
        EXPECT_GT(allocator->held, 4);
      });
      for (const auto& [function, count] : calls) EXPECT_THAT(std::string(function), Not(HasSubstr("Alloc")));
    }
    EXPECT_GT(allocator->held, 0);
    capture = {};
    for (int tries = 0; tries < 10'000 && allocator->held > 0; ++tries)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    EXPECT_EQ(allocator->held, 0);
  });
}

TEST(CallersAllocator, HasAnUploadsSourceKeptUntilTheStreamHasPassedTheCopy) {
  on_machine(one_gpu, [] {
    auto* const stream = create_stream(0);
    const Context ctx("cuda", {.stream = stream, .allocator = std::make_shared<CountingAllocator>()});
    begin_trace();
    const Tensor x = ctx.upload(std::vector<int>{1, 2}, {2});
    std::vector<std::string_view> queued;
    for (const Call& call : end_trace()) {
      if (call.stream == stream && call.function != "cuStreamIsCapturing") queued.push_back(call.function);
    }
    EXPECT_THAT(queued, ElementsAre("cuMemcpyHtoDAsync", "cuLaunchHostFunc"));
    EXPECT_THAT(ctx.download<int>(x), ElementsAre(1, 2));
  });
}

TEST(Memory, OfThePoolIsOpenToPeers) {
  on_machine(three_gpus, [] {
    add_on("cuda:0");
    EXPECT_THAT(pool_peers(), ElementsAre(2));
  });
}

TEST(Memory, ThatIsManagedBelongsToTheGpuThatItWasAllocatedFor) {
  on_machine(three_gpus, [] {
    std::int64_t size = 4;
    DLManagedTensor managed{};
    managed.dl_tensor = {allocate_managed(2), {kDLCUDAManaged, 0}, 1, {kDLFloat, 32, 1}, &size};
    EXPECT_EQ(from_dlpack(&managed).device(), cuda(2));
  });
}

TEST(Memory, IsFlatOverAMillionCalls) {
  on_machine(one_gpu, [] {
    make_current(0);
    const Context ctx("cuda");
    const Workout workout(ctx);
    const auto make_calls = [&](int count) {
      for (int made = 0; made < count; made += 100) {
        const Context brief("cuda");
        const Tensor x = brief.eval(workout.small + made);
        workout.run(made % 200 == 0 ? ctx : brief);
        for (int size = 0; size < 95; ++size) ctx.assign(x.slice(0, 0, 32 + size % 32), size);
      }
    };
    const auto device_resources = [] {
      std::vector<int> counts;
      for (int kind = 0; kind <= static_cast<int>(Kind::pinned_memory); ++kind) counts.push_back(live(Kind(kind)));
      return counts;
    };
    make_calls(10'000);
    const std::vector<int> resources = device_resources();
    const std::size_t heap = ::mallinfo2().uordblks;
    make_calls(1'000'000);
    EXPECT_EQ(device_resources(), resources);
    // One leaked block for each context would be 320,000 bytes.
    EXPECT_LT(::mallinfo2().uordblks, heap + 64 * 1024);
  });
}

}  // namespace
}  // namespace fake_cuda
