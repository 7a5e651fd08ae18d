// Views of expressions, cat, stack and arange: what they give, and what they refuse.

#include <gmock/gmock.h>

#include <limits>
#include <vector>

#include <kiln/kiln.h>

#include "tests/support/buffer.h"
#include "tests/support/device.h"

namespace kiln::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

TEST(ExprViews, ReshapeTakesALayoutThatATensorCannot) {
  const Context ctx = context();
  const Tensor turned = ctx.upload(std::vector{1, 2, 3, 4, 5, 6}, {2, 3}).transpose(0, 1);
  EXPECT_THROW((void)turned.reshape({2, 3}), ShapeError);
  EXPECT_THAT(values_of<int>(ctx, Expr(turned).reshape({2, 3}).select(0, 1)), ElementsAre(5, 3, 6));
}

TEST(ExprViews, AreCheckedAsATensorsAre) {
  const Expr x = context().empty({2, 3}, DType::f32) * 2;
  EXPECT_THROW((void)x.transpose(0, 2), ShapeError);
  EXPECT_THROW((void)x.permute({0, 0}), ShapeError);
  EXPECT_THROW((void)x.slice(1, 0, 3, 0), ValueError);
  EXPECT_THROW((void)x.select(0, 2), ShapeError);
  EXPECT_THROW((void)x.expand({4, 3}), ShapeError);
  EXPECT_THROW((void)x.reshape({4, -1}), ShapeError);
}

TEST(ExprViews, OfOneShapeHaveTheirOwnPlans) {
  const Context ctx = context();
  const Expr x = -tensor_of(ctx, std::vector{1, 2, 3, 4});
  EXPECT_THAT(values_of<int>(ctx, x.slice(0, 0, 2)), ElementsAre(-1, -2));
  EXPECT_THAT(values_of<int>(ctx, x.slice(0, 2, 4)), ElementsAre(-3, -4));
  EXPECT_THAT(values_of<int>(ctx, Expr(7).expand({2})), ElementsAre(7, 7));
}

TEST(ExprViews, RoundNothing) {
  const Context ctx = context();
  const Tensor x = tensor_of(ctx, std::vector{256}, DType::bf16);
  EXPECT_THAT(values_of<float>(ctx, cat({(x + 1).flip(0), x}).reshape({2, 1}) - 256), ElementsAre(1, 0));
}

TEST(Cat, PromotesItsInputsAndKeepsEmptyOnesOut) {
  const Context ctx = context();
  const std::vector<Tensor> parts{tensor_of(ctx, std::vector{2049, -3}), ctx.empty({0}, DType::u8),
                                  tensor_of(ctx, std::vector{0.5}, DType::f16)};
  EXPECT_EQ(cat(parts).dtype(), DType::f16);
  EXPECT_THAT(values_of<float>(ctx, cast(cat(parts), DType::f32)), ElementsAre(2048, -3, 0.5));
}

TEST(Cat, MovesEveryDtypeAsItIs) {
  const Context ctx = context();
  const Tensor bytes = tensor_of(ctx, std::vector<std::uint8_t>{0x7c, 0xfc, 1});
  const Tensor infinite = bytes.view(DType::f8e5m2);
  EXPECT_THAT(ctx.download<int>(ctx.eval(cat({infinite, infinite}).flip(0)).view(DType::u8)),
              ElementsAre(1, 0xfc, 0x7c, 1, 0xfc, 0x7c));
  for (const DType dtype : {DType::boolean, DType::u16, DType::u64, DType::c128}) {
    const Tensor x = tensor_of(ctx, std::vector{0, 1}, dtype);
    EXPECT_THAT(values_of<int>(ctx, cat({x, x.flip(0)})), ElementsAre(0, 1, 1, 0)) << name_of(dtype);
  }
}

