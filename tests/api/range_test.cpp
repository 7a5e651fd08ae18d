// Results that the dtype can hold are right, even where a step on the way to them would leave its range.

#include <gmock/gmock.h>

#include <cfloat>
#include <cmath>
#include <complex>
#include <vector>

#include "tests/support/buffer.h"

namespace kiln::testing {
namespace {

using namespace ::testing;

// Short, held, and too long to hold.
class RangeOfRows : public TestWithParam<std::int64_t> {
 protected:
  // A row for each size, whose elements are that size times 3, -1, 3, -1 and so on.
  [[nodiscard]] Tensor rows_of(const std::vector<double>& sizes, DType dtype) const {
    std::vector<double> values;
    for (const double size : sizes) {
      for (std::int64_t i = 0; i < length; ++i) values.push_back(size * (i % 2 == 0 ? 3 : -1));
    }
    return ctx.upload(values, {sizes.size(), length}, dtype);
  }

  const std::int64_t length = GetParam();
  const Context ctx = context();
};
INSTANTIATE_TEST_SUITE_P(Of, RangeOfRows, ::testing::Values(6, 768, 140000), PrintToStringParamName());

TEST_P(RangeOfRows, SpreadsAndNormsSurviveTheirSquares) {
  for (const auto& [dtype, sizes] : {std::pair(DType::f32, std::vector{1e30, 3e18, 1e-30}),
                                     std::pair(DType::f64, std::vector{1e300, 3e153, 1e-300})}) {
    const Tensor x = rows_of(sizes, dtype);
    const std::vector<double> deviations = values_of<double>(ctx, kiln::std(x, {1}, 0));
    for (std::size_t row = 0; row < sizes.size(); ++row) EXPECT_NEAR(deviations[row] / sizes[row], 2, 1e-5);
    EXPECT_NEAR(values_of<double>(ctx, var(x, {1}, 0))[1] / sizes[1] / sizes[1], 4, 1e-5);
    EXPECT_THAT(ctx.download<double>(ctx.eval(layer_norm(x, none, none, 0)).select(1, 1)), Each(DoubleNear(-1, 1e-5)));
    EXPECT_THAT(ctx.download<double>(ctx.eval(rms_norm(x, none, 0)).select(1, 0)),
                Each(DoubleNear(3 / std::sqrt(5), 1e-5)));
    EXPECT_NEAR(ctx.download<double>(ctx.eval(rms_norm(x, none, 0.25)).select(1, 0))[2] / sizes[2], 6, 1e-5);
  }
}

TEST_P(RangeOfRows, SpreadsSurviveTheirDistances) {
  const Tensor x = rows_of({1.1e38}, DType::f32);
  EXPECT_NEAR(values_of<double>(ctx, kiln::std(x, {1}, 0))[0] / 2.2e38, 1, 1e-5);
  EXPECT_THAT(values_of<float>(ctx, var(x, {1}, 0)), Each(INFINITY));
  EXPECT_NEAR(ctx.download<double>(ctx.eval(layer_norm(x, none, none)).select(1, 1))[0], -1, 1e-5);
}

TEST_P(RangeOfRows, ASpreadTakesValuesOfEverySizeAtOnce) {
  std::vector<float> values(length, 0);
  values[0] = 1e-30F;
  values[length / 2] = 1;
  values.back() = 1e30F;
  const double wanted = 1e30 / std::sqrt(static_cast<double>(length));
  EXPECT_NEAR(values_of<double>(ctx, kiln::std(tensor_of(ctx, values), {0}, 1))[0] / wanted, 1, 1e-4);
}

TEST_P(RangeOfRows, LayerNormOfAConstantRowIsZero) {
  const Tensor levels = ctx.upload(std::vector<float>{900000.1F, 966666.7F, 0.1F, -3e38F}, {4, 1});
  EXPECT_THAT(values_of<bool>(ctx, any(layer_norm(ctx.eval(levels.expand({4, length})), none, none))), Each(false));
}

TEST_P(RangeOfRows, AProductSurvivesThatOfSomeOfItsFactors) {
  const Tensor counting = ctx.upload(iota(length), {length}, DType::f32);
  EXPECT_THAT(values_of<bool>(ctx, any(cumprod(counting, 0))), Each(false));
  EXPECT_THAT(values_of<bool>(ctx, any(cumprod(cast(counting, DType::c64), 0))), Each(false));
  EXPECT_THAT(values_of<float>(ctx, prod(counting.flip(0))), Each(0));

  std::vector<float> factors(length, 0x1p100F);
  std::fill_n(factors.begin(), length / 2, 0x1p-100F);
  EXPECT_THAT(values_of<float>(ctx, prod(tensor_of(ctx, factors))), Each(1));
  const std::vector<float> running = values_of<float>(ctx, cumprod(tensor_of(ctx, factors), 0));
  EXPECT_THAT((std::vector{running[0], running[1], running[length - 2], running.back()}),
              ElementsAre(0x1p-100F, 0, 0x1p-100F, 1));
}

TEST(Range, ASmallFloatEqualsTheNumberThatFilledIt) {
  const Context ctx = context();
  for (const DType dtype : {DType::f16, DType::bf16, DType::f8e4m3}) {
    const Tensor x = ctx.empty({1}, dtype);
    ctx.assign(x, 0.1);
    EXPECT_THAT(values_of<bool>(ctx, (x == 0.1) & (0.1 <= x) & (x <= 0.1) & (x * 0 + 0.1 <= 0.1)), Each(true));
    EXPECT_THAT(values_of<bool>(ctx, x == ctx.upload(std::vector<float>{0.1F}, {})), Each(true));
  }
  const Tensor largest = tensor_of<float>(ctx, {448}, DType::f8e4m3);
  EXPECT_THAT(values_of<bool>(ctx, largest < 1000), Each(true));
}

TEST(Range, SoftplusHoldsUnderAHighThreshold) {
  const Context ctx = context();
  EXPECT_THAT(values_of<float>(ctx, softplus(tensor_of<float>(ctx, {90, 199, -199}), 1, 200)), ElementsAre(90, 199, 0));
  EXPECT_THAT(values_of<double>(ctx, softplus(tensor_of<double>(ctx, {-400}), -2, 1e9)), ElementsAre(-400));
}

TEST(Range, ALargeOddExponentKeepsTheSign) {
  const Context ctx = context();
  const Tensor base = tensor_of<float>(ctx, {-1, 1, -2});
  const auto odd_powers = ElementsAre(-1, 1, -INFINITY);
  EXPECT_THAT(values_of<float>(ctx, pow(base, (1 << 24) + 1)), odd_powers);
  EXPECT_THAT(values_of<float>(ctx, pow(base, 0x1p24 + 1)), odd_powers);
  EXPECT_THAT(values_of<float>(ctx, pow(cast(base, DType::f64), tensor_of<std::int64_t>(ctx, {INT64_MAX}))),
              odd_powers);
  EXPECT_THAT(values_of<float>(ctx, pow(base, (1 << 24) + 2)), ElementsAre(1, 1, INFINITY));
}

TEST(Range, TheLargestNumberHasItsMagnitude) {
  const Context ctx = context();
  EXPECT_THAT(values_of<double>(ctx, abs(tensor_of<std::complex<double>>(ctx, {{DBL_MAX, 2}}))), Each(DBL_MAX));
  EXPECT_THAT(values_of<float>(ctx, hypot(tensor_of<float>(ctx, {2, 0}), -FLT_MAX)), Each(FLT_MAX));
}

TEST(Range, ABoundBeyondTheDtypeLimitsNothing) {
  const Context ctx = context();
  const Tensor x = tensor_of<int>(ctx, {-128, 127}, DType::i8);
  EXPECT_THAT(values_of<int>(ctx, clamp(x, -1000, 1000)), ElementsAre(-128, 127));
  EXPECT_THAT(values_of<int>(ctx, minimum(1000, maximum(cast(x, DType::u8), -1))), ElementsAre(128, 127));
  EXPECT_THROW(clamp(x, 1000, none), ValueError);
}

TEST(Range, ComplexFunctionsAreFiniteWhereTheirResultsAre) {
  using Complex = std::complex<float>;
  const Context ctx = context();
  const Tensor z = tensor_of<Complex>(ctx, {{0.8F, 89.5F}, {0, 1}, {0, 0}});
  EXPECT_NEAR(values_of<Complex>(ctx, sin(z))[0].real() / std::sin(std::complex<double>(0.8F, 89.5)).real(), 1, 1e-5);
  EXPECT_EQ(values_of<Complex>(ctx, tanh(z * Complex(0, 9)))[0], Complex(-1, 0));
  EXPECT_THAT(values_of<Complex>(ctx, pow(z.slice(0, 1, 3), 2)), ElementsAre(Complex(-1), Complex(0)));
  EXPECT_THAT(values_of<Complex>(ctx, pow(z.slice(0, 2, 3), 0.5) + cos(z.slice(0, 2, 3))), ElementsAre(Complex(1)));
}

}  // namespace
}  // namespace kiln::testing
