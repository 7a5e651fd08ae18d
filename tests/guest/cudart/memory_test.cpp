// How much memory kiln takes, and what happens when there is none. These need the GPU to themselves.
#include <malloc.h>

#include <iostream>
#include <memory>

#include "tests/guest/cudart/runtime.h"

namespace kiln::testing {
namespace {

using namespace ::testing;
using GpuMemory = GpuTest;

constexpr std::int64_t mebibyte = 1 << 20;

TEST_F(GpuMemory, RunningOutIsAnErrorAfterWhichTheContextWorks) {
  beside_cudart([] {
    const Context ctx = context({.stream = new_stream()});
    const Tensor x = ctx.empty({256 * mebibyte}, DType::i32);
    const auto out_of_memory = ThrowsMessage<DeviceError>(HasSubstr("OUT_OF_MEMORY"));
    ctx.assign(x, 1);
    ctx.synchronize();
    void* const hog = cuda_malloc(free_device_bytes() - 512 * mebibyte);
    EXPECT_THAT([&] { return ctx.empty({1024 * mebibyte}, DType::f32); }, out_of_memory);
    EXPECT_THAT([&] { ctx.assign(x, x.flip(0) + 1); }, out_of_memory);
    EXPECT_THAT(ctx.download<int>(x.slice(0, 0, 1000)), Each(1));
    EXPECT_GT(free_device_bytes(), 384 * mebibyte) << "the failed attempts kept what they could get";
    KILN_CUDART(cudaFree(hog));
    ctx.assign(x, x.flip(0) + 1);
    EXPECT_THAT(ctx.download<int>(x.slice(0, 0, 1000)), Each(2));
  });
}

TEST_F(GpuMemory, IsFlatOverAMillionCallsAndGoesBackOnRequest) {
  beside_cudart([] {
    (void)context();
    const std::int64_t at_first = free_device_bytes();
    {
      auto* const stream = new_stream();
      const Context ctx = context({.stream = stream});
      const Workout workout(ctx);
      const auto make_calls = [&](int count) {
        for (int made = 0; made < count; made += 100) {
          const Context brief = context({.stream = stream});
          const Tensor x = brief.eval(workout.large + made);
          workout.run(made % 200 == 0 ? ctx : brief);
          for (int size = 0; size < 95; ++size) ctx.assign(x.slice(0, 0, 32 + size % 32), size);
        }
        ctx.synchronize();
      };
      make_calls(50'000);
      const std::int64_t device_bytes = free_device_bytes();
      const auto heap = static_cast<std::int64_t>(::mallinfo2().uordblks);
      make_calls(1'000'000);
      const std::int64_t device_growth = device_bytes - free_device_bytes();
      const std::int64_t heap_growth = static_cast<std::int64_t>(::mallinfo2().uordblks) - heap;
      std::cout << "a million calls took " << device_growth << " bytes of the device and " << heap_growth
                << " of the heap\n";
      EXPECT_LE(device_growth, 0);
      EXPECT_LT(heap_growth, mebibyte / 4);
      (void)ctx.empty({512 * mebibyte}, DType::u8);
    }
    unload_kernels(device());
    EXPECT_LT(at_first - free_device_bytes(), 16 * mebibyte);
  });
}

// Hands out one block of the program's, and takes nothing back.
class Arena : public Allocator {
 public:
  void* allocate(std::size_t bytes, Device /*device*/, void* /*stream*/) override {
    used += static_cast<std::int64_t>(bytes + 255) / 256 * 256;
    return used <= capacity ? base_ + capacity - used : nullptr;
  }
  void deallocate(void* /*data*/, std::size_t /*bytes*/, Device /*device*/, void* /*stream*/) noexcept override {}

  static constexpr std::int64_t capacity = 1024 * mebibyte;
  std::int64_t used = 0;

 private:
  std::byte* base_ = static_cast<std::byte*>(cuda_malloc(capacity));
};

TEST_F(GpuMemory, ComesOnlyFromTheCallersAllocator) {
  beside_cudart([] {
    const auto arena = std::make_shared<Arena>();
    const Context ctx = context({.stream = new_stream(), .allocator = arena});
    const std::int64_t before = free_device_bytes();
    const Tensor x = ctx.upload(std::vector<int>(16 * mebibyte, 1), {16 * mebibyte});
    ctx.assign(x, x.flip(0) + 1);
    EXPECT_THAT(ctx.download<int>(ctx.eval(x + 1).slice(0, 0, 1000)), Each(3));
    EXPECT_GE(arena->used, 3 * 64 * mebibyte);
    // The kernels' own code needs a little.
    EXPECT_LT(before - free_device_bytes(), 16 * mebibyte);
  });
}

}  // namespace
}  // namespace kiln::testing
