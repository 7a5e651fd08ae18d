// Which dtype a result has, which numbers fit it, and how values convert between dtypes.

#include <gmock/gmock.h>

#include <cmath>
#include <complex>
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
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using enum DType;

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();
constexpr std::uint64_t most_u64 = std::numeric_limits<std::uint64_t>::max();

Tensor vector_of(DType dtype) { return dense(dtype, {4}).imagined(0); }
Tensor scalar_of(DType dtype) { return dense(dtype, {}).imagined(1); }

TEST(Promotion, OfEveryPairFollowsTheRules) {
  for (const DType a : all_dtypes) {
    for (const DType b : all_dtypes) {
      SCOPED_TRACE(std::string(name_of(a)) + " with " + std::string(name_of(b)));
      if (const std::optional<DType> common = promote(a, b)) {
        EXPECT_EQ((vector_of(a) + vector_of(b)).dtype(), *common);
        EXPECT_EQ((scalar_of(a) * scalar_of(b)).dtype(), *common);
        EXPECT_EQ(where(vector_of(boolean), vector_of(a), vector_of(b)).dtype(), *common);
        EXPECT_EQ((vector_of(a) == vector_of(b)).dtype(), boolean);
      } else {
        EXPECT_THROW((void)(vector_of(a) + vector_of(b)), TypeError);
      }
    }
  }
}

TEST(Promotion, LetsNumbersRaiseOnlyTheKind) {
  const std::complex<double> z(1, 2);
  EXPECT_EQ((vector_of(boolean) + true).dtype(), boolean);
  EXPECT_EQ((vector_of(boolean) + 1).dtype(), i64);
  EXPECT_EQ((vector_of(u8) + std::int64_t{1}).dtype(), u8);
  EXPECT_EQ((vector_of(i8) + std::uint64_t{1}).dtype(), i8);
  EXPECT_EQ((vector_of(i64) + 0.5).dtype(), f32);
  EXPECT_EQ((0.5 * vector_of(f16)).dtype(), f16);
  EXPECT_EQ((vector_of(f16) * z).dtype(), c64);
  EXPECT_EQ((vector_of(i64) * z).dtype(), c64);
  EXPECT_EQ((vector_of(f64) * z).dtype(), c128);
  EXPECT_EQ(where(vector_of(boolean), 1, 0.5).dtype(), f32);
  EXPECT_EQ(where(vector_of(boolean), true, false).dtype(), boolean);
}

TEST(Promotion, RanksZeroDimTensorsBetweenNumbersAndOtherTensors) {
  EXPECT_EQ((vector_of(f16) + scalar_of(f64)).dtype(), f16);
  EXPECT_EQ((vector_of(i8) + scalar_of(i64)).dtype(), i8);
  EXPECT_EQ((vector_of(i64) + scalar_of(f16)).dtype(), f16);
  EXPECT_EQ((vector_of(f32) + scalar_of(c128)).dtype(), c64);
  EXPECT_EQ((scalar_of(f16) + 0.5).dtype(), f16);
}

TEST(Promotion, DependsOnTheOp) {
  EXPECT_EQ((vector_of(i64) / vector_of(i64)).dtype(), f32);
  EXPECT_EQ(sqrt(vector_of(boolean)).dtype(), f32);
  EXPECT_EQ(exp(vector_of(bf16)).dtype(), bf16);
  EXPECT_EQ(floor(vector_of(i16)).dtype(), i16);
  EXPECT_EQ(abs(vector_of(c128)).dtype(), f64);
  EXPECT_EQ(angle(vector_of(c64)).dtype(), f32);
  EXPECT_EQ(isnan(vector_of(u8)).dtype(), boolean);
}

TEST(Outputs, TakeAnyDtypeThatIsNotOfAHigherKind) {
  for (const DType from : all_dtypes) {
    for (const DType to : all_dtypes) {
      const auto assign = [&](Context& dry) { dry.assign(dry.empty({4}, to), dry.empty({4}, from)); };
      if (kind_of(from) <= kind_of(to)) {
        EXPECT_NO_THROW(schedules_of(assign)) << name_of(from) << " to " << name_of(to);
      } else {
        EXPECT_THROW(schedules_of(assign), TypeError) << name_of(from) << " to " << name_of(to);
      }
    }
  }
}

