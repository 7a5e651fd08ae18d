// Devices, contexts, the caller's allocator, the module cache, and dry contexts.

#include <gmock/gmock.h>

#include <latch>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include <kiln/kiln.h>

#include "tests/support/buffer.h"
#include "tests/support/driver.h"

namespace kiln::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;
using ::testing::StartsWith;
using ::testing::ThrowsMessage;

std::uint64_t loads() { return cache_stats(device()).loads; }

TEST(DeviceNames, IgnoreCaseAndSurroundingSpaces) {
  EXPECT_EQ(Device("cuda"), Device(DeviceType::cuda, -1));
  EXPECT_EQ(Device("  CuDa:1 "), Device(DeviceType::cuda, 1));
  EXPECT_EQ(Device(std::string("CPU")).type(), DeviceType::cpu);
  EXPECT_EQ(Device(std::string_view("cuda:12", 6)).index(), 1);
  for (const char* name : {"cpu", "cuda", "cuda:0", "cuda:12"}) EXPECT_EQ(Device(name).str(), name);
}

TEST(DeviceNames, ThatAreMalformedAreDeviceErrors) {
  for (const char* name : {"", "cuda:", "cuda:-1", "cuda:1a", "gpu", "cuda0", ":0", "cuda:0:0", "cuda:4294967296"}) {
    EXPECT_THROW(Device{name}, DeviceError) << name;
  }
  EXPECT_THROW(Device(DeviceType::cuda, -2), DeviceError);
}

TEST(DeviceNames, NeverBecomeAnotherIndex) {
  EXPECT_EQ(Device("cuda:256").index(), 256);
  EXPECT_THROW(resolve("cuda:256"), DeviceError);
  EXPECT_THROW(Context("cuda:256"), DeviceError);
}

TEST(DeviceOptions, ConvertBothWaysWithoutLoss) {
  EXPECT_EQ(to_option("cuda:3"), (DeviceOption{1, 3}));
  EXPECT_EQ(to_option("cuda"), (DeviceOption{1, -1}));
  EXPECT_EQ(to_option("cpu").device_type, 0);
  for (const char* name : {"cpu", "cpu:0", "cuda", "cuda:0", "cuda:256"}) {
    EXPECT_EQ(to_device(to_option(name)), Device(name));
  }
}

TEST(DeviceOptions, WithAnUnknownCodeAreRefusedByNumber) {
  EXPECT_EQ(to_device_type(1), DeviceType::cuda);
  EXPECT_THAT([] { to_device_type(6); }, ThrowsMessage<DeviceError>(HasSubstr("6")));
  EXPECT_THROW(to_device_type(257), DeviceError);
  EXPECT_THROW(to_device({-1, 0}), DeviceError);
  EXPECT_THROW(to_device({1, -2}), DeviceError);
  EXPECT_THROW(create_context(DeviceOption{6, 0}), DeviceError);
}

TEST(Contexts, ComeFromEitherKindOfDevice) {
  EXPECT_EQ(create_context(device()).device(), device());
  const Context ctx = create_context(to_option(device()), {.bounds = Bounds::wrap});
  EXPECT_EQ(ctx.device(), device());
  EXPECT_EQ(ctx.bounds(), Bounds::wrap);
  EXPECT_EQ(ctx.stream(), nullptr);
  EXPECT_EQ(context().bounds(), Bounds::check);
  EXPECT_EQ(resolve("cpu:0"), resolve("cpu"));
}

TEST(Contexts, RefuseOperandsOfAnotherDevice) {
  const Context ctx = context();
  const Buffer out(ctx, dense(DType::f32, {4}));
  const Tensor foreign = Tensor::wrap(out.tensor().data(), DType::f32, {4}, on_gpu() ? "cpu" : "cuda:0");
  EXPECT_THROW(ctx.assign(out.tensor(), foreign + 1), DeviceError);
  EXPECT_THROW(ctx.assign(foreign, 1), DeviceError);
  EXPECT_THROW((void)ctx.download<float>(foreign), DeviceError);
  EXPECT_TRUE(out.unchanged());
}

TEST(Contexts, AreOutlivedByTheirTensors) {
  const Tensor tail = tensor_of<int>(context(), {1, 2, 3}).slice(0, 1, 3);
  EXPECT_THAT(context().download<int>(tail), ElementsAre(2, 3));
}

using GpuDevice = GpuTest;

TEST_F(GpuDevice, WithNoIndexIsTheCurrentOneAndSharesItsKernels) {
  const CurrentGpu current(device());
  EXPECT_EQ(resolve("cuda"), device());
  const Kernel kernel = elementwise(unique_name("shared"), "T x -> T y", "y = x;");
  const std::uint64_t before = loads();
  for (const Context& ctx : {Context("cuda"), Context(device())}) kernel(ctx, 1, ctx.empty({8}, DType::i32));
  EXPECT_EQ(cache_stats("cuda").loads, before + 1);
}

