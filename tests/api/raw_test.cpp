// Kernels that are given as whole CUDA source.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>
#include <numeric>

#include "tests/support/device.h"
#include "tests/support/scratch_directory.h"

namespace kiln::testing {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

constexpr const char* scale_source = R"(
template <class T> __global__ void scale(T* __restrict__ x, T by, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) x[i] *= by;
})";

Tensor counting(const Context& ctx, int count, DType dtype = DType::f32) {
  std::vector<int> values(static_cast<std::size_t>(count));
  std::iota(values.begin(), values.end(), 0);
  return ctx.upload(values, {count}, dtype);
}

TEST(Raw, RunsEachInstanceOfATemplateInOrderWithOtherCalls) {
  const Context ctx = context();
  const Tensor x = counting(ctx, 5), y = counting(ctx, 3, DType::f64);
  ctx.assign(x, x + 1);
  raw("scale<float>", scale_source)(ctx, {.grid = {2}, .block = {3}}, x, 2.0F, 4);
  raw("scale<double>", scale_source)(ctx, {.block = {256}}, y, 0.5, 3);
  EXPECT_THAT(ctx.download<float>(ctx.eval(x + 1)), ElementsAre(3, 5, 7, 9, 6));
  EXPECT_THAT(ctx.download<double>(y), ElementsAre(0, 0.5, 1));
}

TEST(Raw, HasThreeDimensionsStructsAndNullPointers) {
  struct Weights {
    char of_thread;
    double of_block;
  };
  const RawKernel places = raw("mine::places", R"(namespace mine {
    struct Weights { char of_thread; double of_block; };
    extern "C" __global__ void places(const __grid_constant__ Weights w, const int* nothing, int* out) {
      const int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
      const int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
      out[block * 30 + thread] = nothing ? -1 : thread * w.of_thread + block * w.of_block;
    }})");
  const Context ctx = context();
  const Tensor out = ctx.zeros({720}, DType::i32);
  places(ctx, {{4, 3, 2}, {2, 3, 5}}, Weights{1, 30}, nullptr, out);
  places(ctx, {{4, 0}, {2}}, Weights{0, 0}, nullptr, out);
  EXPECT_EQ(ctx.download<int>(out), ctx.download<int>(counting(ctx, 720)));
}

TEST(Raw, SharesStaticAndDynamicMemoryPast48KiB) {
  constexpr int count = 15000;
  const RawKernel reverse = raw("reverse<int>", R"(
    template <class T> __global__ void reverse(T* x, int n) {
      extern __shared__ __align__(16) unsigned char bytes[];
      static __shared__ T first;
      T* all = reinterpret_cast<T*>(bytes);
      x += blockIdx.x * n;
      for (int i = threadIdx.x; i < n; i += blockDim.x) all[i] = x[i];
      if (threadIdx.x == 0) first = x[0];
      __syncthreads();
      for (int i = threadIdx.x; i < n; i += blockDim.x) x[i] = all[n - 1 - i] - first + i;
    })");
  const Context ctx = context();
  const Tensor x = counting(ctx, 2 * count, DType::i32);
  reverse(ctx, {{2}, {100}, count * sizeof(int)}, x, count);
  EXPECT_THAT(ctx.download<int>(x), Each(count - 1));
  EXPECT_THAT([&] { reverse(ctx, {{2}, {100}, 1 << 20}, x, count); }, ThrowsMessage<ValueError>(HasSubstr("room for")));
}

TEST(Raw, RefusesWhatDoesNotMatchAndRunsNothing) {
  const Context ctx = context();
  const RawKernel scale = raw("scale<float>", scale_source);
  const Tensor x = counting(ctx, 4);
  const Tensor read_only = Tensor::wrap(static_cast<const void*>(x.data()), x.dtype(), x.shape(), x.device());
  EXPECT_THAT([&] { scale(ctx, {}, x, 2.0F); }, ThrowsMessage<TypeError>(HasSubstr("2 arguments, but has 3")));
  EXPECT_THAT([&] { scale(ctx, {}, x, 2.0, 4); }, ThrowsMessage<TypeError>(HasSubstr("argument 1 has 8 bytes")));
  EXPECT_THAT([&] { scale(ctx, {}, x, 2, 4); }, ThrowsMessage<TypeError>(HasSubstr("argument 1 is an integer")));
  EXPECT_THAT([&] { scale(ctx, {}, x, 2.0F, 4.0F); }, ThrowsMessage<TypeError>(HasSubstr("argument 2 is a floating")));
  EXPECT_THAT([&] { scale(ctx, {}, x, x, 4); }, ThrowsMessage<TypeError>(HasSubstr("no pointer")));
  EXPECT_THAT([&] { scale(ctx, {}, x.flip(0), 2.0F, 4); }, ThrowsMessage<ValueError>(HasSubstr("row-major")));
  EXPECT_THAT([&] { scale(ctx, {}, read_only, 2.0F, 4); }, ThrowsMessage<ValueError>(HasSubstr("read-only")));
  for (const RawLaunch& launch :
       {RawLaunch{{1}, {64, 32}}, RawLaunch{{-1}}, RawLaunch{{1, 1, 1, 1}}, RawLaunch{{1}, {0}}})
    EXPECT_THROW(scale(ctx, launch, x, 2.0F, 4), ValueError);
  EXPECT_THAT(ctx.download<float>(x), ElementsAre(0, 1, 2, 3));
}

