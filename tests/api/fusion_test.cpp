// Calls with several outputs, and what fusion must keep true. Random graphs cover the values at large.

#include <gmock/gmock.h>

#include <algorithm>
#include <string>
#include <vector>

#include <kiln/kiln.h>

#include "tests/support/buffer.h"
#include "tests/support/device.h"
#include "tests/support/random.h"

namespace kiln::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(SeveralOutputs, AreWrittenAfterEveryInputIsRead) {
  const Context ctx = context();
  const Tensor a = tensor_of(ctx, std::vector{1, 2, 3}), b = tensor_of(ctx, std::vector{4, 5, 6});
  const Tensor total = ctx.empty({}, DType::i64), pair = ctx.empty({2}, DType::i32);
  ctx.assign({{a, b}, {b, a}, {total, sum(a)}, {pair, b.slice(0, 1, 3)}});
  EXPECT_THAT(values_of<int>(ctx, cat({a, b, total.unsqueeze(0), pair})), ElementsAre(4, 5, 6, 1, 2, 3, 6, 5, 6));
}

TEST(SeveralOutputs, AreRefusedTogether) {
  const Context ctx = context();
  const Tensor x = tensor_of(ctx, std::vector{1, 2, 3});
  EXPECT_THROW(ctx.assign({{x, 0}, {x.slice(0, 2, 3), 0}}), ValueError);
  const auto misshapen = [&] { ctx.assign({{x, 0}, {ctx.empty({2}, DType::i32), x}}); };
  EXPECT_THAT(misshapen, ::testing::ThrowsMessage<ShapeError>(HasSubstr("pair 1")));
  EXPECT_THROW(ctx.assign({{x, 0}, {ctx.empty({3}, DType::i32), x * 0.5}}), TypeError);
  EXPECT_THAT(ctx.download<int>(x), ElementsAre(1, 2, 3));
  EXPECT_TRUE(ctx.eval(std::vector<Expr>()).empty());
}

TEST(FusedGather, GivesZeroForABadIndexAndNamesItsOp) {
  const Context ctx = context();
  const Tensor x = ctx.upload(std::vector{1.0F, 2.0F, 3.0F, 4.0F}, {2, 2});
  const Tensor good = tensor_of(ctx, std::vector{1, 0}), bad = ctx.upload(std::vector{0, 1, 1, 9}, {2, 2});
  const Expr value = index_select(x, 0, good) + gather(x + 10, 1, bad);
  EXPECT_EQ(schedules_of([&](Context& dry) { (void)dry.eval(value); }).size(), 1);
  const Tensor y = ctx.eval(value);
  const IndexError fault = fault_of(ctx).value();
  EXPECT_STREQ(fault.what(),
               "gather: index 9 is out of range for dimension 1 with size 2 (argument index, position 3)");
  EXPECT_THAT(ctx.download<int>(y), ElementsAre(14, 16, 15, 2));
}

TEST(FusedGather, ReadsARowBeforeItIsOverwritten) {
  const Context ctx = context();
  const Tensor x = ctx.upload(std::vector{1, 5, 2, 9, 3, 4}, {3, 2}), picked = ctx.empty({3, 1}, DType::i32);
  const Expr below = x - amax(x, {1}, true);
  ctx.assign({{picked, gather(below, 1, ctx.upload(std::vector{0, 2, 0}, {3, 1})) + 100}, {x, below}});
  EXPECT_EQ(fault_of(ctx).value().position(), 1);
  EXPECT_THAT(ctx.download<int>(picked), ElementsAre(96, 100, 99));
  EXPECT_THAT(ctx.download<int>(x), ElementsAre(-4, 0, -7, 0, -1, 0));
}

TEST(WholeReduction, BesideAMapOfALongRowIsRight) {
  Context ctx = context();
  constexpr std::int64_t count = 1025 * 4096;
  const Tensor x = ctx.eval(cast(arange(count) % 5, DType::f32)), average = ctx.empty({}, DType::f32);
  const Tensor total = ctx.empty({}, DType::i64);
  const auto call = [&](Context& on) {
    on.assign({{x, x * 2}, {average, mean(x) + 1}, {total, sum(cast(x, DType::i32))}});
  };
  EXPECT_THAT(schedules_of(call), ElementsAre("held", "held"));
  call(ctx);
  EXPECT_THAT(ctx.download<float>(average), ElementsAre(3));
  EXPECT_THAT(ctx.download<std::int64_t>(total), ElementsAre(2 * count));
  EXPECT_THAT(ctx.download<int>(x.slice(0, -5, count)), ElementsAre(0, 2, 4, 6, 8));
}

