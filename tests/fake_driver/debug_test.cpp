// KILN_DEBUG on a GPU.
#include <gmock/gmock.h>

#include <array>
#include <string>

#include "tests/fake_driver/scenario.h"
#include "tests/support/scratch_directory.h"
#include "tests/support/workout.h"

namespace fake_cuda {
namespace {

using namespace kiln;
using namespace kiln::testing;
using namespace ::testing;

void set_debug(bool on) {
  reconfigure([&](Settings& settings) { settings.debug = on; });
}

TEST(Debug, RefusesATensorThatIsNotWithinOneAllocationOnItsDevice) {
  on_machine(three_gpus, [] {
    set_debug(true);
    const Context ctx("cuda:0");
    const Tensor here = ctx.empty({100}, DType::f32);
    const Tensor there = Context("cuda:2").empty({100}, DType::f32);
    std::array<float, 100> host{};
    const auto copy_from = [&](void* data, std::int64_t stride) {
      return [&, data, stride] { ctx.assign(here, Tensor::wrap(data, DType::f32, {100}, {stride}, "cuda:0")); };
    };
    EXPECT_THAT(copy_from(host.data(), 1), ThrowsMessage<ValueError>(HasSubstr("no CUDA allocation")));
    EXPECT_THAT(copy_from(there.data(), 1), ThrowsMessage<ValueError>(HasSubstr("memory of cuda:2")));
    EXPECT_THAT(
        copy_from(here.select(0, 1).data(), 1),
        ThrowsMessage<ValueError>(AllOf(StartsWith("assign: "), HasSubstr("4 bytes past its allocation of 400"))));
    EXPECT_THROW(copy_from(here.select(0, 98).data(), -1)(), ValueError);
    EXPECT_THROW((void)ctx.download<float>(Tensor::wrap(here.data(), DType::f32, {101}, "cuda:0")), ValueError);
    EXPECT_THAT(launches(), IsEmpty());
    copy_from(here.select(0, 99).data(), -1)();
    EXPECT_THAT(launches(), SizeIs(2));
  });
}

TEST(Debug, BlamesTheKernelThatCrashedOrElseEarlierWork) {
  on_machine(one_gpu, [] {
    set_debug(true);
    const Context ctx("cuda");
    const Tensor x = ctx.empty({100}, DType::f32);
    const auto copy_then_run = [&] { elementwise("my kernel", "T x -> T y", "y = x;")(ctx, x.flip(0), x); };
    int nth = 0;
    for (const char* culprit : {"queued before this call", "kernel kiln_copy_", "kernel kiln_my_kernel_"}) {
      fail_call("cuStreamSynchronize", ++nth, CUDA_ERROR_ILLEGAL_ADDRESS);
      EXPECT_THAT(copy_then_run, ThrowsMessage<DeviceError>(AllOf(StartsWith("my kernel: "), HasSubstr(culprit),
                                                                  HasSubstr("ILLEGAL_ADDRESS"))));
    }
    EXPECT_THAT(launches().back().function, StartsWith("kiln_my_kernel_"));
  });
}

TEST(Debug, DoesNotWaitDuringACapture) {
  on_machine(one_gpu, [] {
    set_debug(true);
    auto* const stream = create_stream(0);
    const Context ctx("cuda", {.stream = stream});
    const Tensor x = ctx.empty({100}, DType::f32);
    begin_capture(stream);
    ctx.assign(x, 1);
    const Capture capture = end_capture(stream);
    EXPECT_EQ(capture.spoiled_by, "");
    EXPECT_THAT(capture.nodes, SizeIs(1));
  });
}

TEST(Debug, KeepsKernelsWithLineInformationApartInMemoryAndOnDisk) {
  on_machine(one_gpu, [] {
    const ScratchDirectory directory;
    reconfigure([&](Settings& settings) { settings.cache_dir = directory.path() / "cache"; });
    for (int round = 0; round < 2; ++round) {
      for (const bool debug : {false, true, false, true}) {
        set_debug(debug);
        add_on("cuda");
      }
      unload_kernels("cuda");
    }
    const Load plain{0, 90, false}, with_lines{0, 90, true};
    EXPECT_THAT(loads(), ElementsAre(plain, with_lines, plain, with_lines));
    EXPECT_EQ(cache_stats("cuda").compiles, 2U);

    reconfigure([](Settings& settings) { settings.compile = false; });
    add_on("cuda");
    EXPECT_EQ(loads().back(), plain);
  });
}

}  // namespace
}  // namespace fake_cuda