TEST(Raw, IsBlamedAtItsOwnLine) {
  EXPECT_THAT([] { raw("k", "__global__ void k() {\n  nothing();\n}")(context(), {}); },
              ThrowsMessage<CompileError>(AllOf(HasSubstr("at line 2 of the source"), HasSubstr("nothing"))));
  EXPECT_THAT([] { raw("other", "__global__ void k() {}")(context(), {}); },
              ThrowsMessage<CompileError>(HasSubstr("other")));
}

TEST(Raw, IsExplainedWithoutRunning) {
  const auto kernels = explain("sm_90", [](Context& dry) { raw("scale<float>", scale_source)(dry, {}); });
  ASSERT_EQ(kernels.size(), 1);
  EXPECT_THAT(kernels[0].source, HasSubstr("x[i] *= by"));
}

TEST(Headers, ThatAreEditedMakeAnotherKernel) {
  const ScratchDirectory folder;
  std::filesystem::create_directory(folder.path() / "inner");
  std::ofstream(folder.path() / "inner/outer.h") << "#pragma once\n#include \"value.h\"\n";
  const Context ctx = context();
  const Tensor x = ctx.zeros({2}, DType::i32);
  for (const int value : {1, 2, 1}) {
    std::ofstream(folder.path() / "inner/value.h") << "inline __device__ int value() { return " << value << "; }\n";
    raw("set", "#include <inner/outer.h>\n__global__ void set(int* x) { *x = value(); }", {{folder.path()}})(ctx, {},
                                                                                                             x);
    elementwise("set", "-> int y", "y = twice();",
                {.preamble = "  # include \"inner/outer.h\"\nint twice() { return 2 * value(); }",
                 .include_dirs = {folder.path()}})(ctx, x.slice(0, 1, 2));
    EXPECT_THAT(ctx.download<int>(x), ElementsAre(value, 2 * value));
  }
}

TEST(Headers, ThatChangeUnderAKernelAreNotCompiledForIt) {
  const ScratchDirectory folder;
  std::ofstream(folder.path() / "value.h") << "#define VALUE 1\n";
  const Kernel set =
      elementwise("set", "-> T y", "y = VALUE;", {.preamble = "#include <value.h>", .include_dirs = {folder.path()}});
  const Context ctx = context();
  set(ctx, ctx.empty({1}, DType::i32));
  std::ofstream(folder.path() / "value.h") << "#define VALUE 2\n";
  EXPECT_THAT([&] { set(ctx, ctx.empty({1}, DType::f32)); }, ThrowsMessage<CompileError>(HasSubstr("has changed")));
}

using GpuRaw = GpuTest;

TEST_F(GpuRaw, IncludesHalvesAndCubFromTheToolkit) {
  const RawKernel total = raw("total<128>", R"(
    #include <cuda_fp16.h>
    #include <cub/block/block_reduce.cuh>
    template <int Threads> __global__ void total(const __half* x, float* out) {
      using Reduce = cub::BlockReduce<float, Threads>;
      __shared__ typename Reduce::TempStorage storage;
      const float sum = Reduce(storage).Sum(__half2float(x[blockIdx.x * Threads + threadIdx.x]));
      if (threadIdx.x == 0) out[blockIdx.x] = sum;
    })");
  const Context ctx = context();
  const Tensor out = ctx.zeros({2}, DType::f32);
  total(ctx, {{2}, {128}}, counting(ctx, 256, DType::f16), out);
  EXPECT_THAT(ctx.download<float>(out), ElementsAre(127 * 64, 127 * 64 + 128 * 128));

  const Kernel rounded = elementwise("rounded", "float x -> float y", "y = __half2float(__float2half(x));",
                                     {.preamble = "#include <cuda_fp16.h>"});
  EXPECT_THAT(ctx.download<float>(rounded.eval(ctx, ctx.full({1}, 2049, DType::f32))), ElementsAre(2048));
}

}  // namespace
}  // namespace kiln::testing
