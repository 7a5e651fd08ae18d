// The built-in reductions and row ops: what they mean, how accurate they are, and that their bits repeat.

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numeric>
#include <vector>

#include <kiln/kiln.h>

#include "tests/support/buffer.h"
#include "tests/support/random.h"

namespace kiln::testing {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::Pointwise;

constexpr float nan = std::numeric_limits<float>::quiet_NaN();

std::vector<float> draw_floats(std::int64_t count, float low = -1) {
  Random random("floats");
  std::vector<float> values(count);
  for (float& value : values) value = low + (1 - low) * static_cast<float>(random.between(0, 1 << 24)) / (1 << 24);
  return values;
}

TEST(Reduction, TakesEverythingWithoutDimsAndNothingWithAnEmptyList) {
  const Context ctx = context();
  const Tensor x = ctx.upload(iota(6), {2, 3}, DType::i8);
  EXPECT_THAT(values_of<int>(ctx, sum(x)), ElementsAre(15));
  EXPECT_THAT(values_of<int>(ctx, sum(x, {})), ElementsAre(0, 1, 2, 3, 4, 5));
  EXPECT_THAT(values_of<int>(ctx, sum(x, {1})), ElementsAre(3, 12));
  EXPECT_EQ(sum(x, {0}, true).shape(), (Dims{1, 3}));
  EXPECT_EQ(sum(x).dtype(), DType::i64);
  EXPECT_THROW((void)sum(x, {2}), ShapeError);
  EXPECT_THROW((void)sum(x, {1, -1}), ShapeError);
  EXPECT_THROW((void)mean(x), TypeError);
  EXPECT_THROW((void)amax(x.slice(1, 0, 0), {1}), ShapeError);
}

TEST(Reduction, FusesItsInputAndFeedsFurtherOps) {
  const Context ctx = context();
  const Tensor x = ctx.upload(iota(6), {2, 3}, DType::f32);
  EXPECT_EQ(schedules_of([&](Context& dry) { (void)dry.eval(sum(x * x + 1, {1})); }).size(), 1U);
  EXPECT_THAT(values_of<float>(ctx, sum(x * x + 1, {1})), ElementsAre(8, 53));
  EXPECT_THAT(values_of<float>(ctx, cumsum(x - mean(x, {1}, true), 1)), ElementsAre(-1, -1, 0, -1, -1, 0));
}

TEST(Reduction, ReadsAnInputThatOverlapsItsOutputFirst) {
  const Context ctx = context();
  const Tensor x = ctx.upload(iota(9), {3, 3}, DType::f32);
  ctx.assign(x.select(0, 2), sum(x, {1}));
  EXPECT_THAT(ctx.download<float>(x), ElementsAre(0, 1, 2, 3, 4, 5, 3, 12, 21));
  ctx.assign(x, cumsum(x.transpose(0, 1), 1));
  EXPECT_THAT(ctx.download<float>(x), ElementsAre(0, 3, 6, 1, 5, 17, 2, 7, 28));
}

class RowOp : public ::testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(OfLength, RowOp, ::testing::Values(7, 2048, 40001));

TEST_P(RowOp, AgreesWithDoubles) {
  const int length = GetParam();
  const Context ctx = context();
  const Tensor x = tensor_of(ctx, draw_floats(length), DType::f16);
  const std::vector<double> values = ctx.download<double>(x);
  double total = 0, squares = 0, powers = 0;
  for (const double value : values) {
    total += value;
    squares += value * value;
    powers += std::exp(value);
  }
  const double average = total / length;
  const double variance = squares / length - average * average;
  const auto expect = [&](const Expr& result, double tolerance, auto of_element) {
    const Tensor out = ctx.empty({length}, DType::f32);
    ctx.assign(out, result);
    std::vector<double> expected(length);
    std::ranges::transform(values, expected.begin(), of_element);
    EXPECT_THAT(ctx.download<double>(out), Pointwise(DoubleNear(tolerance), expected));
  };
  expect(softmax(x, 0), 1e-5 / length, [&](double v) { return std::exp(v) / powers; });
  expect(log_softmax(x, 0), 1e-5, [&](double v) { return v - std::log(powers); });
  expect(layer_norm(x, x, 2), 1e-5, [&](double v) { return (v - average) / std::sqrt(variance + 1e-5) * v + 2; });
  expect(rms_norm(x, none, 0.5), 1e-5, [&](double v) { return v / std::sqrt(squares / length + 0.5); });
  expect(logsumexp(x), 1e-5, [&](double) { return std::log(powers); });
  expect(kiln::std(x, none, 0), 1e-5, [&](double) { return std::sqrt(variance); });
}

TEST_P(RowOp, SoftmaxIgnoresMaskedValuesAndIsNaNWithoutAFiniteMaximum) {
  const Context ctx = context();
  const Tensor x = ctx.empty({4, GetParam()}, DType::f32);
  const float infinity = std::numeric_limits<float>::infinity();
  ctx.assign(x, -infinity);
  ctx.assign(x.select(0, 0).slice(0, 3, 5), -1e30);
  ctx.assign(x.select(0, 1).slice(0, 3, 5), tensor_of<float>(ctx, {1, infinity}));
  ctx.assign(x.select(0, 2).slice(0, 3, 5), tensor_of<float>(ctx, {1, nan}));
  const Tensor y = ctx.eval(softmax(x, 1));
  EXPECT_THAT(ctx.download<float>(y.select(0, 0).slice(0, 2, 6)), ElementsAre(0, 0.5, 0.5, 0));
  EXPECT_THAT(values_of<int>(ctx, sum(isnan(y), {1})), ElementsAre(0, GetParam(), GetParam(), GetParam()));
}

// Rows that are odd, or too long to hold beside their weights, load those in the pass that needs them.
// A thread takes 8, 4 or 2 of the columns.
TEST(Reduction, VarianceDownColumnsOfHalvesAgreesWithDoubles) {
  const Context ctx = context();
  constexpr int columns = 40;
  for (const std::int64_t length : {4, 5, 63, 64}) {
    const Tensor x = tensor_of(ctx, draw_floats(length * columns), DType::f16);
    const std::vector<double> values = ctx.download<double>(x);
    std::vector<double> means(columns), expected(columns);
    for (std::size_t i = 0; i < values.size(); ++i) means[i % columns] += values[i] / length;
    for (std::size_t i = 0; i < values.size(); ++i)
      expected[i % columns] += std::pow(values[i] - means[i % columns], 2) / (length - 1);
    EXPECT_THAT(values_of<double>(ctx, var(x.reshape({length, columns}), {0})), Pointwise(DoubleNear(1e-3), expected))
        << length;
  }
}

// Up to 512 elements, a thread holds more of them.
TEST(Reduction, NormOfOddRowsOfHalvesWithAWeightAgreesWithDoubles) {
  const Context ctx = context();
  for (const std::int64_t length : {383, 511, 513, 767}) {
    const Tensor x = tensor_of(ctx, draw_floats(3 * length), DType::f16);
    const Tensor weight = tensor_of(ctx, draw_floats(length, 0), DType::f16);
    const std::vector<double> weights = ctx.download<double>(weight);
    std::vector<double> expected = ctx.download<double>(x), squares(3);
    for (std::size_t i = 0; i < expected.size(); ++i) squares[i / length] += expected[i] * expected[i] / length;
    for (std::size_t i = 0; i < expected.size(); ++i)
      expected[i] *= weights[i % length] / std::sqrt(squares[i / length] + 0.5);
    EXPECT_THAT(values_of<double>(ctx, rms_norm(x.reshape({3, length}), weight, 0.5)),
                Pointwise(DoubleNear(1e-3), expected))
        << length;
  }
}

TEST(Reduction, TakesSharedOperandsInEveryPass) {
  const Context ctx = context();
  const Kernel weigh =
      rowwise("weigh", "float x, float before, float after -> float y", "y = sum(x * before) + x * after;");
  for (const std::int64_t length : {3, 89, 1301, 12000, 20001}) {
    const Tensor x = ctx.empty({33, length}, DType::f32), y = ctx.empty({33, length}, DType::f32);
    elementwise("pattern", "-> T y", "y = (coord(0) + coord(1)) % 7;")(ctx, x);
    const Tensor before = x.select(0, 1), after = x.select(0, 2);
    weigh(ctx, x, before, after, y);
    const Tensor expected = ctx.eval(sum(ctx.eval(x * before), {1}, true) + x * after);
    EXPECT_TRUE(ctx.download<float>(y) == ctx.download<float>(expected)) << length;
  }
}

TEST_P(RowOp, SoftmaxIsAccurateOverAWideRange) {
  const Context ctx = context();
  const Tensor x = ctx.eval(tensor_of(ctx, draw_floats(GetParam())) * 32 + 100);
  std::vector<double> expected = ctx.download<double>(x);
  const double largest = std::ranges::max(expected);
  for (double& value : expected) value = std::exp(value - largest);
  const double total = std::accumulate(expected.begin(), expected.end(), 0.0);
  const std::vector<double> y = values_of<double>(ctx, softmax(x, 0));
  double worst = 0;
  for (std::size_t i = 0; i < y.size(); ++i) worst = std::max(worst, std::abs(y[i] * total / expected[i] - 1));
  EXPECT_LT(worst, 1e-6);
}

TEST_P(RowOp, LayerNormIsNaNInARowWithAnInfinity) {
  const Context ctx = context();
  const Tensor x = ctx.upload(draw_floats(3 * std::int64_t{GetParam()}), {3, GetParam()});
  ctx.assign(x.select(0, 0).select(0, 0), std::numeric_limits<float>::infinity());
  ctx.assign(x.select(0, 1).select(0, -1), -std::numeric_limits<float>::infinity());
  EXPECT_THAT(values_of<int>(ctx, sum(isnan(layer_norm(x)), {1})), ElementsAre(GetParam(), GetParam(), 0));
}

// So many that none is split. The elements beside a row's aligned vectors are taken apart from them.
TEST(Reduction, CountsBothEndsOfManyLongOddRows) {
  constexpr std::int64_t rows = 1024, length = 16391;
  const Context ctx = context();
  const Tensor x = ctx.empty({rows, length}, DType::f16);
  ctx.assign(x, 1);
  ctx.assign(x.select(1, -1), 2);
  EXPECT_THAT(values_of<int>(ctx, sum(cast(x, DType::i32), {1})), ::testing::Each(length + 1));
}

TEST(Reduction, RunningProductOfASplitRowDoesNotOverflowWhereItsFactorsCancel) {
  const Context ctx = context();
  const Tensor x = ctx.empty({40000, 16}, DType::f32);
  ctx.assign(x.slice(0, 0, 40000, 2), 0x1p40);
  ctx.assign(x.slice(0, 1, 40000, 2), 0x1p-40);
  ASSERT_GT(schedules_of([&](Context& dry) { (void)dry.eval(cumprod(x, 0)); }).size(), 1U);
  EXPECT_THAT(ctx.download<float>(ctx.eval(cumprod(x, 0)).slice(0, 1, 40000, 2)), ::testing::Each(1));
}

TEST(Reduction, RunningProductDoesNotOverflowWhereTheTotalsOfItsSegmentsCancel) {
  constexpr std::int64_t length = 1 << 23, apart = 1 << 12;
  const Context ctx = context();
  const Tensor x = ctx.empty({length}, DType::f32);
  ctx.assign(x, 1);
  ctx.assign(x.slice(0, 0, length, 2 * apart), 0x1p40);
  ctx.assign(x.slice(0, apart, length, 2 * apart), 0x1p-40);
  EXPECT_THAT(ctx.download<float>(ctx.eval(cumprod(x, 0)).slice(0, apart, length, 2 * apart)), ::testing::Each(1));
}

TEST(Reduction, RepeatsBitForBit) {
  const Context ctx = context();
  const Tensor x = ctx.upload(draw_floats(600000), {6, 100000});
  for (const Expr& call : {sum(x), var(x.reshape({-1, 6}), {0}), softmax(x, 1), cumsum(x.reshape({-1}), 0)}) {
    const std::vector<float> first = values_of<float>(ctx, call);
    for (int run = 0; run < (on_gpu() ? 20 : 1); ++run) EXPECT_TRUE(values_of<float>(ctx, call) == first);
  }
}

TEST(Reduction, OfARowDoesNotDependOnHowManyRowsThereAre) {
  const Context ctx = context();
  const std::int64_t most_rows = on_gpu() ? 3000 : 40;
  for (const std::int64_t length : {6, 1000, 4099, 16384}) {
    const Tensor x = ctx.upload(draw_floats(most_rows * length), {most_rows, length});
    for (const auto call :
         {+[](const Tensor& t) { return sum(t, {1}, true); }, +[](const Tensor& t) { return softmax(t, 1); },
          +[](const Tensor& t) { return cumsum(t, 1); }}) {
      const Tensor of_all = ctx.eval(call(x));
      for (const std::int64_t rows : {1, 2, 33}) {
        const std::int64_t first = most_rows - rows;
        EXPECT_TRUE(values_of<float>(ctx, call(x.slice(0, first, most_rows))) ==
                    ctx.download<float>(of_all.slice(0, first, most_rows)))
            << rows << " rows of " << length;
      }
    }
  }
}

// In a call of a million elements, a thread takes more of them.
TEST(Reduction, OfAShortRowIsTheSameAmongVeryMany) {
  const Context ctx = context();
  for (const auto& [dtype, length] : {std::pair(DType::f32, 6), std::pair(DType::f16, 9)}) {
    const Tensor x = ctx.eval(cast(ctx.upload(draw_floats(180000L * length), {180000, length}), dtype));
    const Tensor of_all = ctx.eval(softmax(x, 1));
    EXPECT_TRUE(values_of<float>(ctx, softmax(x.slice(0, 179001, 180000), 1)) ==
                ctx.download<float>(of_all.slice(0, 179001, 180000)))
        << "rows of " << length;
  }
}

TEST(Reduction, OfARowDoesNotDependOnWhetherAFlippedWeightIsLargerThanAllRows) {
  const Context ctx = context();
  const Tensor x = ctx.eval(cast(ctx.upload(draw_floats(12 * 3000), {12, 3000}), DType::f16));
  const Tensor weight = ctx.upload(draw_floats(3000, 0), {3000}).flip(0);
  const std::vector<float> of_all = values_of<float>(ctx, sum(x * weight, {1}));
  for (std::int64_t row = 0; row < 12; ++row)
    EXPECT_THAT(values_of<float>(ctx, sum(x.slice(0, row, row + 1) * weight, {1})), ElementsAre(of_all[row])) << row;
}

// With one row, the two factors are the same view.
TEST(Reduction, OfARowDoesNotDependOnWhetherItsInputsCoincide) {
  const Context ctx = context();
  for (const std::int64_t length : {1000, 4096, 16384}) {
    for (std::int64_t first = 0; first < 8; ++first) {
      const Tensor x = ctx.upload(draw_floats(9 * length), {9, length}).slice(0, first, first + 2);
      const Tensor row = x.slice(0, 0, 1);
      EXPECT_THAT(values_of<float>(ctx, sum(row * row, {1})), ElementsAre(values_of<float>(ctx, sum(x * row, {1}))[0]))
          << "row " << first << " of " << length;
    }
  }
}

// A row of odd length starts at another place in a vector when it is copied out of its batch.
TEST(Reduction, OfARowDoesNotDependOnWhereItLies) {
  const Context ctx = context();
  const Kernel scale = rowwise("scale", "T x, float weight -> T y, row float total", R"(
    float squares = sum(x * x / 3);
    y = x * weight / sqrt(squares);
    total = squares;)");
  for (const std::int64_t length : {89, 4099, 12000}) {
    const Tensor x = ctx.eval(cast(ctx.upload(draw_floats(8 * length), {8, length}), DType::f16));
    const Tensor weight = ctx.upload(draw_floats(length, 0), {length});
    const std::vector<float> variances = values_of<float>(ctx, var(x, {1}));
    const Tensor y = ctx.empty({8, length}, DType::f16), totals = ctx.empty({8}, DType::f32);
    scale(ctx, x, weight, y, totals);
    const Tensor alone = ctx.empty({1, length}, DType::f16), its_y = ctx.empty({1, length}, DType::f16);
    const Tensor its_total = ctx.empty({1}, DType::f32);
    for (std::int64_t row = 0; row < 8; ++row) {
      ctx.assign(alone, x.select(0, row));
      scale(ctx, alone, weight, its_y, its_total);
      EXPECT_THAT(values_of<float>(ctx, var(alone, {1})), ElementsAre(variances[row])) << row << " of " << length;
      EXPECT_EQ(ctx.download<float>(its_total), ctx.download<float>(totals.slice(0, row, row + 1))) << row;
      EXPECT_TRUE(ctx.download<float>(its_y) == ctx.download<float>(y.select(0, row))) << row << " of " << length;
    }
  }
}

// The cpu device takes fewer, but still more than the 2^24 at which a running total stops growing.
TEST(Accuracy, TheSumOf2To28OnesIsExact) {
  const Context ctx = context();
  const Tensor ones = ctx.empty({on_gpu() ? 1 << 28 : 1 << 25}, DType::f32);
  ctx.assign(ones, 1);
  EXPECT_THAT(values_of<double>(ctx, sum(ones)), ElementsAre(ones.numel()));
}

TEST(Accuracy, ASumOf2To26ValuesIsWithinAMillionthOfTheirMagnitude) {
  const Context ctx = context();
  const std::vector<float> values = draw_floats(on_gpu() ? 1 << 26 : 1 << 22, 0);
  const double exact = std::accumulate(values.begin(), values.end(), 0.0);
  const Tensor x = tensor_of(ctx, values);
  EXPECT_THAT(values_of<double>(ctx, sum(x)), ElementsAre(DoubleNear(exact, 1e-6 * exact)));
  EXPECT_THAT(values_of<double>(ctx, sum(sum(x.reshape({-1, 4}), {0}))), ElementsAre(DoubleNear(exact, 1e-6 * exact)));
}

TEST(Accuracy, AVarianceSurvivesALargeMean) {
  const Context ctx = context();
  const Tensor three = tensor_of<float>(ctx, {1e7, 1e7 + 1, 1e7 + 2});
  for (const int repeats : {1, 1000, 1 << 20}) {
    const Tensor x = ctx.eval(three.unsqueeze(0).expand({repeats, 3}));
    EXPECT_THAT(values_of<float>(ctx, var(x, none, 0)), ElementsAre(FloatNear(2.0 / 3, 1e-5))) << repeats;
  }
}

void expect_first_extremes(std::int64_t size, std::int64_t first, DType dtype) {
  const Context ctx = context();
  const Tensor x = ctx.empty({size}, dtype);
  const auto set = [&](std::int64_t at, float value) { ctx.assign(x.select(0, at), value); };
  const auto places = [&] {
    return std::pair(values_of<std::int64_t>(ctx, argmax(x))[0], values_of<std::int64_t>(ctx, argmin(x))[0]);
  };
  ctx.assign(x, 0);
  EXPECT_EQ(places(), std::pair(std::int64_t{0}, std::int64_t{0}));
  for (const std::int64_t at : {first, first + 2, size - 1}) set(at, 3);
  for (const std::int64_t at : {first + 1, size - 2}) set(at, -3);
  EXPECT_EQ(places(), std::pair(first, first + 1));
  for (const std::int64_t at : {first + 3, first + 4, size - 1}) set(at, nan);
  EXPECT_EQ(places(), std::pair(first + 3, first + 3));
}

TEST(Argmax, GivesTheFirstOfEqualsAndTheFirstNaN) {
  for (const std::int64_t size : {24, 5000, 200001}) expect_first_extremes(size, size / 2, DType::f16);
}

using GpuArgmax = GpuTest;

TEST_F(GpuArgmax, FindsPlacesPast2To32) {
  constexpr std::int64_t two_to_32 = std::int64_t{1} << 32;
  expect_first_extremes(two_to_32 + 100000, two_to_32 + 77, DType::f8e4m3);
}

}  // namespace
}  // namespace kiln::testing