TEST(Numbers, ThatFitAreStoredAsTheyAre) {
  const Context ctx = context();
  const auto stores = [&](DType dtype, auto number, Value expected) {
    const Buffer out(ctx, dense(dtype, {3}));
    ctx.assign(out.tensor(), number);
    return out.holds(Values(3, expected));
  };
  EXPECT_TRUE(stores(u8, 255, 255));
  EXPECT_TRUE(stores(i8, -128, -128));
  EXPECT_TRUE(stores(i32, 3.0, 3));
  EXPECT_TRUE(stores(u64, most_u64, most_u64));
  EXPECT_TRUE(stores(i64, std::numeric_limits<std::int64_t>::min(), lowest(i64)));
  EXPECT_TRUE(stores(boolean, -0.5, 1));
  EXPECT_TRUE(stores(boolean, 256, 1));
  EXPECT_TRUE(stores(f16, 65504, 65504));
  EXPECT_TRUE(stores(f16, -infinity, -infinity));
  EXPECT_TRUE(stores(f8e4m3, 448, 448));
  EXPECT_TRUE(stores(f64, 0.1, 0.1));
  EXPECT_TRUE(stores(c64, std::complex<double>(1, -2), {1, -2}));
}

TEST(Numbers, ThatDoNotFitAreRefusedWhereverTheyAreStored) {
  const Context ctx = context();
  const Tensor mask = tensor_of<bool>(ctx, {true, true});
  const Tensor index = tensor_of<int>(ctx, {0});
  const std::vector<std::pair<DType, Expr>> misfits = {{u8, 256},       {u8, -1},      {i8, 128},
                                                       {i64, most_u64}, {u64, -1},     {f16, 1e9},
                                                       {f32, 1e39},     {f8e4m3, 1e3}, {f8e4m3, infinity}};
  for (const auto& [dtype, number] : misfits) {
    SCOPED_TRACE(name_of(dtype));
    const Buffer out(ctx, dense(dtype, {2}));
    EXPECT_THROW(ctx.assign(out.tensor(), number), ValueError);
    EXPECT_THROW(ctx.assign(out.tensor(), where(mask, number, out.tensor())), ValueError);
    EXPECT_THROW(masked_fill_(ctx, out.tensor(), mask, number), ValueError);
    EXPECT_THROW(index_fill_(ctx, out.tensor(), 0, index, number), ValueError);
    EXPECT_TRUE(out.unchanged());
  }
  for (const double number : {0.5, 0x1p63, not_a_number}) {
    EXPECT_THROW(index_fill_(ctx, ctx.empty({2}, i64), 0, index, number), ValueError) << number;
  }
}

TEST(Numbers, InIntegerArithmeticMustFitUnlessTheyAreCountsOrExponents) {
  const Context ctx = context();
  const Tensor x = tensor_of<std::uint8_t>(ctx, {1, 2});
  EXPECT_THAT([&] { (void)ctx.eval(x + 300); }, ThrowsMessage<ValueError>(HasSubstr("300")));
  EXPECT_THROW((void)ctx.eval(x * -1), ValueError);
  // Cut to eight bits, 257 would be 1.
  EXPECT_THAT(values_of<int>(ctx, x << 257), ElementsAre(0, 0));
  EXPECT_THAT(values_of<int>(ctx, pow(x, 257)), ElementsAre(1, 0));
}

TEST(Numbers, AreComparedWithIntegersExactly) {
  const Context ctx = context();
  const Tensor bytes = tensor_of<std::uint8_t>(ctx, {0, 44, 255});
  EXPECT_THAT(values_of<bool>(ctx, bytes == 300), Each(false));
  EXPECT_THAT(values_of<bool>(ctx, bytes > -1), Each(true));
  EXPECT_THAT(values_of<bool>(ctx, 43.5 < bytes), ElementsAre(false, true, true));
  EXPECT_THAT(values_of<bool>(ctx, bytes >= not_a_number), Each(false));
  const Tensor longs = tensor_of<std::int64_t>(ctx, {-1, std::int64_t{1} << 53, (std::int64_t{1} << 53) + 1});
  EXPECT_THAT(values_of<bool>(ctx, longs == 0x1p53), ElementsAre(false, true, false));
  EXPECT_THAT(values_of<bool>(ctx, longs < most_u64), Each(true));
  EXPECT_THAT(values_of<bool>(ctx, tensor_of<std::uint64_t>(ctx, {most_u64, most_u64 - 1}) == most_u64),
              ElementsAre(true, false));
}

