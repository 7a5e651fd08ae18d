// KILN_DEBUG, against what the real driver knows of memory.
#include <vector>

#include "tests/guest/cudart/runtime.h"

namespace kiln::testing {
namespace {

using namespace ::testing;
using GpuDebug = GpuTest;

Context debug_context() {
  reconfigure([](Settings& settings) { settings.debug = true; });
  return context({.stream = new_stream()});
}

TEST_F(GpuDebug, TakesEveryKindOfAllocationUpToItsEnd) {
  beside_cudart([] {
    const Context ctx = debug_context();
    for (const std::size_t bytes : {4096, 96 << 20}) {
      void* pinned = nullptr;
      void* ordered = nullptr;
      KILN_CUDART(cudaMallocHost(&pinned, bytes));
      KILN_CUDART(cudaMallocAsync(&ordered, bytes, static_cast<cudaStream_t>(ctx.stream())));
      const Tensor own = ctx.empty({bytes}, DType::u8);
      for (const auto& [kind, data] : {std::pair{"cudaMalloc", cuda_malloc(bytes)},
                                       {"cudaMallocHost", pinned},
                                       {"cudaMallocAsync", ordered},
                                       {"kiln's pool", own.data()}}) {
        const auto fill = [&, start = data](std::size_t count) {
          try {
            ctx.assign(Tensor::wrap(start, DType::u8, {count}, device()), 1);
            return std::string("filled");
          } catch (const ValueError& error) {
            return std::string(error.what());
          }
        };
        EXPECT_EQ(fill(bytes), "filled") << kind << " of " << bytes;
        EXPECT_THAT(fill(bytes + 1), HasSubstr("1 bytes past its allocation")) << kind << " of " << bytes;
      }
    }
  });
}

TEST_F(GpuDebug, RefusesHostMemoryAndFreedMemoryAndTheContextWorksOn) {
  beside_cudart([] {
    const Context ctx = debug_context();
    std::vector<int> host(100);
    const Tensor x = ctx.upload(host, {100});
    void* const freed = cuda_malloc(64 << 20);
    KILN_CUDART(cudaFree(freed));
    for (void* const data :
         {static_cast<void*>(host.data()), static_cast<void*>(static_cast<char*>(freed) + (32 << 20))}) {
      EXPECT_THAT([&] { ctx.assign(x, Tensor::wrap(data, DType::i32, {100}, device())); },
                  ThrowsMessage<ValueError>(HasSubstr("no CUDA allocation")));
    }
    ctx.assign(x, x + 1);
    EXPECT_THAT(ctx.download<int>(x), Each(1));
  });
}

TEST_F(GpuDebug, NamesTheKernelThatCrashesAndTheProcessStillExits) {
  beside_cudart([] {
    const Context ctx = debug_context();
    const Tensor x = ctx.upload(std::vector<int>{1, 2}, {2});
    const Kernel wild = elementwise("wild", "int x, int64_t address -> int y", "y = x + *(const int*)address;");
    EXPECT_THAT([&] { wild(ctx, x, 16, ctx.empty({2}, DType::i32)); },
                ThrowsMessage<DeviceError>(AllOf(HasSubstr("its kernel kiln_wild_"), HasSubstr("ILLEGAL_ADDRESS"))));
    EXPECT_THROW(ctx.synchronize(), DeviceError);
  });
}

}  // namespace
}  // namespace kiln::testing