TEST(FusedGather, ChecksIndicesThatNothingReads) {
  const Context ctx = context();
  const Tensor x = tensor_of(ctx, std::vector{1, 2}), index = tensor_of(ctx, std::vector{0, 5});
  const Tensor y = ctx.eval(take(x, index).slice(0, 0, 1) * 3);
  EXPECT_EQ(fault_of(ctx).value().index(), 5);
  EXPECT_THAT(ctx.download<int>(y), ElementsAre(3));
}

TEST(FusedGather, InAScanReportsNothingOfWhatLiesPastTheRow) {
  const Context ctx = context();
  const Tensor x = tensor_of(ctx, std::vector{1, 2}), index = tensor_of(ctx, std::vector(37, 101));
  EXPECT_EQ(values_of<int>(ctx, cumsum(take(x, index - 100), 0)).back(), 74);
  EXPECT_EQ(values_of<int>(ctx, cumsum(take(x, index - 100), 0) + 1).back(), 75);
}

TEST(FusedScan, CarriesItsTotalAlongRowsOfAnyLength) {
  for (const std::int64_t length : {5, 1000, 20'003}) {
    Random random("fused scan");
    const Context ctx = context();
    const Layout layout = dense(DType::f64, {3, length});
    const Buffer x(ctx, layout, random.modest_values(layout)), y(ctx, layout), largest(ctx, dense(DType::f64, {3}));
    const Expr running = cumsum(x.tensor() - amin(x.tensor(), {1}, true), 1);
    const auto call = [&](Context& on) {
      on.assign({{y.tensor(), running * 2}, {largest.tensor(), amax(running, {1})}});
    };
    EXPECT_EQ(schedules_of(call).size(), 1);
    Context live = ctx;
    call(live);
    Values doubled, last;
    const Values given = x.initial();
    for (auto row = given.begin(); row != given.end(); row += length) {
      const Value least = *std::ranges::min_element(row, row + length, {}, [](Value value) { return value.real(); });
      Value total = 0;
      for (std::int64_t i = 0; i < length; ++i) doubled.push_back((total += row[i] - least) * 2.0L);
      last.push_back(total);
    }
    EXPECT_TRUE(y.holds(doubled));
    EXPECT_TRUE(largest.holds(last));
  }
}

// A cluster's blocks read each other's totals until the row ends, so none may leave before then.
TEST(FusedScan, TakesManyLongRows) {
  if (!on_gpu()) GTEST_SKIP() << "only a GPU has clusters";
  constexpr std::int64_t rows = 256, length = 151'936;
  const Context ctx = context();
  const Tensor ones = ctx.eval(cast(arange(rows * length) >= 0, DType::f32)).reshape({rows, length});
  for (int round = 0; round < 50; ++round) {
    const Tensor doubled = ctx.eval(cumsum(ones, 1) * 2);
    ASSERT_THAT(values_of<bool>(ctx, all(doubled == arange(2, 2 * length + 1, 2))), ElementsAre(true));
  }
}

TEST(FusedScan, RunsFromTheEndBetweenTwoFlips) {
  for (const std::int64_t length : {5, 1024, 20'003}) {
    Context ctx = context();
    const Expr places = arange(length), ones = cast(arange(3 * length) >= 0, DType::f32).reshape({3, length});
    const Tensor x = ctx.eval(ones * places);
    const Expr from_the_end = cumsum(cast(x, DType::f64).flip(1), 1).flip(1);
    const Expr to_the_end = (places + length - 1) * (length - places);
    EXPECT_THAT(values_of<bool>(ctx, all(ctx.eval(2 * from_the_end + places) == to_the_end + places)),
                ElementsAre(true));
    ctx.assign(x, ones);
    ctx.assign(x, cumsum(x.flip(1), 1).flip(1));
    EXPECT_THAT(values_of<bool>(ctx, all(x == length - places)), ElementsAre(true));
  }
}

TEST(FusedScan, OfFactorsLeavesTheRangeOnlyIfItsResultDoes) {
  const Context ctx = context();
  const Tensor x = tensor_of(ctx, std::vector{0x1p-100F, 0x1p100F, 0x1p100F, 0x1p-100F});
  EXPECT_THAT(values_of<float>(ctx, -cumprod(x, 0)), ElementsAre(-0x1p-100F, -1, -0x1p100F, -1));
}

// Sums of these small whole numbers are exact in any order. A row starts `gap` elements after the last one ends.
void check_column_sums(DType dtype, std::int64_t rows, std::int64_t length, std::int64_t gap = 0) {
  SCOPED_TRACE(std::to_string(rows) + " rows of " + std::to_string(length));
  Random random("column sums");
  Context ctx = context();
  std::vector<float> given(rows * (length + gap));
  for (float& value : given) value = static_cast<float>(random.between(-1, 1));
  const Tensor x = ctx.upload(given, {rows, length + gap}, dtype).slice(1, gap, length + gap);
  const Tensor y = ctx.empty({rows, length}, dtype), sums = ctx.empty({length}, DType::f32), means = ctx.eval(sums);
  const Expr below = x - amax(x, {1}, true);
  const auto call = [&](Context& on) {
    on.assign({{sums, sum(below * x, {0}) + 1}, {y, below}, {means, mean(below, {0})}});
  };
  ASSERT_THAT(explain("sm_90", call).at(0).schedule, HasSubstr("summed over rows"));
  call(ctx);

  std::vector<float> expected, expected_sums(length, 1), expected_means(length);
  for (auto row = given.begin(); row != given.end(); row += length) {
    row += gap;
    const float top = *std::max_element(row, row + length);
    for (std::int64_t i = 0; i < length; ++i) {
      expected.push_back(row[i] - top);
      expected_sums[i] += expected.back() * row[i];
      expected_means[i] += expected.back();
    }
  }
  for (float& total : expected_means) total /= static_cast<float>(rows);
  EXPECT_TRUE(ctx.download<float>(y) == expected);
  EXPECT_EQ(ctx.download<float>(sums), expected_sums);
  EXPECT_EQ(ctx.download<float>(means), expected_means);
}

TEST(ColumnSums, ShareTheirReadsWithRowWork) { check_column_sums(DType::f32, 6401, 520); }

class GpuColumnSums : public GpuTest {};

TEST_F(GpuColumnSums, TakeRowsOfAnyLengthAndAlignment) {
  check_column_sums(DType::bf16, 3301, 4096);
  check_column_sums(DType::f16, 13'001, 1001, 1);
  check_column_sums(DType::f32, 900'001, 3);
  check_column_sums(DType::f32, 210'000, 40, 4);
}

TEST(FusedRows, GiveTheSameBitsAmongAnyNumberOfRows) {
  Random random("fused rows");
  const Context ctx = context();
  const Layout layout = dense(DType::f32, {300, 1000}), of_weight = dense(DType::bf16, {1000});
  const Buffer x(ctx, layout, random.modest_values(layout)), w(ctx, of_weight, random.modest_values(of_weight));
  const auto first_row_among = [&](std::int64_t rows) {
    const Expr part = x.tensor().slice(0, 0, rows) * 0.01, centred = part - mean(part, {1}, true);
    return ctx.download<float>(ctx.eval(softmax(centred * sin(w.tensor()), 1) * tanh(centred)).select(0, 0));
  };
  EXPECT_EQ(first_row_among(1), first_row_among(300));
}

TEST(Explain, SaysWhereAGraphIsCutAndWhy) {
  const std::vector<KernelInfo> kernels = explain("sm_90", [](Context& dry) {
    (void)dry.eval(dry.empty({4096, 4096}, DType::f32) * lgamma(dry.empty({4096}, DType::f32)));
  });
  ASSERT_EQ(kernels.size(), 2);
  EXPECT_THAT(kernels[0].schedule, HasSubstr("Cut: lgamma goes through 16384 bytes of scratch"));
  EXPECT_THAT(kernels[1].schedule, ::testing::Not(HasSubstr("Cut")));
}

}  // namespace
}  // namespace kiln::testing