TEST(Numbers, AreRoundedToTheComputeTypeAndNotToTheStoredOne) {
  const Context ctx = context();
  EXPECT_THAT(values_of<float>(ctx, tensor_of<float>(ctx, {0x1p-10F}, f16) * 0x1p20), ElementsAre(1024));
  EXPECT_THAT(values_of<double>(ctx, tensor_of<double>(ctx, {1}) * 0.1), ElementsAre(0.1));
}

void expect_cast(DType from, DType to, const Values& values, std::int64_t step = 1) {
  const Context ctx = context();
  const Buffer in(ctx, dense(from, {std::ssize(values)}), values);
  const Buffer out(ctx, dense(to, {std::ssize(values)}).stepped(step));
  ctx.assign(out.tensor(), cast(in.tensor(), to));
  Values expected = in.initial();
  for (Value& value : expected) value = convert(value, from, to);
  EXPECT_TRUE(out.holds(expected)) << "from " << name_of(from);
}

TEST(Cast, SaturatesFloatsToIntegersAndMakesNanZero) {
  for (const DType to : integer_dtypes) {
    const Values edges = {
        not_a_number,    infinity,       -infinity,          -0.9L, 2.9L, -2.9L, highest(to), lowest(to),
        highest(to) + 1, lowest(to) - 1, highest(to) * 0.75L};
    expect_cast(f32, to, edges);
    if (bytes_of(to) >= 4) expect_cast(f64, to, edges);
  }
}

TEST(Cast, ToBoolAsksWhetherAnyPartIsNonZero) {
  expect_cast(f64, boolean, {0, -0.0L, 1e-300L, not_a_number});
  expect_cast(i64, boolean, {0, 256, 0x1p32L});
  expect_cast(c64, boolean, {{0, 0}, {0, 1}, {1, 0}});
}

class SmallFloat : public ::testing::TestWithParam<DType> {
 protected:
  const DType dtype = GetParam();
  const DType bits_dtype = bytes_of(dtype) == 1 ? u8 : u16;
  const std::string name{name_of(dtype)};
  const Shape codes = iota(std::size_t{1} << (8 * bytes_of(dtype)));

  Real value_of(std::int64_t code) const { return decode(dtype, reinterpret_cast<const std::uint8_t*>(&code)).real(); }

  Values every_value() const {
    Values values;
    for (const std::int64_t code : codes) values.emplace_back(value_of(code));
    return values;
  }

  // Halfway between each two neighbours, and as far again past the largest.
  std::vector<Real> ties() const {
    std::vector<Real> result;
    for (std::int64_t code = 0; std::isfinite(value_of(code)); ++code) {
      const Real gap =
          std::isfinite(value_of(code + 1)) ? value_of(code + 1) - value_of(code) : value_of(code) - value_of(code - 1);
      result.push_back(value_of(code) + gap / 2);
      result.push_back(-result.back());
    }
    return result;
  }

  // Every value, every tie and the nearest Wide on each side of it, and the extremes of Wide.
  template <class Wide>
  Values hard_inputs() const {
    using Limits = std::numeric_limits<Wide>;
    Values values = every_value();
    values.insert(values.end(), {infinity, -infinity, Limits::max(), Limits::lowest(), Limits::min(),
                                 Limits::denorm_min(), -Limits::denorm_min()});
    for (const Real tie : ties()) {
      const auto wide = static_cast<Wide>(tie);
      values.insert(values.end(), {tie, std::nextafter(wide, Limits::max()), std::nextafter(wide, Limits::lowest())});
    }
    return values;
  }
};
INSTANTIATE_TEST_SUITE_P(Every, SmallFloat, ::testing::ValuesIn(small_floats), ::testing::PrintToStringParamName());

TEST_P(SmallFloat, WidensEveryBitPattern) {
  const Context ctx = context();
  const Tensor patterns = tensor_of(ctx, codes, bits_dtype).view(dtype);
  for (const DType wide : {f32, f64}) {
    const Buffer out(ctx, dense(wide, {std::ssize(codes)}));
    ctx.assign(out.tensor(), patterns);
    EXPECT_TRUE(out.holds(every_value()));
  }
}