TEST(Cat, ReadsItsInputsBeforeItWritesOverThem) {
  const Context ctx = context();
  const Tensor x = ctx.eval(arange(0, 10));
  std::vector<Tensor> backwards;
  for (int i = 9; i >= 0; --i) backwards.push_back(x.slice(0, i, i + 1));
  ctx.assign(x, cat(backwards));
  EXPECT_THAT(ctx.download<int>(x), ElementsAre(9, 8, 7, 6, 5, 4, 3, 2, 1, 0));
}

TEST(Cat, BroadcastsToItsOutput) {
  const Context ctx = context();
  const Tensor one = tensor_of(ctx, std::vector{7}), out = ctx.empty({2, 2}, DType::i32);
  ctx.assign(out, cat({one.slice(0, 0, 0), one}));
  EXPECT_THAT(ctx.download<int>(out), ElementsAre(7, 7, 7, 7));
  ctx.assign(out, cat({one, -one}));
  EXPECT_THAT(ctx.download<int>(out), ElementsAre(7, -7, 7, -7));
}

TEST(Cat, RefusesInputsThatDoNotFitTogether) {
  const Tensor x = context().empty({2, 3}, DType::f32);
  EXPECT_THROW((void)cat({}), TypeError);
  EXPECT_THROW((void)cat({x, x.transpose(0, 1)}), ShapeError);
  EXPECT_THROW((void)cat({x, x.select(1, 0)}, 1), ShapeError);
  EXPECT_THROW((void)cat({x, x}, 2), ShapeError);
  EXPECT_THROW((void)cat({sum(x), sum(x)}), ShapeError);
  EXPECT_THROW((void)stack({x, x.slice(0, 0, 1)}), ShapeError);
  EXPECT_THROW((void)cat(std::vector(2001, x)), ValueError);
}

TEST(Stack, AddsADimensionAnywhere) {
  const Context ctx = context();
  const Tensor x = tensor_of(ctx, std::vector{1, 2});
  EXPECT_THAT(values_of<int>(ctx, stack({x, x * 10}, -1)), ElementsAre(1, 10, 2, 20));
  EXPECT_THAT(values_of<int>(ctx, stack({amax(x), amin(x), 5})), ElementsAre(2, 1, 5));
}

TEST(Arange, CountsInIntegersOrInFloats) {
  const Context ctx = context();
  constexpr std::int64_t most = std::numeric_limits<std::int64_t>::max();
  EXPECT_EQ(arange(0, 3).dtype(), DType::i64);
  EXPECT_EQ(arange(0, 3.0).dtype(), DType::f32);
  EXPECT_THAT(values_of<int>(ctx, arange(7, 0, -3)), ElementsAre(7, 4, 1));
  EXPECT_THAT(values_of<int>(ctx, arange(2, 2)), IsEmpty());
  EXPECT_THAT(values_of<float>(ctx, arange(0, 1, 0.3)), ElementsAre(0, 0.3F, 0.6F, 0.9F));
  EXPECT_THAT(values_of<std::int64_t>(ctx, arange(-most, most, most)), ElementsAre(-most, 0));
  EXPECT_THAT(values_of<std::int64_t>(ctx, arange(0, 1L << 40).slice(0, -2, most)),
              ElementsAre((1L << 40) - 2, (1L << 40) - 1));
}

TEST(Arange, HasAPlanForEachLength) {
  const Context ctx = context();
  EXPECT_THAT(values_of<int>(ctx, sum(arange(0, 4))), ElementsAre(6));
  EXPECT_THAT(values_of<int>(ctx, sum(arange(0, 5))), ElementsAre(10));
}

TEST(Arange, RefusesStepsThatLeadNowhere) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  EXPECT_THROW((void)arange(0, 3, 0), ValueError);
  EXPECT_THROW((void)arange(3, 0), ValueError);
  EXPECT_THROW((void)arange(0, infinity - infinity), ValueError);
  EXPECT_THROW((void)arange(0, infinity), ShapeError);
  EXPECT_THROW((void)arange(0, context().empty({}, DType::i64)), TypeError);
}

}  // namespace
}  // namespace kiln::testing
