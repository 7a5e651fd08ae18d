// Machines with no, one and several GPUs, played by the fake driver. NVRTC is the real one.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <kiln/kiln.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <latch>
#include <thread>

#include "tests/fake_driver/scenario.h"

namespace fake_cuda {
namespace {

namespace fs = std::filesystem;
using kiln::Context;
using kiln::Device;
using kiln::DeviceError;
using kiln::DType;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;
using ::testing::ThrowsMessage;
using ::testing::UnorderedElementsAre;

std::vector<int> launch_devices() {
  std::vector<int> devices;
  for (const Launch& launch : launches()) {
    EXPECT_EQ(launch.context_device, launch.module_device) << launch.function;
    devices.push_back(launch.context_device);
  }
  return devices;
}

std::uint64_t compiles(int index) { return kiln::cache_stats(cuda(index)).compiles; }

TEST(NoGpu, TheDefaultContextIsOnCpu) {
  on_machine(no_gpu, [] { EXPECT_EQ(Context().device().type(), kiln::DeviceType::cpu); });
}

TEST(NoGpu, AskingForCudaIsAnError) {
  on_machine(no_gpu, [] {
    EXPECT_THROW(kiln::resolve("cuda"), DeviceError);
    EXPECT_THROW(Context("cuda"), DeviceError);
    EXPECT_THROW(Context("cuda:0"), DeviceError);
  });
}

TEST(BrokenDriver, TheDefaultContextThrowsInsteadOfFallingToCpu) {
  on_machine(one_gpu, [] {
    fail_call("cuInit", 1, CUDA_ERROR_SYSTEM_DRIVER_MISMATCH);
    EXPECT_THAT([] { return Context(); }, ThrowsMessage<DeviceError>(HasSubstr("SYSTEM_DRIVER_MISMATCH")));
    EXPECT_EQ(Context("cpu").device().type(), kiln::DeviceType::cpu);
  });
}

TEST(BrokenDriver, OneThatIsTooOldIsAnError) {
  on_machine(one_gpu, [] {
    set_driver_version(11000);
    EXPECT_THROW(Context(), DeviceError);
  });
}

TEST(OneGpu, CudaIsCuda0AndSharesItsKernels) {
  on_machine(one_gpu, [] {
    EXPECT_EQ(kiln::resolve("cuda"), cuda(0));
    EXPECT_EQ(Context().device(), cuda(0));
    add_on("cuda");
    add_on("cuda:0");
    const kiln::CacheStats stats = kiln::cache_stats("cuda");
    EXPECT_EQ(stats.compiles, 1U);
    EXPECT_EQ(stats.loads, 1U);
    EXPECT_EQ(stats.memory_hits, 1U);
    EXPECT_THAT(loads(), ElementsAre(Load{0, 90}));
    EXPECT_THAT(launch_devices(), ElementsAre(0, 0));
  });
}

TEST(OneGpu, OtherIndicesAreErrors) {
  on_machine(one_gpu, [] {
    EXPECT_THROW(Context("cuda:1"), DeviceError);
    EXPECT_THROW(Context("cuda:256"), DeviceError);
  });
}

TEST(OneGpu, ARefusedBinaryFromDiskIsAMissAndIsReplaced) {
  // The children run this test from the top, and learn their parent's directory from the environment.
  constexpr const char* variable = "KILN_TEST_REFUSED_BINARY_DIR";
  if (std::getenv(variable) == nullptr) {
    std::string pattern = fs::temp_directory_path() / "kiln-refused-XXXXXX";
    ASSERT_NE(::mkdtemp(pattern.data()), nullptr);
    ::setenv(variable, pattern.c_str(), 1);
  }
  const fs::path root = std::getenv(variable);
  const auto add_with_cache = [&] {
    kiln::Settings settings = kiln::settings();
    settings.cache_dir = root / "cache";
    kiln::configure(settings);
    add_on("cuda");
    EXPECT_THAT(launch_devices(), ElementsAre(0));
  };

  on_machine(one_gpu, add_with_cache);
  on_machine(one_gpu, [&] {
    const std::vector<fs::path> entries(fs::directory_iterator(root / "cache"), {});
    ASSERT_THAT(entries, SizeIs(1));
    fs::create_hard_link(entries[0], root / "refused");
    fail_call("cuModuleLoadData", 1, CUDA_ERROR_INVALID_IMAGE);
    add_with_cache();
    EXPECT_EQ(compiles(0), 1U);
    EXPECT_FALSE(fs::equivalent(entries[0], root / "refused"));
  });
  on_machine(one_gpu, [&] {
    add_with_cache();
    EXPECT_EQ(compiles(0), 0U);
    EXPECT_EQ(kiln::cache_stats("cuda").disk_hits, 1U);
  });
  fs::remove_all(root);
  ::unsetenv(variable);
}

TEST(ThreeGpus, CudaIsTheCallingThreadsCurrentDevice) {
  on_machine(three_gpus, [] {
    make_current(2);
    std::jthread([] {
      make_current(1);
      EXPECT_EQ(kiln::resolve("cuda"), cuda(1));
    }).join();
    EXPECT_EQ(kiln::resolve("cuda"), cuda(2));
    EXPECT_EQ(Context().device(), cuda(2));
  });
}

TEST(ThreeGpus, WithNoneCurrentCudaIsAnErrorThatListsThem) {
  on_machine(three_gpus, [] {
    EXPECT_THAT([] { return kiln::resolve("cuda"); },
                ThrowsMessage<DeviceError>(AllOf(HasSubstr("cuda:0"), HasSubstr("cuda:1"), HasSubstr("cuda:2"))));
    EXPECT_EQ(Context().device(), cuda(0));
  });
}

TEST(ThreeGpus, AContextKeepsTheDeviceThatCudaMeantAtFirst) {
  on_machine(three_gpus, [] {
    make_current(1);
    const Context context("cuda");
    make_current(2);
    EXPECT_EQ(context.eval(context.empty({8}, DType::f32) + 1).device(), cuda(1));
    EXPECT_THAT(launch_devices(), ElementsAre(1));
  });
}

TEST(ThreeGpus, DevicesAndOptionsConvertWithoutLoss) {
  on_machine(three_gpus, [] {
    make_current(1);
    for (const int index : {-1, 0, 1, 2}) {
      const kiln::DeviceOption option{.device_type = 1, .device_id = index};
      EXPECT_EQ(kiln::to_option(cuda(index)), option);
      EXPECT_EQ(kiln::to_device(option), cuda(index));
      EXPECT_EQ(kiln::create_context(option).device(), cuda(index == -1 ? 1 : index));
    }
  });
}

TEST(ThreeGpus, AKernelIsCompiledOncePerArchitectureAndLoadedOncePerIndex) {
  on_machine(three_gpus, [] {
    for (const int index : {0, 1, 2, 2, 1, 0}) add_on(cuda(index));
    EXPECT_THAT((std::vector{compiles(0), compiles(1), compiles(2)}), ElementsAre(1, 1, 0));
    EXPECT_THAT(loads(), ElementsAre(Load{0, 90}, Load{1, 80}, Load{2, 90}));
    EXPECT_THAT(launch_devices(), ElementsAre(0, 1, 2, 2, 1, 0));
  });
}

TEST(ThreeGpus, ManyThreadsAtOnceShareThoseCompilesAndLoads) {
  on_machine(three_gpus, [] {
    constexpr int count = 24;
    std::latch start(count);
    std::vector<std::jthread> threads(count);
    for (int i = 0; i < count; ++i) {
      threads[i] = std::jthread([&start, i] {
        start.arrive_and_wait();
        add_on(cuda(i % 3));
      });
    }
    threads.clear();
    EXPECT_EQ(compiles(0) + compiles(2), 1U);
    EXPECT_EQ(compiles(1), 1U);
    EXPECT_THAT(loads(), UnorderedElementsAre(Load{0, 90}, Load{1, 80}, Load{2, 90}));
    const std::vector<int> devices = launch_devices();
    for (int index = 0; index < 3; ++index) EXPECT_EQ(std::count(devices.begin(), devices.end(), index), count / 3);
  });
}

TEST(ThreeGpus, TheThreadsContextIsLeftAsItWasFound) {
  on_machine(three_gpus, [] {
    add_on("cuda:2");
    EXPECT_THAT(context_stack(), IsEmpty());

    make_current(1);
    add_on("cuda:0");
    add_on("cuda:1");
    const Context context("cuda:2");
    EXPECT_THAT(context.download<float>(context.upload(std::vector<float>{1, 2}, {2})), ElementsAre(1, 2));
    EXPECT_THAT(context_stack(), ElementsAre(1));
  });
}

TEST(ThreeGpus, AFailedCallRestoresTheContextAndTheNextOneWorks) {
  on_machine(three_gpus, [] {
    make_current(1);
    for (const char* function : {"cuModuleLoadData", "cuLaunchKernelEx"}) {
      fail_call(function, 1, CUDA_ERROR_OUT_OF_MEMORY);
      EXPECT_THROW(add_on("cuda:0"), DeviceError) << function;
      EXPECT_THAT(context_stack(), ElementsAre(1)) << function;
    }
    add_on("cuda:0");
    EXPECT_THAT(launch_devices(), ElementsAre(0));
  });
}

TEST(ThreeGpus, OperandsOnDifferentDevicesAreRefused) {
  on_machine(three_gpus, [] {
    const Context context("cuda:0");
    const kiln::Tensor here = context.empty({8}, DType::f32);
    for (const char* other : {"cuda:2", "cpu"}) {
      const kiln::Tensor there = Context(other).empty({8}, DType::f32);
      EXPECT_THROW(context.assign(here, here + there), DeviceError) << other;
      EXPECT_THROW(context.assign(there, here + 1), DeviceError) << other;
      EXPECT_THROW(context.assign(there, there + 1), DeviceError) << other;
    }
    EXPECT_THAT(launches(), IsEmpty());
  });
}

}  // namespace
}  // namespace fake_cuda
