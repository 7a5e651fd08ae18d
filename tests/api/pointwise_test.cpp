// Built-in pointwise ops: where, lerp, the cases that C++ leaves undefined, fusion, and refused calls.

#include <gmock/gmock.h>

#include <cmath>
#include <complex>
#include <limits>
#include <string>
#include <vector>

#include <kiln/kiln.h>

#include "tests/support/buffer.h"
#include "tests/support/random.h"

namespace kiln::testing {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::IsNan;
using ::testing::Not;
using ::testing::SizeIs;
using ::testing::ThrowsMessage;

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

class Where : public ::testing::TestWithParam<DType> {};
INSTANTIATE_TEST_SUITE_P(Every, Where, ::testing::ValuesIn(all_dtypes), ::testing::PrintToStringParamName());

TEST_P(Where, PicksElementsInEveryLayout) {
  struct Case {
    Layout out, mask, input, other;
  };
  const Layout small = dense(GetParam(), {37, 48});
  const Layout small_mask = dense(DType::boolean, small.shape);
  const Layout large = dense(GetParam(), {131, 257});
  const Layout deep = dense(GetParam(), {2, 3, 2, 2, 3, 2, 5});
  const std::vector<Case> cases = {
      {small, small_mask, small, small},
      {small.padded(16), dense(DType::boolean, {37, 1}), dense(GetParam(), {48}), dense(GetParam(), {})},
      {small.stepped(2), small_mask.flipped(1), small.shifted(1), small.transposed()},
      {large, dense(DType::boolean, large.shape).transposed(), large.transposed(), large},
      {deep.unmergeable(), dense(DType::boolean, deep.shape), deep.flipped(3), deep.transposed()},
  };
  SCOPED_TRACE(seed_note());
  Random random("where");
  int round = static_cast<int>(GetParam());
  for (const Case& c : cases) {
    const Memory memory = memory_for_round(round++);
    const Buffer mask(memory, c.mask, random.any_values(c.mask));
    const Buffer input(memory, c.input, random.any_values(c.input));
    const Buffer other(memory, c.other, random.any_values(c.other));
    const Buffer out(memory, c.out);
    memory.context.assign(out.tensor(), where(mask.tensor(), input.tensor(), other.tensor()));

    const Values picks = mask.initial(c.out.shape);
    const Values inputs = input.initial(c.out.shape);
    Values expected = other.initial(c.out.shape);
    for (std::size_t i = 0; i < expected.size(); ++i) {
      if (picks[i] != Value(0)) expected[i] = inputs[i];
    }
    EXPECT_TRUE(out.holds(expected));
  }
}

class Lerp : public ::testing::TestWithParam<DType> {};
INSTANTIATE_TEST_SUITE_P(Floats, Lerp, ::testing::Values(DType::f16, DType::bf16, DType::f32, DType::f64, DType::c64),
                         ::testing::PrintToStringParamName());

TEST_P(Lerp, KeepsStridesOfDiscontiguousOut) {
  const Context ctx = context();
  const Layout plain = dense(GetParam(), {1, 8, 2});
  Values starts;
  Values expected;
  for (int i = 0; i < 16; ++i) {
    starts.emplace_back(i);
    expected.emplace_back(i + (64 - i) * 0.25L);
  }
  const Buffer start(ctx, plain, starts);
  const Buffer end(ctx, plain, Values(16, 64));
  for (const Layout& layout :
       {Layout{GetParam(), {1, 8, 2}, {8, 1, 8}}, plain.transposed().shifted(1), plain.stepped(3), plain.flipped(1)}) {
    const Buffer out(ctx, layout);
    ctx.assign(out.tensor(), lerp(start.tensor(), end.tensor(), 0.25));
    EXPECT_TRUE(out.holds(expected));
    EXPECT_EQ(out.tensor().strides(), Dims(layout.strides));
  }
}

TEST_P(Lerp, IsExactAtBothEnds) {
  const Context ctx = context();
  const Layout layout = dense(GetParam(), {4});
  // start + 1 * (end - start) would lose the small end of each pair.
  const Real large = GetParam() == DType::f16 ? 60000 : 1e20L;
  const Buffer start(ctx, layout, {large, 1e-4L, -0.1L, 1 / 3.0L});
  const Buffer end(ctx, layout, {1e-4L, -large, 0.7L, 1000.1L});
  const Buffer weights(ctx, layout, {1, 0, 1, 0});
  const Buffer out(ctx, layout);
  ctx.assign(out.tensor(), lerp(start.tensor(), end.tensor(), 0.0));
  EXPECT_TRUE(out.holds(start.initial()));
  ctx.assign(out.tensor(), lerp(start.tensor(), end.tensor(), 1.0));
  EXPECT_TRUE(out.holds(end.initial()));
  ctx.assign(out.tensor(), lerp(start.tensor(), end.tensor(), weights.tensor()));
  EXPECT_TRUE(out.holds({1e-4L, 1e-4L, 0.7L, 1 / 3.0L}));
}

class Pointwise : public ::testing::Test {
 protected:
  Tensor ints(const std::vector<int>& values, DType dtype = DType::i32) const { return tensor_of(ctx, values, dtype); }
  Tensor floats(const std::vector<float>& values, DType dtype = DType::f32) const {
    return tensor_of(ctx, values, dtype);
  }
  std::vector<int> as_ints(const Expr& expr) const { return values_of<int>(ctx, expr); }
  std::vector<float> as_floats(const Expr& expr) const { return values_of<float>(ctx, expr); }
  std::vector<KernelInfo> kernels_of(const Expr& expr) const {
    return explain("sm_90", [&](Context& dry) { (void)dry.eval(expr); });
  }

