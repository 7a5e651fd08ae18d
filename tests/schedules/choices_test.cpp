// Calls for which the benchmark showed one schedule to be much faster than its neighbours.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <string>

#include "codegen/emit/summary.h"
#include "codegen/manifest/reader.h"
#include "codegen/plan/plan.h"
#include "core/text.h"

namespace kiln::detail {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

Plan plan_of(const std::string& line) { return make_plan(Call(*read_calls(parse_line(line)).at(0), Bounds::check)); }

Plan plan_of(const std::string& op, const std::string& arguments, int dim) {
  return plan_of(R"({"op": ")" + op + R"(", "args": [)" + arguments + R"(], "dim": )" + std::to_string(dim) + "}");
}

std::string schedule_of(const std::string& op, const std::string& arguments, int dim) {
  return summarize(plan_of(op, arguments, dim).launches().back()->spec).schedule;
}

TEST(ChosenSchedule, OfAScanAcrossOddLinesHasLongRuns) {
  EXPECT_THAT(schedule_of("cumsum", R"("f16:2x154017x193")", 1), HasSubstr(" 2 threads to 1 row, 31 x 1 elements"));
  EXPECT_THAT(schedule_of("cumsum", R"("f32:2x80001x193")", 1), HasSubstr(" 4 threads to 1 row, 16 x 1 elements"));
  EXPECT_THAT(schedule_of("cumsum", R"("f16:2x3501x9001")", 1), HasSubstr(" 4 threads to 1 row, 16 x 1 elements"));
}

TEST(ChosenSchedule, OfAHugeScanOfWideElementsTakesVectors) {
  EXPECT_THAT(schedule_of("cumsum", R"("i64:20000000")", 0), HasSubstr("4 x 2 elements"));
}

TEST(ChosenSchedule, OfASoftmaxOfHalvesAvoidsTheLargestBlock) {
  EXPECT_THAT(schedule_of("softmax", R"("f16:100x9216")", 1), HasSubstr(" 256 threads to 1 row, 5 x 8 elements"));
  EXPECT_THAT(schedule_of("softmax", R"("bf16:100x14336")", 1), HasSubstr(" 256 threads to 1 row, 7 x 8 elements"));
}

TEST(ChosenSchedule, OfManyShortOddRowsGivesAThreadSeveral) {
  EXPECT_THAT(schedule_of("softmax", R"("f32:6151182x6")", 1), HasSubstr(" 2 threads to 4 rows"));
  EXPECT_THAT(schedule_of("softmax", R"("f32:1000x6")", 1), HasSubstr(" 2 threads to 2 rows"));
  EXPECT_THAT(schedule_of("softmax", R"("f32:6151182x8")", 1), HasSubstr(" 1 threads to 1 row,"));
}

TEST(ChosenSchedule, OfASumDownColumnsIsOneWaveAtMost) {
  EXPECT_EQ(plan_of("sum", R"("f32:278x67564x4")", 1).launches().size(), 1);
}

TEST(ChosenSchedule, OfAVarianceDownColumnsFillsItsWaves) {
  EXPECT_EQ(plan_of("var", R"("f16:153x397220x2")", 1).launches().front()->blocks, 153 * 3);
  EXPECT_EQ(plan_of("var", R"("f16:200x300000x2")", 1).launches().front()->blocks, 200 * 5);
}

TEST(ChosenSchedule, OfAVarianceDownColumnsTakesPairs) {
  EXPECT_THAT(schedule_of("var", R"("f16:1024x117184")", 0), HasSubstr(" to 2 rows"));
  EXPECT_THAT(schedule_of("var", R"("f16:3x40000000")", 0), HasSubstr(" to 8 rows"));
}

TEST(ChosenSchedule, OfASparseScatterNeitherTakesStripsNorFetchesItsTarget) {
  for (const char* arguments :
       {R"("f32:20000x1000", "i64:600x1000", 1)", R"("f32:10x2000x1000", "i64:10x60x1000", 1)"}) {
    const Plan plan = plan_of("scatter_", arguments, -2);
    EXPECT_EQ(plan.launches().size(), 2) << arguments;
    EXPECT_FALSE(plan.launches().back()->spec.operands.front().prefetched) << arguments;
  }
}

TEST(ChosenSchedule, OfALargeGatherTakesStrips) {
  EXPECT_THAT(plan_of("gather", R"("f32:20161x992", "i64:10080x992")", 0).launches().front()->reason,
              HasSubstr("a strip at a time"));
}

TEST(ChosenSchedule, OfAScatterOfPartsOfSectorsHasLittleInFlight) {
  EXPECT_THAT(schedule_of("index_copy_", R"("f32:129x15503x10", "i64:3875", 1)", 1), HasSubstr("1 x 2 elements"));
}

TEST(ChosenSchedule, OfAScatterAlongLongLinesTakesOneElementAThread) {
  EXPECT_THAT(schedule_of("index_copy_", R"("f16:39900x501", "i64:125", 1)", 1), HasSubstr("1 x 1 elements"));
  EXPECT_THAT(schedule_of("index_copy_", R"("f16:205699x97", "i64:97", 1)", 1), Not(HasSubstr("1 x 1 elements")));
}

TEST(ChosenSchedule, OfACopyOfHalvesAlongShorterLinesTakesTwoElementsAThread) {
  EXPECT_THAT(schedule_of("index_copy_", R"("f16:60790x329", "i64:82", "f16:60790x82")", 1),
              HasSubstr("2 x 1 elements"));
  EXPECT_THAT(schedule_of("index_fill_", R"("f16:60790x329", "i64:82", 1)", 1), Not(HasSubstr("2 x 1 elements")));
}

TEST(ChosenSchedule, OfAScatterIsPrimedIfItsPartsOfSectorsOutgrowTheCache) {
  const auto is_primed = [](const char* op, const char* arguments) {
    const Plan plan = plan_of(op, arguments, 1);
    return std::ranges::any_of(plan.launches().back()->spec.operands, &OperandSpec::primed);
  };
  for (const char* op : {"index_fill_", "index_copy_"}) {
    for (const char* arguments : {R"("f32:79107x21x12", "i64:10", 1)", R"("f32:1x1666666x12", "i64:1666666", 1)"})
      EXPECT_TRUE(is_primed(op, arguments)) << op << arguments;
    for (const char* arguments : {R"("f32:40000x21x12", "i64:10", 1)", R"("f32:79107x21x16", "i64:10", 1)",
                                  R"("f32:20000x21x51", "i64:10", 1)", R"("f64:374231x36x2", "i64:4", 1)"})
      EXPECT_FALSE(is_primed(op, arguments)) << op << arguments;
  }
}

TEST(ChosenSchedule, OfAScatterOfSlicesOfHalvesTakesPairs) {
  EXPECT_THAT(schedule_of("index_fill_", R"("f16:196078x102", "i64:98039", 1)", 0), HasSubstr(" x 2 elements"));
}

TEST(ChosenSchedule, OfAScatterLetsALargeIndexOfSlicesPassUnlessItIsReadOften) {
  const auto passes = [](const char* arguments) {
    return plan_of("index_add_", arguments, 1).launches().back()->spec.operands.back().passing;
  };
  EXPECT_TRUE(passes(R"("f16:2x5000000x2", "i64:1250000", 1)"));
  EXPECT_FALSE(passes(R"("f16:3x5000000x2", "i64:1250000", 1)"));
  EXPECT_FALSE(passes(R"("f16:2x5000000x2", "i64:125000", 1)"));
}

TEST(ChosenSchedule, OfASparseOrSmallCopyIsAScatter) {
  for (const char* arguments :
       {R"("f16:54582x366", "i64:91", 1)", R"("f32:76585x261", "i64:32", 1)", R"("f16:205699x97", "i64:97", 1)",
        R"("f32:1000x366", "i64:366", 1)", R"("f32:606879x32", "i64:8", 1)"})
    EXPECT_EQ(plan_of("index_copy_", arguments, 1).launches().size(), 2) << arguments;
}

TEST(ChosenSchedule, OfAFillOrCopyTakesScratchOfAQuarterOfItsTargetAtMost) {
  constexpr std::int64_t size = 10'000'000;
  constexpr std::int64_t verdict = 256;
  for (const char* op : {"index_fill_", "index_copy_"}) {
    for (const std::int64_t lines : {1, 2, 3, 4, 15, 16}) {
      const std::string arguments = text(R"("u8:{0}x{1}", "i64:{1}", 1)", lines, size);
      EXPECT_LE(plan_of(op, arguments, 1).scratch_bytes, lines * size / 4 + 2 * verdict) << op << arguments;
    }
  }
}

TEST(ChosenSchedule, OfAMaskedFillIsAWalkAfterACopyOfAMaskInAnotherOrder) {
  const Plan plan = plan_of(R"({"op": "masked_fill_", "args": ["f32:512x512", "bool:512x512:1,512", 1]})");
  ASSERT_EQ(plan.launches().size(), 2U);
  EXPECT_EQ(plan.launches().front()->spec.op, "copy");
  EXPECT_TRUE(plan.launches().back()->spec.mask);
}

TEST(ChosenSchedule, OfAFillIsMaskedOnlyIfAScatterWouldTakeLonger) {
  for (const char* arguments : {R"("f32:16384x8192", "i64:4096", 1)", R"("f32:2x10000000", "i64:10000000", 1)",
                                R"("f16:195097x102", "i64:102", 1)"})
    EXPECT_THAT(schedule_of("index_fill_", arguments, 1), HasSubstr("masked")) << arguments;
  for (const char* arguments :
       {R"("f16:4155x802x6", "i64:200", 1)", R"("f16:48x52083x8", "i64:13020", 1)", R"("f16:195097x102", "i64:25", 1)",
        R"("f16:111066x180", "i64:45", 1)", R"("f16:379407x199", "i64:6", 1)", R"("f32:256x1024", "i64:1024", 1)",
        R"("f32:1x100", "i64:10000000", 1)", R"("f32:1000x1000x8", "i64:1000", 1)", R"("f32:613464x32", "i64:16", 1)",
        R"("f32:308004x64", "i64:32", 1)"})
    EXPECT_THAT(schedule_of("index_fill_", arguments, 1), HasSubstr("indexed")) << arguments;
}

}  // namespace
}  // namespace kiln::detail