TEST_P(SmallFloat, WidensEveryBitPatternInSoftware) {
  const Context ctx = context();
  const Buffer out(ctx, dense(f32, {std::ssize(codes)}));
  const Kernel widen = elementwise("widen", bits_dtype == u8 ? "uint8_t bits -> float y" : "uint16_t bits -> float y",
                                   "y = " + name + "{bits}.widen_in_software();");
  widen(ctx, tensor_of(ctx, codes, bits_dtype), out.tensor());
  EXPECT_TRUE(out.holds(every_value()));
}

TEST_P(SmallFloat, RoundsFloatsToNearestEvenInPairsAndSingly) {
  expect_cast(f32, dtype, hard_inputs<float>());
  expect_cast(f32, dtype, hard_inputs<float>(), 2);
}

TEST_P(SmallFloat, RoundsFloatsToNearestEvenInSoftware) {
  const Context ctx = context();
  const Values values = hard_inputs<float>();
  const Buffer in(ctx, dense(f32, {std::ssize(values)}), values);
  const Buffer out(ctx, dense(dtype, {std::ssize(values)}));
  const Kernel narrow = elementwise("narrow", "float x -> T y", "y = " + name + "::round_in_software(x).bits;");
  narrow(ctx, in.tensor(), out.tensor().view(bits_dtype));
  EXPECT_TRUE(out.holds(in.initial()));
}

// By way of float, a value just beside a tie would land on it, and then go the wrong way.
TEST_P(SmallFloat, RoundsDoublesOnce) { expect_cast(f64, dtype, hard_inputs<double>()); }

TEST_P(SmallFloat, RoundsIntegersOnce) {
  for (const DType from : {i32, i64, u64}) {
    Values values = {0, lowest(from), highest(from)};
    for (const Real tie : ties()) {
      if (tie == std::trunc(tie) && tie > lowest(from) && tie < highest(from)) {
        values.insert(values.end(), {tie - 1, tie, tie + 1});
      }
    }
    expect_cast(from, dtype, values);
  }
}

TEST_P(SmallFloat, ConvertsToTheOtherSmallFloats) {
  for (const DType to : small_floats) {
    if (to != dtype) expect_cast(dtype, to, every_value());
  }
}

TEST_P(SmallFloat, IsRoundedTheSameByUploadAndDownload) {
  const Context ctx = context();
  const Values values = hard_inputs<double>();
  std::vector<double> doubles;
  for (const Value value : values) doubles.push_back(static_cast<double>(value.real()));
  const std::vector<double> back = ctx.download<double>(tensor_of(ctx, doubles, dtype));
  for (std::size_t i = 0; i < values.size(); ++i) {
    ASSERT_PRED2(identical, Value(back[i]), convert(values[i], f64, dtype)) << "from " << doubles[i];
  }
}

TEST(Fp8, SaturatesInfinityWhenItConvertsButKeepsItWhenItCopies) {
  const Context ctx = context();
  const auto bits = [&](const Tensor& tensor) { return ctx.download<int>(tensor.view(u8)); };
  const Tensor wide = tensor_of<double>(ctx, {infinity, -infinity}, f32);
  EXPECT_THAT(bits(ctx.eval(cast(wide, f8e4m3))), ElementsAre(0x7e, 0xfe));
  EXPECT_THAT(bits(ctx.eval(cast(wide, f8e5m2))), ElementsAre(0x7b, 0xfb));

  const Tensor infinities = tensor_of<std::uint8_t>(ctx, {0x7c, 0xfc}).view(f8e5m2);
  const Tensor first = tensor_of<bool>(ctx, {true, false});
  const Tensor out = ctx.empty({2}, f8e5m2);
  ctx.assign(out, infinities.flip(0));
  EXPECT_THAT(bits(out), ElementsAre(0xfc, 0x7c));
  ctx.assign(out, where(first, infinities, out));
  EXPECT_THAT(bits(out), ElementsAre(0x7c, 0x7c));
  ctx.assign(out, -infinity);
  EXPECT_THAT(bits(out), ElementsAre(0xfc, 0xfc));
  masked_fill_(ctx, out, first, infinity);
  EXPECT_THAT(bits(out), ElementsAre(0x7c, 0xfc));
  index_fill_(ctx, out, 0, tensor_of<int>(ctx, {1}), infinity);
  EXPECT_THAT(bits(out), ElementsAre(0x7c, 0x7c));
}

}  // namespace
}  // namespace kiln::testing