TEST_F(GpuDevice, ThatIsAloneNeedsNoIndex) {
  int count = 0;
  KILN_DRIVER(cuDeviceGetCount, &count);
  if (count != 1) GTEST_SKIP() << "needs exactly one GPU";
  std::jthread([] { EXPECT_EQ(Context("cuda").device(), Device("cuda:0")); }).join();
}

TEST_F(GpuDevice, IsNotLeftCurrentOnTheCallersThread) {
  std::jthread([] {
    const Context ctx = context();
    EXPECT_THAT(values_of<int>(ctx, tensor_of<int>(ctx, {1, 2}) + 1), ElementsAre(2, 3));
    CUcontext current = nullptr;
    KILN_DRIVER(cuCtxGetCurrent, &current);
    EXPECT_EQ(current, nullptr);
  }).join();
}

class Ledger : public ExactAllocator {
 public:
  void* allocate(std::size_t bytes, Device where, void* stream) override {
    EXPECT_EQ(where, device());
    if (exhausted) return nullptr;
    void* const data = ExactAllocator::allocate(bytes, where, stream);
    live[data] = bytes;
    largest = std::max(largest, bytes);
    return data;
  }

  void deallocate(void* data, std::size_t bytes, Device where, void* stream) noexcept override {
    EXPECT_THAT(live, ::testing::Contains(::testing::Pair(data, bytes)));
    live.erase(data);
    ExactAllocator::deallocate(data, bytes, where, stream);
  }

  std::map<void*, std::size_t> live;
  std::size_t largest = 0;
  bool exhausted = false;
};

TEST(CallersAllocator, GetsMemoryBackWhenTheLastViewOrExprGoes) {
  const auto ledger = std::make_shared<Ledger>();
  const Context ctx = context({.allocator = ledger});
  void* data = nullptr;
  {
    Tensor tensor = tensor_of<int>(ctx, {1, 2, 3});
    data = tensor.data();
    const Expr later = tensor.slice(0, 0, 2) + 1;
    tensor = Tensor();
    EXPECT_TRUE(ledger->live.contains(data));
    EXPECT_THAT(values_of<int>(ctx, later), ElementsAre(2, 3));
  }
  ctx.synchronize();
  EXPECT_FALSE(ledger->live.contains(data));
}

TEST(CallersAllocator, ProvidesScratchAndGetsAllOfItBack) {
  const auto ledger = std::make_shared<Ledger>();
  const Tensor square = context().upload(std::vector<float>(10000, 1), {100, 100});
  {
    const Context ctx = context({.allocator = ledger});
    ctx.assign(square, square + square.transpose(0, 1));
    EXPECT_THAT(ctx.download<float>(square), Each(2));
  }
  EXPECT_GE(ledger->largest, 10000 * sizeof(float));
  EXPECT_THAT(ledger->live, IsEmpty());
}

TEST(CallersAllocator, RunningOutRefusesTheCallAndNothingElse) {
  const auto ledger = std::make_shared<Ledger>();
  const Context ctx = context({.allocator = ledger});
  const Buffer square(ctx, dense(DType::f32, {100, 100}), Values(10000, 1));
  const Tensor& x = square.tensor();
  ledger->exhausted = true;
  EXPECT_THROW((void)ctx.empty({4}, DType::f32), Error);
  EXPECT_THROW(ctx.assign(x, x + x.transpose(0, 1)), Error);
  ledger->exhausted = false;
  EXPECT_TRUE(square.unchanged());
  ctx.assign(x, x + x.transpose(0, 1));
  EXPECT_TRUE(square.holds(Values(10000, 2)));
}

TEST(ModuleCache, IsKeyedOnNeitherSizesNorNumbersNorPointers) {
  const Context ctx = context();
  const Kernel kernel = elementwise(unique_name("fill"), "float x -> float y", "y = x;");
  const CacheStats before = cache_stats(device());
  for (const int size : {4096, 4112, 4160}) {
    const Tensor out = ctx.empty({size}, DType::f32);
    kernel(ctx, size * 0.5, out);
    EXPECT_THAT(ctx.download<float>(out), Each(size / 2));
  }
  const CacheStats after = cache_stats(device());
  EXPECT_EQ(after.loads, before.loads + 1);
  EXPECT_EQ(after.compiles, before.compiles + 1);
  EXPECT_EQ(after.memory_hits, before.memory_hits + 2);
}

TEST(ModuleCache, KnowsAKernelByItsWholeTextAndNotByItsName) {
  const Context ctx = context();
  const std::string name = unique_name("twin");
  const Tensor out = ctx.empty({1}, DType::i32);
  const auto result = [&](const char* body, const char* preamble) {
    elementwise(name, "int x -> int y", body, {.preamble = preamble})(ctx, 10, out);
    return ctx.download<int>(out).at(0);
  };
  const std::uint64_t before = loads();
  EXPECT_EQ(result("y = x + k;", "constexpr int k = 2;"), 12);
  EXPECT_EQ(result("y = x * k;", "constexpr int k = 2;"), 20);
  EXPECT_EQ(result("y = x * k;", "constexpr int k = 3;"), 30);
  EXPECT_EQ(result("y = x + k;", "constexpr int k = 2;"), 12);
  EXPECT_EQ(loads(), before + 3);
}

