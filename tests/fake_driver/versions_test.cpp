// The NVRTC in use, whichever it is, and the choice among several. `tools/dev nvrtc` runs these with NVIDIA's packages.
#include <dlfcn.h>
#include <gmock/gmock.h>

#include <cstdlib>
#include <string>

#include "tests/fake_driver/scenario.h"
#include "tests/support/workout.h"

namespace fake_cuda {
namespace {

using namespace kiln;
using namespace kiln::testing;
using namespace ::testing;

// Several schedules, and the conversions and atomics whose instructions differ between architectures.
void varied_calls(const Context& ctx) {
  const Tensor x = ctx.empty({256, 256}, DType::bf16), index = ctx.empty({256}, DType::i64);
  ctx.assign(ctx.empty({256, 256}, DType::f8e4m3), gelu(x) + ctx.empty({256}, DType::f16));
  ctx.assign(x, x.transpose(0, 1));
  index_add_(ctx, x, 0, index, ctx.empty({256, 256}, DType::bf16));
  (void)ctx.eval(gather(ctx.empty({512, 4096}, DType::f32), 1, ctx.empty({512, 4096}, DType::i32)));
  elementwise("own", "T t[], int64_t i -> T y", "y = twice(t(i, 0));",
              {.preamble = "float twice(float v) { return 2 * v; }", .fast_math = true})(ctx, x, index,
                                                                                         ctx.empty({256}, DType::f32));
}

// Of the NVRTC that the process has loaded, as CUDA_VERSION writes it.
int loaded_nvrtc_version() {
  int versions = 0;
  for (const char* name : {"libnvrtc.so.12", "libnvrtc.so.13"}) {
    void* const library = ::dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
    int major = 0, minor = 0;
    if (library != nullptr) reinterpret_cast<int (*)(int*, int*)>(::dlsym(library, "nvrtcVersion"))(&major, &minor);
    versions += 1000 * major + 10 * minor;
  }
  return versions;
}

TEST(Nvrtc, CompilesForEachArchitectureThatItHasAndExplainsTheRest) {
  on_machine({75, 90, 120}, [] {
    varied_calls(Context("cuda:0"));
    reconfigure([](Settings& settings) { settings.debug = true; });
    varied_calls(Context("cuda:1"));
    EXPECT_THAT(loads(), AllOf(Contains(Load{0, 75, false}), Contains(Load{1, 90, true})));
    reconfigure([](Settings& settings) { settings.debug = false; });
    if (loaded_nvrtc_version() >= 12080) {
      varied_calls(Context("cuda:2"));
      EXPECT_EQ(loads().back(), (Load{2, 120}));
    } else {
      EXPECT_THAT([] { add_on("cuda:2"); },
                  ThrowsMessage<CompileError>(AllOf(HasSubstr("sm_120"), HasSubstr("Install"))));
    }
  });
}

TEST(Nvrtc, GivesTheLineOfAMistakeInABody) {
  on_machine(one_gpu, [] {
    const Context ctx("cuda");
    const Kernel broken = elementwise("broken", "int x -> int y", "y = x;\ny = missing;");
    EXPECT_THAT([&] { broken(ctx, 1, ctx.empty({4}, DType::i32)); },
                ThrowsMessage<CompileError>(HasSubstr("broken: the kernel does not compile at line 2 of the body")));
  });
}

TEST(SeveralNvrtcs, TheNewestThatTheDriverCanRunIsTaken) {
  if (std::getenv("KILN_TEST_SEVERAL_NVRTCS") == nullptr) GTEST_SKIP() << "needs NVRTC 12 and 13: run tools/dev nvrtc";
  for (const auto& [driver, major] : {std::pair{12040, 12}, {13000, 13}, {14000, 13}}) {
    on_machine(one_gpu, [driver = driver, major = major] {
      configure({});
      set_driver_version(driver);
      add_on("cuda");
      EXPECT_EQ(loaded_nvrtc_version() / 1000, major);
    });
  }
}

}  // namespace
}  // namespace fake_cuda