  const Context ctx = context();
};

TEST_F(Pointwise, AnyNonZeroByteIsTrueAndBoolsAreStoredAsZeroOrOne) {
  const Tensor odd = ints({0, 1, 2, 128, 255}, DType::u8).view(DType::boolean);
  const Tensor yes = ints({4, 4, 4, 4, 4}, DType::u8).view(DType::boolean);
  const auto bytes = [&](const Expr& expr) { return ctx.download<int>(ctx.eval(expr).view(DType::u8)); };
  for (const Expr& expr : {Expr(odd), where(yes, odd, yes), odd == yes, odd & yes, odd + odd, cast(odd, DType::u8)}) {
    EXPECT_THAT(bytes(expr), ElementsAre(0, 1, 1, 1, 1));
  }
  EXPECT_THAT(bytes(~odd), ElementsAre(1, 0, 0, 0, 0));
}

TEST_F(Pointwise, IntegerDivisionIsDefinedEverywhere) {
  constexpr int least = std::numeric_limits<int>::min();
  const Tensor a = ints({7, -7, 7, 7, least});
  const Tensor b = ints({2, 2, -2, 0, -1});
  EXPECT_THAT(as_ints(floor_divide(a, b)), ElementsAre(3, -4, -4, 0, least));
  EXPECT_THAT(as_ints(a % b), ElementsAre(1, 1, -1, 0, 0));
  EXPECT_THAT(as_ints(fmod(a, b)), ElementsAre(1, -1, 1, 0, 0));
  EXPECT_THAT(as_floats(a / b), ElementsAre(3.5, -3.5, -3.5, infinity, 0x1p31));
}

TEST_F(Pointwise, ShiftsOutOfRangeGiveZeroOrTheSign) {
  for (const DType dtype : {DType::i8, DType::i32, DType::i64}) {
    const int width = static_cast<int>(8 * bytes_of(dtype));
    const Tensor a = ints({-8, -8, -8, 8, 8}, dtype);
    const Tensor count = ints({2, width, -1, width + 1, -1}, dtype);
    EXPECT_THAT(as_ints(a << count), ElementsAre(-32, 0, 0, 0, 0));
    EXPECT_THAT(as_ints(a >> count), ElementsAre(-2, -1, -1, 0, 0));
  }
}

TEST_F(Pointwise, IntegersWrapAfterEachOp) {
  const Tensor a = ints({100, -128}, DType::i8);
  EXPECT_THAT(as_ints(cast(a + a, DType::i32)), ElementsAre(-56, 0));
  EXPECT_THAT(as_ints(abs(a) > 0), ElementsAre(1, 0));
  const Tensor top = ints({65535}, DType::u16);  // C++ would multiply these as ints, and overflow.
  EXPECT_THAT(as_ints(top * top), ElementsAre(1));
  const Tensor most = ints({std::numeric_limits<int>::max()});
  EXPECT_THAT(as_ints(most + 1 > most), ElementsAre(0));
}

TEST_F(Pointwise, NanGoesThroughMaximumButNotThroughFmax) {
  const Tensor a = floats({not_a_number, 1, 5});
  const Tensor b = floats({2, not_a_number, 3});
  EXPECT_THAT(as_floats(maximum(a, b)), ElementsAre(IsNan(), IsNan(), 5));
  EXPECT_THAT(as_floats(fmax(a, b)), ElementsAre(2, 1, 5));
  EXPECT_THAT(as_floats(clamp(a, 2, 4)), ElementsAre(IsNan(), 2, 4));
  EXPECT_THAT(as_floats(clamp(a, none, 4)), ElementsAre(IsNan(), 1, 4));
  EXPECT_THAT(as_floats(relu(-a)), ElementsAre(IsNan(), 0, 0));
}

TEST_F(Pointwise, NanToNumUsesTheLimitsOfTheStoredDtype) {
  const Tensor x = floats({not_a_number, infinity, -infinity, 2}, DType::f16);
  EXPECT_THAT(as_floats(nan_to_num(x)), ElementsAre(0, 65504, -65504, 2));
  EXPECT_THAT(as_floats(nan_to_num(x, 7, none, -1)), ElementsAre(7, 65504, -1, 2));
}

TEST_F(Pointwise, ComplexDivisionAndAbsDoNotOverflowNeedlessly) {
  const Tensor z = tensor_of<std::complex<float>>(ctx, {{0x3p100F, 0x4p100F}, {0x3p-100F, 0x4p-100F}});
  EXPECT_THAT(as_floats(abs(z)), ElementsAre(::testing::FloatEq(0x5p100F), ::testing::FloatEq(0x5p-100F)));
  EXPECT_THAT(as_floats(real(z / z)), Each(::testing::FloatEq(1)));
}

TEST_F(Pointwise, MaskedFillBroadcastsItsMask) {
  const Buffer self(ctx, dense(DType::f16, {2, 3}).transposed().stepped(2), {1, 2, 3, 4, 5, 6});
  masked_fill_(ctx, self.tensor(), ints({1, 0, 1}, DType::boolean), -infinity);
  EXPECT_TRUE(self.holds({-infinity, 2, -infinity, -infinity, 5, -infinity}));
}

TEST_F(Pointwise, EmptyCallsLaunchNothing) {
  const Tensor empty = ctx.empty({3, 0}, DType::f32);
  const Expr sum = empty + ctx.empty({3, 1}, DType::f32);
  EXPECT_THAT(ctx.eval(sum).shape(), ElementsAre(3, 0));
  EXPECT_THAT(kernels_of(sum), IsEmpty());
}

TEST_F(Pointwise, AnExprReadsItsOperandsWhenItIsEvaluated) {
  const Tensor x = ints({1, 2});
  const Expr later = x + 1;
  ctx.assign(x, 10);
  EXPECT_THAT(as_ints(later), ElementsAre(11, 11));
}

using Fusion = Pointwise;

TEST_F(Fusion, MakesOneKernelOfAWholeExpression) {
  const Tensor a = ctx.upload(std::vector<float>{0, 1, 2, 3, 4, 5}, {2, 3});
  const Tensor h = floats({5, 4, 3}, DType::f16);
  const Expr expr = where(a > 1 && h != 4, a * h + 1, -a - 1);
  EXPECT_THAT(kernels_of(expr), SizeIs(1));
  EXPECT_THAT(as_floats(expr), ElementsAre(-1, -2, 7, 16, -5, 16));
}

TEST_F(Fusion, ComputesASharedSubexpressionOnce) {
  double expected = 1 + 0x1p-52;
  const Tensor x = tensor_of<double>(ctx, {expected, -1});
  Expr y = x;
  for (int i = 0; i < 60; ++i) {
    y = y * y;
    expected *= expected;
  }
  const auto kernels = kernels_of(y);
  ASSERT_THAT(kernels, SizeIs(1));
  EXPECT_LT(kernels[0].source.size(), kernels_of(x * x).at(0).source.size() + 60 * 200);
  EXPECT_THAT(values_of<double>(ctx, y), ElementsAre(expected, 1));
}

TEST_F(Fusion, TakesATensorUsedManyTimesAsOneOperand) {
  const Tensor x = ints({1, 2});
  Expr sum = x;
  for (int i = 1; i < 100; ++i) sum = sum + x;
  EXPECT_THAT(as_ints(sum), ElementsAre(100, 200));
}

TEST_F(Fusion, TellsApartViewsThatShareAPointer) {
  const Tensor x = ctx.upload(std::vector<int>{1, 2, 3, -1}, {2, 2});
  EXPECT_THAT(as_ints(x - x.transpose(0, 1)), ElementsAre(0, -1, 1, 0));
  EXPECT_THAT(values_of<std::int64_t>(ctx, x.view(DType::u32) - x), ElementsAre(0, 0, 0, std::int64_t{1} << 32));
}

TEST_F(Fusion, EmitsOnlyTheOpsThatItUses) {
  const Tensor x = floats({0.5});
  EXPECT_THAT(kernels_of(erfinv(x)).at(0).source, HasSubstr("erfinv"));
  EXPECT_THAT(kernels_of(x + x).at(0).source, AllOf(Not(HasSubstr("erfinv")), Not(HasSubstr("softplus"))));
}

TEST_F(Fusion, RoundsSmallFloatsOnlyAtACastOrTheStore) {
  const Tensor large = floats({2048}, DType::f16);
  const Tensor one = floats({1}, DType::f16);
  EXPECT_THAT(as_floats(large + one - large), ElementsAre(1));
  EXPECT_THAT(as_floats(cast(large + one, DType::f16) - large), ElementsAre(0));
}

TEST_F(Fusion, NeitherContractsNorFlushesToZero) {
  const Tensor a = floats({1 + 0x1p-12F, 0x1p-70F});
  const Tensor c = floats({-1 - 0x1p-11F, 0x1p-140F});
  EXPECT_THAT(as_floats(a * a + c), ElementsAre(0, 0x1p-139F));
}

using Limits = Pointwise;

TEST_F(Limits, AllowAnExpression2000Ops) {
  const Tensor x = floats({1, 2});
  const auto chain = [&](int ops) {
    Expr sum = x;
    for (int i = 0; i < ops; ++i) sum = sum + x;
    return as_floats(sum);
  };
  EXPECT_THAT(chain(2000), ElementsAre(2001, 4002));
  EXPECT_THROW(chain(2001), ValueError);
  EXPECT_THROW(chain(200000), ValueError);  // Deep enough to overflow the stack of a recursive walk or destructor.
}

TEST_F(Limits, AllowAnExpression64Tensors) {
  const auto sum_of = [&](int count) {
    Expr sum = ints({1, -1});
    for (int i = 2; i <= count; ++i) sum = sum + ints({i, -i});
    return as_ints(sum);
  };
  EXPECT_THAT(sum_of(64), ElementsAre(2080, -2080));
  EXPECT_THROW(sum_of(65), ValueError);
}

using Refusals = Pointwise;

TEST_F(Refusals, OfShapesNameTheOpTheArgumentAndTheSizes) {
  const Tensor start = ctx.empty({2, 3}, DType::f32);
  const Tensor end = ctx.empty({4, 3}, DType::f32);
  EXPECT_THAT(
      [&] { (void)lerp(start, end, 0.5); },
      ThrowsMessage<ShapeError>(AllOf(HasSubstr("lerp"), HasSubstr("end"), HasSubstr("[4, 3]"), HasSubstr("[2, 3]"))));
}

TEST_F(Refusals, LeaveTheOutputAsItWas) {
  const Buffer out(ctx, dense(DType::i32, {3}));
  EXPECT_THROW(ctx.assign(out.tensor(), ints({1, 2})), ShapeError);
  EXPECT_THROW(ctx.assign(out.tensor(), ctx.empty({2, 3}, DType::i32)), ShapeError);
  EXPECT_THROW(ctx.assign(out.tensor(), ints({1, 2, 3}) * 0.5), TypeError);
  EXPECT_THROW(masked_fill_(ctx, out.tensor(), ints({1, 0, 1}), 0), TypeError);
  EXPECT_THROW(masked_fill_(ctx, out.tensor(), ctx.empty({2, 3}, DType::boolean), 0), ShapeError);
  EXPECT_TRUE(out.unchanged());
}

TEST_F(Refusals, OfDtypesComeAsTheExprIsBuilt) {
  const Tensor b = ctx.empty({2}, DType::boolean);
  const Tensor i = ctx.empty({2}, DType::i32);
  const Tensor f = ctx.empty({2}, DType::f32);
  const Tensor z = ctx.empty({2}, DType::c64);
  EXPECT_THROW((void)-b, TypeError);
  EXPECT_THROW((void)(b - b), TypeError);
  EXPECT_THROW((void)where(f, f, f), TypeError);
  EXPECT_THROW((void)lerp(i, i, i), TypeError);
  EXPECT_THROW((void)gelu(i), TypeError);
  EXPECT_THROW((void)softplus(i), TypeError);
  for (const auto op : {silu, frac, imag}) EXPECT_THROW((void)op(i), TypeError);
  for (const auto op : {hypot, logaddexp}) EXPECT_THROW((void)op(i, i), TypeError);
  for (const auto op : {imag, bitwise_not}) EXPECT_THROW((void)op(f), TypeError);
  for (const auto op : {bitwise_and, bitwise_left_shift}) EXPECT_THROW((void)op(f, i), TypeError);
  for (const auto op : {floor, erf, relu}) EXPECT_THROW((void)op(z), TypeError);
  for (const auto op : {lt, maximum, remainder}) EXPECT_THROW((void)op(z, z), TypeError);
}

TEST_F(Refusals, OfOptionsAreValueErrors) {
  const Tensor f = ctx.empty({2}, DType::f32);
  EXPECT_THAT([&] { (void)gelu(f, "sigmoid"); }, ThrowsMessage<ValueError>(HasSubstr("sigmoid")));
  EXPECT_THROW((void)clamp(f, none, none), ValueError);
}

}  // namespace
}  // namespace kiln::testing
