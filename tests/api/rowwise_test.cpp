// What the body of a row kernel may do, however many times it is run, and what it may not.

#include <gmock/gmock.h>

#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include <kiln/kiln.h>

#include "tests/support/buffer.h"

namespace kiln::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

// Two rows that are short, held, streamed or split. Row r holds (i + r) % 4 at place i.
class RowsOfLength : public ::testing::TestWithParam<int> {
 protected:
  Tensor make_rows() const {
    std::vector<int> values(2 * length);
    for (int i = 0; i < 2 * length; ++i) values[i] = (i + i / length) % 4;
    return ctx.upload(values, {2, length}, DType::i32);
  }

  const int length = GetParam();
  const Context ctx = context();
  const Tensor x = make_rows();
  const Tensor per_row = tensor_of<int>(ctx, {100, 200});
};
INSTANTIATE_TEST_SUITE_P(Each, RowsOfLength, ::testing::Values(12, 1000, 16380, 50000));

TEST_P(RowsOfLength, ReductionsNestAndDependOnEachOther) {
  const Kernel kernel =
      rowwise("nested", "int x -> row int y", "y = sum(x == amax(x - amin(x))) + 2 * sum(x < mean(x));");
  kernel(ctx, x, per_row);
  EXPECT_THAT(ctx.download<int>(per_row), Each(length / 4 + length));
}

TEST_P(RowsOfLength, ATableIsReadAtAResultAndOnlyARealFaultIsReported) {
  const Kernel lookup = rowwise("lookup", "int x, int table[] -> row int y", "y = table(argmax(x) - 2);");
  lookup(ctx, x, tensor_of<int>(ctx, {7, 8}), per_row);
  EXPECT_THAT(ctx.download<int>(per_row), ElementsAre(8, 7));

  lookup(ctx, x, tensor_of<int>(ctx, {9}), per_row);
  const std::optional<IndexError> fault = fault_of(ctx);
  ASSERT_TRUE(fault);
  EXPECT_EQ(fault->op(), "lookup");
  EXPECT_EQ(fault->argument(), "table");
  EXPECT_EQ(fault->index(), 1);
  EXPECT_THAT(ctx.download<int>(per_row), ElementsAre(0, 9));
}

TEST_P(RowsOfLength, AtomicsAndInoutsHappenOnce) {
  const Kernel kernel = rowwise("once", "-> inout int x, inout int counts[], inout row int total", R"(
    atomic_add(counts(x), 1);
    x += 1;
    total += sum(x);
    x *= amax(x);)");
  const Tensor counts = tensor_of<int>(ctx, {0, 0, 0, 0});
  std::vector<int> expected = ctx.download<int>(x);
  for (int& value : expected) value = (value + 1) * 4;
  kernel(ctx, x, counts, per_row);
  EXPECT_EQ(ctx.download<int>(x), expected);
  EXPECT_THAT(ctx.download<int>(counts), Each(length / 2));
  EXPECT_THAT(ctx.download<int>(per_row), ElementsAre(100 + length / 4 * 10, 200 + length / 4 * 10));
}

TEST_P(RowsOfLength, CoordinatesAndRowInputsTakePartInReductions) {
  const Kernel kernel = rowwise("placed", "int x, row int bias -> row int64_t y",
                                "y = amax(x == 0 ? coord(1) : -1) + bias + coord(0) * size(1);");
  const Tensor y = ctx.empty({2, 1}, DType::i64);
  kernel(ctx, x, per_row, y);
  EXPECT_THAT(ctx.download<int>(y), ElementsAre(length - 4 + 100, length - 1 + 200 + length));
}

TEST(Rowwise, WritesTheOutputsOfEmptyRows) {
  const Context ctx = context();
  const Tensor y = ctx.empty({4, 3}, DType::f32);
  const Kernel kernel = rowwise("empty", "T x -> row T total, row T product, row T top, row T every",
                                "total = sum(x) + 5; product = prod(x); top = amax(x); every = all(x > 0);");
  kernel(ctx, ctx.empty({3, 0}, DType::f32), y.select(0, 0), y.select(0, 1), y.select(0, 2), y.select(0, 3));
  const float none = -std::numeric_limits<float>::infinity();
  EXPECT_THAT(ctx.download<float>(y), ElementsAre(5, 5, 5, 1, 1, 1, none, none, none, 1, 1, 1));
}

TEST(Rowwise, DividesIntegersByAResultWithoutTrapping) {
  const Context ctx = context();
  const Tensor x = tensor_of<int>(ctx, {10, 20, 40});
  rowwise("ratio", "-> inout int x", "x = sum(x / amin(x)) / (amax(x) / 20 - 1) * x;")(ctx, x);
  EXPECT_THAT(ctx.download<int>(x), ElementsAre(70, 140, 280));
}

