// Calls for which the benchmark showed one schedule to be much faster than its neighbours.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <string>

#include "tests/schedules/plans.h"

namespace kiln::detail {
namespace {

using ::testing::ElementsAre;

KernelSpec last_spec(const std::string& op, const std::string& arguments, int dim, int sm = 90) {
  return plan_of(op, arguments, dim, sm).launches().back()->spec;
}

RowSchedule rows_of(const std::string& op, const std::string& arguments, int dim, int sm = 90) {
  return std::get<RowSchedule>(last_spec(op, arguments, dim, sm).schedule);
}

std::array<int, 4> lanes_depth_chunks_width(const std::string& op, const std::string& arguments, int dim) {
  const RowSchedule row = rows_of(op, arguments, dim);
  return {row.lanes, row.depth, row.chunks, row.width};
}

TEST(ChosenSchedule, OfAHugeScanOfWideElementsTakesVectors) {
  EXPECT_THAT(lanes_depth_chunks_width("cumsum", R"("i64:20000000")", 0), ElementsAre(256, 1, 4, 2));
}

TEST(ChosenSchedule, OfASoftmaxOfHalvesAvoidsTheLargestBlock) {
  EXPECT_THAT(lanes_depth_chunks_width("softmax", R"("f16:10000x9216")", 1), ElementsAre(256, 1, 5, 8));
  EXPECT_THAT(lanes_depth_chunks_width("softmax", R"("bf16:10000x14336")", 1), ElementsAre(256, 1, 7, 8));
}

TEST(ChosenSchedule, OfManyShortOddRowsGivesAThreadSeveral) {
  EXPECT_EQ(rows_of("softmax", R"("f32:6151182x6")", 1).depth, 2);
  EXPECT_EQ(rows_of("softmax", R"("f32:1000x6")", 1).depth, 1);
  EXPECT_EQ(rows_of("softmax", R"("f32:6151182x8")", 1).depth, 1);
}

TEST(ChosenSchedule, OfAHugeCallDropsOnlyChunksThatAreTested) {
  const RowSchedule few = rows_of("softmax", R"("f16:4096x4601")", 1),
                    many = rows_of("softmax", R"("f16:4097x4601")", 1);
  EXPECT_EQ(few.chunks, 32);
  EXPECT_EQ(many.chunks, 18);
  EXPECT_EQ(many.chunks - many.tested, few.chunks - few.tested);
  EXPECT_EQ(many.lanes, few.lanes);
}

TEST(ChosenSchedule, OfASumDownColumnsIsOneWaveAtMost) {
  EXPECT_EQ(plan_of("sum", R"("f32:278x67564x4")", 1).launches().size(), 1);
}

TEST(ChosenSchedule, OfAVarianceDownColumnsFillsItsWaves) {
  EXPECT_EQ(plan_of("var", R"("f16:153x397220x2")", 1).launches().front()->blocks, 153 * 3);
  EXPECT_EQ(plan_of("var", R"("f16:200x300000x2")", 1).launches().front()->blocks, 200 * 5);
}

TEST(ChosenSchedule, OfAVarianceDownColumnsTakesPairs) {
  EXPECT_EQ(rows_of("var", R"("f16:1024x117184")", 0).depth, 2);
  EXPECT_EQ(rows_of("var", R"("f16:3x40000000")", 0).depth, 8);
}

TEST(ChosenSchedule, TakesStripsOnlyForDenseIndicesIntoMoreThanL2) {
  const auto rank_of = [](const char* op, const char* arguments, int sm) {
    return std::get<WalkSchedule>(last_spec(op, arguments, 0, sm).schedule).rank;
  };
  EXPECT_EQ(rank_of("gather", R"("f32:20161x992", "i64:10080x992")", 90), 3);
  EXPECT_EQ(rank_of("gather", R"("f32:20161x992", "i64:10080x992")", 100), 2);
  EXPECT_EQ(rank_of("scatter_", R"("f32:20000x1000", "i64:600x1000", 1)", 90), 2);
}

TEST(ChosenSchedule, HasClustersOnlyWhereTheGpuDoes) {
  for (const int sm : {75, 80, 87, 89, 90, 103, 120, 130})
    EXPECT_EQ(rows_of("softmax", R"("f32:64x65536")", 1, sm).cluster > 1, sm >= 90) << sm;
}

TEST(ChosenSchedule, OfAScatterOfSlicesOfHalvesTakesPairs) {
  EXPECT_EQ(std::get<WalkSchedule>(last_spec("index_fill_", R"("f16:196078x102", "i64:98039", 1)", 0).schedule).width,
            2);
}

TEST(ChosenSchedule, OfAScatterEvictsALargeIndexOfSlicesFirstUnlessItIsReadOften) {
  const auto evicts = [](const char* arguments) {
    return last_spec("index_add_", arguments, 1).operands.back().evict_first;
  };
  EXPECT_TRUE(evicts(R"("f16:2x5000000x2", "i64:1250000", 1)"));
  EXPECT_FALSE(evicts(R"("f16:3x5000000x2", "i64:1250000", 1)"));
  EXPECT_FALSE(evicts(R"("f16:2x5000000x2", "i64:125000", 1)"));
}

}  // namespace
}  // namespace kiln::detail
