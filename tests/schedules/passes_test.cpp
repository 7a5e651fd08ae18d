// What each pass makes of the IR.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "tests/schedules/plans.h"

namespace kiln::detail {
namespace {

using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::IsEmpty;

std::vector<IrKernel> kernels_after(std::string_view pass, const std::string& line) {
  std::vector<IrKernel> kernels;
  plan_of(line, 90, [&](std::string_view step, const Pipeline& pipeline) {
    if (step == pass) kernels = pipeline.kernels;
  });
  return kernels;
}

auto named(std::string_view name) { return Field(&IrKernel::name, name); }
auto with_flag(FlagUse use) { return Field(&IrKernel::flag, use); }

TEST(Lowering, GivesEachNodeThatIsNotPointwiseAKernel) {
  EXPECT_THAT(
      kernels_after("lower", R"({"op": "neg", "args": [{"op": "sum", "args": [{"op": "exp", "args": ["f32:8"]}]}]})"),
      ElementsAre(named("sum"), named("neg")));
}

TEST(MergeLoads, LoadsAViewOnce) {
  const std::string line =
      R"({"op": "add", "args": [{"tensor": "f32:8", "buffer": "x"}, {"tensor": "f32:8", "buffer": "x"}]})";
  EXPECT_EQ(kernels_after("lower", line).at(0).loads.size(), 2);
  EXPECT_EQ(kernels_after("merge_loads", line).at(0).loads.size(), 1);
}

TEST(CheckIndices, PutsACheckFirstAndLetsEveryReporterSetTheFlag) {
  const std::string call =
      R"({"op": "index_add_", "dim": 0, "args": ["f32:8", "i64:2", {"op": "take", "args": ["f32:4", "i64:2"]}])";
  EXPECT_THAT(kernels_after("check_indices", call + "}"),
              ElementsAre(with_flag(FlagUse::clears_and_sets), with_flag(FlagUse::sets), with_flag(FlagUse::obeys)));
  EXPECT_THAT(kernels_after("check_indices", call + R"(, "bounds": "skip"})"),
              ElementsAre(with_flag(FlagUse::sets), with_flag(FlagUse::obeys)));
}

TEST(FillByMask, IsOnlyForFillsWhoseScatterWouldTakeLonger) {
  const auto is_masked = [](const char* arguments) {
    return plan_of("index_fill_", arguments, 1).launches().back()->spec.program.mask.has_value();
  };
  for (const char* arguments : {R"("f32:16384x8192", "i64:4096", 1)", R"("f32:2x10000000", "i64:10000000", 1)",
                                R"("f16:195097x102", "i64:102", 1)"})
    EXPECT_TRUE(is_masked(arguments)) << arguments;
  for (const char* arguments :
       {R"("f16:4155x802x6", "i64:200", 1)", R"("f16:48x52083x8", "i64:13020", 1)", R"("f16:195097x102", "i64:25", 1)",
        R"("f16:111066x180", "i64:45", 1)", R"("f16:379407x199", "i64:6", 1)", R"("f32:256x1024", "i64:1024", 1)",
        R"("f32:1000x1000x8", "i64:1000", 1)", R"("f32:613464x32", "i64:16", 1)", R"("f32:308004x64", "i64:32", 1)"})
    EXPECT_FALSE(is_masked(arguments)) << arguments;
}

TEST(FillByMask, TakesScratchOfAQuarterOfItsTargetAtMost) {
  constexpr std::int64_t size = 10'000'000;
  for (const std::int64_t lines : {1, 2, 3, 4, 15, 16}) {
    const std::string arguments = text(R"("u8:{0}x{1}", "i64:{1}", 1)", lines, size);
    EXPECT_LE(plan_of("index_fill_", arguments, 1).scratch_bytes, lines * size / 4 + 512) << arguments;
  }
}

TEST(GuardOverlap, CopiesAnInputUnlessItIsTheOutputItself) {
  const auto with_input = [](std::string_view input) {
    return kernels_after("guard_overlap", text(R"({{"op": "neg", "args": [{{"tensor": "{}", "buffer": "x"}}],
                                                   "out": {{"tensor": "f32:4x4", "buffer": "x"}}}})",
                                               input));
  };
  EXPECT_THAT(with_input("f32:4x4:1,4"), ElementsAre(named("copy"), named("neg")));
  EXPECT_THAT(with_input("f32:4x4"), ElementsAre(named("neg")));
}

TEST(AlignMaskedLoads, CopiesAMaskInAnotherOrder) {
  EXPECT_THAT(kernels_after("align_masked_loads",
                            R"({"op": "masked_fill_", "args": ["f32:512x512", "bool:512x512:1,512", 1]})"),
              ElementsAre(named("copy"), named("masked_fill_")));
}

TEST(DropEmptyKernels, KeepsAReductionOfEmptyRows) {
  EXPECT_THAT(kernels_after("drop_empty_kernels", R"({"op": "softmax", "dim": 1, "args": ["f32:4x0"]})"), IsEmpty());
  EXPECT_THAT(kernels_after("drop_empty_kernels", R"({"op": "sum", "dim": 1, "args": ["f32:4x0"]})"),
              ElementsAre(named("sum")));
}

TEST(TwoPassStatistics, TakesTwoPassesOnlyOverARowThatIsHeld) {
  const auto reductions = [](const char* input) {
    return plan_of("softmax", input, 1).launches().back()->spec.program.reductions();
  };
  EXPECT_THAT(reductions(R"("f32:4x1024")"), ElementsAre("amax", "powers_below"));
  EXPECT_THAT(reductions(R"("f32:4x1000000")"), ElementsAre("powers_of"));
}

}  // namespace
}  // namespace kiln::detail