TEST(Rowwise, AParameterHidesAReductionWhichKeepsItsFullName) {
  const Context ctx = context();
  const Tensor y = ctx.empty({}, DType::f32);
  rowwise("hidden", "T x, T mean -> row T y", "y = kiln::mean(x) - mean;")(ctx, tensor_of<float>(ctx, {1, 5}), 1, y);
  EXPECT_THAT(ctx.download<float>(y), ElementsAre(2));
}

TEST(Rowwise, RunsAlongSeveralDimensions) {
  const Context ctx = context();
  const Tensor x = ctx.upload(iota(8), {2, 2, 2}, DType::f32);
  rowwise("centre", "-> inout T x", "x -= mean(x);").along({0, -1})(ctx, x);
  EXPECT_THAT(ctx.download<float>(x), ElementsAre(-2.5, -1.5, -2.5, -1.5, 1.5, 2.5, 1.5, 2.5));
}

TEST(Rowwise, TakesAReductionInAConditionOrBeforeAReturn) {
  const Context ctx = context();
  const Tensor x = tensor_of<float>(ctx, {1, 2, 6});
  rowwise("allowed", "T x -> T y", "{ y = sum(x); } if (amax(x) == x) return; y = -x;")(ctx, x, x);
  EXPECT_THAT(ctx.download<float>(x), ElementsAre(-1, -2, 9));
}

TEST(Rowwise, RefusesWrongShapesAndDimensions) {
  const Context ctx = context();
  const Tensor x = ctx.empty({2, 3}, DType::f32);
  const Tensor y = ctx.empty({2}, DType::f32);
  const Kernel total = rowwise("total", "T x -> row T y", "y = sum(x);");
  EXPECT_THROW(total(ctx, x, ctx.empty({3}, DType::f32)), ShapeError);
  EXPECT_THROW(total(ctx, x, ctx.empty({2, 3}, DType::f32)), ShapeError);
  EXPECT_THROW(total.along({2})(ctx, x, y), ShapeError);
  EXPECT_THROW(total.along({1, -1})(ctx, x, y), ShapeError);
  EXPECT_THROW(elementwise("copy", "T x -> T y", "y = x;").along({0})(ctx, x, x), TypeError);
  EXPECT_THROW(elementwise("total", "T x -> row T y", "y = x;")(ctx, x, y), CompileError);
  EXPECT_THROW(elementwise("total", "T x -> T y", "y = sum(x);")(ctx, x, x), CompileError);
}

// Three rows leave most of a block's teams without one.
TEST(RowwiseInPlace, NeverRunsItsBodyOnAValueThatItHasWritten) {
  const Context ctx = context();
  const Kernel look_up = rowwise("look_up", "float table[unchecked] -> inout int64_t i, row float total",
                                 "total = sum(table(i)); i = int64_t(1) << 40;");
  const Kernel divide = rowwise("divide", "int x -> int y", "y = amax(x) / x - 1;");
  const Tensor table = tensor_of<float>(ctx, {0, 2}), totals = ctx.empty({3}, DType::f32);
  for (const std::int64_t length : {1, 2, 64, 3000}) {
    for (const bool across : {false, true}) {
      const auto filled = [&](DType dtype) {
        const Tensor x = across ? ctx.empty({length, 3}, dtype).transpose(0, 1) : ctx.empty({3, length}, dtype);
        ctx.assign(x, 1);
        return x;
      };
      look_up(ctx, table, filled(DType::i64), totals);
      EXPECT_THAT(ctx.download<float>(totals), ::testing::Each(2 * length));
      const Tensor x = filled(DType::i32);
      divide(ctx, x, x);
      EXPECT_THAT(ctx.download<int>(x), ::testing::Each(0));
    }
  }
}

TEST(RowwiseInPlace, NeverRunsItsBodyOnAValueThatAnotherBlockOfItsRowHasWritten) {
  const Context ctx = context();
  const Kernel divide = rowwise("divide", "int x -> int y, inout row int total", R"(
    int parts = sum(2 / x);
    y = parts / x - parts;
    total = total + parts;)");
  for (const std::int64_t length : {40000, 4000000}) {
    const Tensor x = ctx.empty({length}, DType::i32), total = ctx.empty({}, DType::i32);
    ctx.assign(x, 1);
    ctx.assign(total, 5);
    divide(ctx, x, x, total);
    EXPECT_THAT(values_of<bool>(ctx, any(x)), ElementsAre(false));
    EXPECT_THAT(ctx.download<int>(total), ElementsAre(2 * length + 5));
  }
}

}  // namespace
}  // namespace kiln::testing