// Starts them all at the same moment, and waits for them.
void run_on_threads(int count, const std::function<void(int)>& work) {
  std::latch ready(count);
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) {
    threads.emplace_back([&, i] {
      ready.arrive_and_wait();
      work(i);
    });
  }
}

TEST(Threads, AskingForOneKernelLoadItOnce) {
  const Context shared = context();
  const Kernel kernel = elementwise(unique_name("raced"), "int x -> int y", "y = 2 * x;");
  const CacheStats before = cache_stats(device());
  run_on_threads(16, [&](int i) {
    const Context ctx = i % 2 == 0 ? shared : context();
    const Tensor out = ctx.empty({1024}, DType::i32);
    kernel(ctx, i, out);
    EXPECT_THAT(ctx.download<int>(out), Each(2 * i));
  });
  EXPECT_EQ(cache_stats(device()).loads, before.loads + 1);
  EXPECT_EQ(cache_stats(device()).compiles, before.compiles + 1);
}

TEST(Threads, AskingForOneBrokenKernelAllGetItsError) {
  const Context ctx = context();
  const Kernel kernel = elementwise(unique_name("broken"), "int x -> int y", "y = missing;");
  run_on_threads(4, [&](int i) { EXPECT_THROW(kernel(ctx, i, ctx.empty({8}, DType::i32)), CompileError); });
}

TEST(Threads, SharingAContextDoNotShareScratch) {
  const Context ctx = context();
  run_on_threads(8, [&](int i) {
    const Tensor x = tensor_of(ctx, std::vector<int>(512, i));
    const Tensor first = tensor_of<int>(ctx, {0, 511});
    for (int round = 0; round < 50; ++round) {
      ctx.assign(x, x.flip(0) + 1);
      index_fill_(ctx, x, 0, first, i + round + 1);
    }
    EXPECT_THAT(ctx.download<int>(x), Each(i + 50));
  });
}

TEST(Explain, DescribesAKernelWithoutRunningOrLoadingIt) {
  const Context ctx = context();
  const Buffer out(ctx, dense(DType::f32, {64}));
  const Kernel kernel = elementwise("halve", "T whole -> T part", "part = whole / 2;");
  const std::uint64_t before = loads();
  for (const char* architecture : {"cpu", "sm_75", "sm_90", "sm_120"}) {
    const auto kernels = explain(architecture, [&](Context& dry) { kernel(dry, 1.0, out.tensor()); });
    ASSERT_THAT(kernels, SizeIs(1));
    EXPECT_THAT(kernels[0].name, HasSubstr("halve"));
    EXPECT_THAT(kernels[0].source, HasSubstr("part = whole / 2;"));
    EXPECT_THAT(kernels[0].schedule, StartsWith("vector:"));
  }
  EXPECT_EQ(loads(), before);
  EXPECT_TRUE(out.unchanged());
}

TEST(Explain, ListsHiddenCopiesAndIndexChecks) {
  const Tensor x = dense(DType::f32, {16, 16}).imagined(0);
  const Tensor index = dense(DType::i64, {5000}).imagined(1);
  const Tensor source = dense(DType::f32, {5000, 16}).imagined(2);
  EXPECT_THAT(schedules_of([&](Context& dry) { dry.assign(x, x + x.transpose(0, 1)); }), SizeIs(2));
  EXPECT_THAT(schedules_of([&](Context& dry) { index_add_(dry, x, 0, index, source); }),
              ElementsAre("check", "indexed"));
  EXPECT_THAT(schedules_of([&](Context& dry) { index_add_(dry, x, 0, index, source, Bounds::skip); }),
              ElementsAre("indexed"));
}

TEST(Explain, AllocatesNothing) {
  const auto on_terabytes = [](Context& dry) { (void)dry.eval(dry.empty({1 << 20, 1 << 20}, DType::f32) * 2); };
  EXPECT_THAT(schedules_of(on_terabytes), ElementsAre("vector"));
}

TEST(Explain, RefusesDownloadsBadCallsAndUnknownArchitectures) {
  EXPECT_THROW(schedules_of([](Context& dry) { (void)dry.download<float>(dry.empty({4}, DType::f32)); }), Error);
  EXPECT_THROW(schedules_of([](Context& dry) { dry.assign(dry.empty({4}, DType::f32), dry.empty({5}, DType::f32)); }),
               ShapeError);
  EXPECT_THROW(explain("hopper", [](Context&) {}), ValueError);
}

}  // namespace
}  // namespace kiln::testing
