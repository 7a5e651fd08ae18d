// Machines with no, one and several GPUs, played by the fake driver. NVRTC is the real one.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <kiln/kiln.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <iostream>
#include <latch>
#include <thread>

#include "tests/fake_driver/fake_cuda.h"

namespace {

namespace fs = std::filesystem;
using fake_cuda::Load;
using kiln::Context;
using kiln::Device;
using kiln::DeviceError;
using kiln::DType;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;
using testing::ThrowsMessage;
using testing::UnorderedElementsAre;

const std::vector<int> no_gpu;
const std::vector<int> one_gpu{90};
const std::vector<int> three_gpus{90, 80, 90};

[[noreturn]] void run_and_exit(const std::vector<int>& gpus, const std::function<void()>& scenario) {
  fake_cuda::set_devices(gpus);
  kiln::Settings settings;
  settings.nvrtc = kiln::settings().nvrtc;
  kiln::configure(settings);
  scenario();

  // GoogleTest prints nothing in a child, but shows its stderr.
  const testing::TestResult& result = *testing::UnitTest::GetInstance()->current_test_info()->result();
  for (int i = 0; i < result.total_part_count(); ++i) std::cerr << result.GetTestPartResult(i);
  std::exit(result.Failed() ? 1 : 0);
}

// kiln reads the device list once, so each scenario gets a new process. It starts with no disk cache.
void on_machine(const std::vector<int>& gpus, const std::function<void()>& scenario) {
  testing::GTEST_FLAG(death_test_style) = "threadsafe";
  EXPECT_EXIT(run_and_exit(gpus, scenario), testing::ExitedWithCode(0), "");
}

Device cuda(int index) { return Device(kiln::DeviceType::cuda, index); }

// One launch, always of the same kernel.
void add_on(Device device) {
  const Context context(device);
  const kiln::Tensor x = context.empty({1024}, DType::f32);
  context.assign(context.empty({1024}, DType::f32), x + 1);
  context.synchronize();
}

std::vector<int> launch_devices() {
  std::vector<int> devices;
  for (const fake_cuda::Launch& launch : fake_cuda::launches()) {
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
    fake_cuda::fail_call("cuInit", 1, CUDA_ERROR_SYSTEM_DRIVER_MISMATCH);
    EXPECT_THAT([] { return Context(); }, ThrowsMessage<DeviceError>(HasSubstr("SYSTEM_DRIVER_MISMATCH")));
    EXPECT_EQ(Context("cpu").device().type(), kiln::DeviceType::cpu);
  });
}

TEST(BrokenDriver, OneThatIsTooOldIsAnError) {
  on_machine(one_gpu, [] {
    fake_cuda::set_driver_version(11000);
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
    EXPECT_THAT(fake_cuda::loads(), ElementsAre(Load{0, 90}));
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
    fake_cuda::fail_call("cuModuleLoadData", 1, CUDA_ERROR_INVALID_IMAGE);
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
    fake_cuda::make_current(2);
    std::jthread([] {
      fake_cuda::make_current(1);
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
    fake_cuda::make_current(1);
    const Context context("cuda");
    fake_cuda::make_current(2);
    EXPECT_EQ(context.eval(context.empty({8}, DType::f32) + 1).device(), cuda(1));
    EXPECT_THAT(launch_devices(), ElementsAre(1));
  });
}

TEST(ThreeGpus, DevicesAndOptionsConvertWithoutLoss) {
  on_machine(three_gpus, [] {
    fake_cuda::make_current(1);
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
    EXPECT_THAT(fake_cuda::loads(), ElementsAre(Load{0, 90}, Load{1, 80}, Load{2, 90}));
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
    EXPECT_THAT(fake_cuda::loads(), UnorderedElementsAre(Load{0, 90}, Load{1, 80}, Load{2, 90}));
    const std::vector<int> devices = launch_devices();
    for (int index = 0; index < 3; ++index) EXPECT_EQ(std::count(devices.begin(), devices.end(), index), count / 3);
  });
}

TEST(ThreeGpus, TheThreadsContextIsLeftAsItWasFound) {
  on_machine(three_gpus, [] {
    add_on("cuda:2");
    EXPECT_THAT(fake_cuda::context_stack(), IsEmpty());

    fake_cuda::make_current(1);
    add_on("cuda:0");
    add_on("cuda:1");
    const Context context("cuda:2");
    EXPECT_THAT(context.download<float>(context.upload(std::vector<float>{1, 2}, {2})), ElementsAre(1, 2));
    EXPECT_THAT(fake_cuda::context_stack(), ElementsAre(1));
  });
}

TEST(ThreeGpus, AFailedCallRestoresTheContextAndTheNextOneWorks) {
  on_machine(three_gpus, [] {
    fake_cuda::make_current(1);
    for (const char* function : {"cuModuleLoadData", "cuLaunchKernelEx"}) {
      fake_cuda::fail_call(function, 1, CUDA_ERROR_OUT_OF_MEMORY);
      EXPECT_THROW(add_on("cuda:0"), DeviceError) << function;
      EXPECT_THAT(fake_cuda::context_stack(), ElementsAre(1)) << function;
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
    EXPECT_THAT(fake_cuda::launches(), IsEmpty());
  });
}

}  // namespace
