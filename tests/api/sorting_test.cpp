// topk, sort and argsort against a stable sort.

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include <kiln/kiln.h>

#include "tests/support/buffer.h"
#include "tests/support/device.h"
#include "tests/support/random.h"

namespace kiln::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::SizeIs;

struct Order {
  std::size_t dim;
  bool descending;
  std::optional<std::int64_t> k = {};
};

// Values of the whole range, few different ones, or one. Floats have NaNs, infinities and both zeros among them.
Values values_with_ties(Random& random, const Layout& layout, std::int64_t kind) {
  Values values = random.any_values(layout);
  for (Value& value : values) {
    if (kind > 0) value = values[kind == 1 ? random.between(0, std::min<std::int64_t>(layout.numel(), 6) - 1) : 0];
    if (kind < 2 && kind_of(layout.dtype) == Kind::floating && random.one_in(40)) {
      const Real large = layout.dtype == DType::f8e4m3 ? 448 : INFINITY;
      value = random.pick<Real>({NAN, -NAN, large, -large, 0.0, -0.0});
    }
  }
  return values;
}

void expect_stable_order(const Memory& memory, Random& random, const Layout& layout, Order order, std::int64_t kind) {
  const Buffer x(memory, layout, values_with_ties(random, layout, kind));
  Shape shape = layout.shape;
  const std::int64_t length = shape[order.dim];
  const std::int64_t k = shape[order.dim] = order.k.value_or(length);
  const Buffer values(memory, random.layout(layout.dtype, shape)), indices(memory, random.layout(DType::i64, shape));
  const auto dim = static_cast<std::int64_t>(order.dim);
  const auto [first, second] =
      order.k ? topk(x.tensor(), k, dim, order.descending) : sort(x.tensor(), dim, order.descending);
  memory.context.assign({{values.tensor(), first}, {indices.tensor(), second}});

  const Values all = x.initial();
  const std::int64_t inner = dense(DType::u8, layout.shape).strides[order.dim];
  Values expected_values(values.layout().numel()), expected_indices(expected_values.size());
  for (std::int64_t row = 0; row < layout.numel() / length; ++row) {
    const auto at = [&](std::int64_t i) { return all[(row / inner * length + i) * inner + row % inner].real(); };
    const auto is_less = [&](std::int64_t i, std::int64_t j) {
      return at(i) < at(j) || (std::isnan(at(j)) && !std::isnan(at(i)));
    };
    Shape places = iota(length);
    std::ranges::stable_sort(
        places, [&](std::int64_t i, std::int64_t j) { return order.descending ? is_less(j, i) : is_less(i, j); });
    for (std::int64_t i = 0; i < k; ++i) {
      expected_values[(row / inner * k + i) * inner + row % inner] = at(places[i]);
      expected_indices[(row / inner * k + i) * inner + row % inner] = places[i];
    }
  }
  EXPECT_TRUE(indices.holds(expected_indices));
  EXPECT_TRUE(std::ranges::equal(values.read(), expected_values, identical));
  EXPECT_TRUE(x.unchanged());
}

class OrderOfDType : public ::testing::TestWithParam<DType> {};

TEST_P(OrderOfDType, IsThatOfAStableSort) {
  Random random(std::string("order of ") + std::string(name_of(GetParam())));
  for (int round = 0; round < (on_gpu() ? 4 : 1); ++round) {
    SCOPED_TRACE("round " + std::to_string(round) + " of " + seed_note());
    const Order order{1, random.one_in(2), random.one_in(2) ? std::optional(random.between(1, 90)) : std::nullopt};
    expect_stable_order(memory_for_round(round), random, dense(GetParam(), {4, 200}), order, round % 2);
  }
}

INSTANTIATE_TEST_SUITE_P(Every, OrderOfDType, ::testing::ValuesIn(all_dtypes.begin(), all_dtypes.end() - 2));

struct RowsToOrder {
  std::int64_t length;
  std::optional<std::int64_t> k = {};
};

class OrderOfRows : public ::testing::TestWithParam<RowsToOrder> {};

TEST_P(OrderOfRows, IsThatOfAStableSortWhateverTheTies) {
  const auto [length, k] = GetParam();
  if (length > 50'000 && !on_gpu()) GTEST_SKIP() << "takes too long on cpu";
  Random random("order of rows", static_cast<int>(length));
  const DType dtype = random.pick({DType::f32, DType::f32, DType::bf16, DType::f64});
  for (int kind = 0; kind < 3; ++kind) {
    SCOPED_TRACE("kind " + std::to_string(kind) + " of " + seed_note());
    Random same("outputs");
    expect_stable_order(memory_for_round(kind), same, dense(dtype, {on_gpu() && length < 50'000 ? 5 : 2, length}),
                        {1, true, k}, kind);
  }
}

INSTANTIATE_TEST_SUITE_P(Each, OrderOfRows,
                         ::testing::ValuesIn(std::vector<RowsToOrder>{{1},
                                                                      {9},
                                                                      {1024},
                                                                      {1025},
                                                                      {5000},
                                                                      {300'001},
                                                                      {256, 8},
                                                                      {1000, 1},
                                                                      {4097, 50},
                                                                      {9000, 1024},
                                                                      {3000, 1025},
                                                                      {24'000, 100},
                                                                      {151'936, 50},
                                                                      {151'936, 1024},
                                                                      {400'003, 600}}));

TEST(Sorting, TakesAnyLayoutAndDimension) {
  for (int round = 0; round < scaled(on_gpu() ? 24 : 4); ++round) {
    SCOPED_TRACE("round " + std::to_string(round) + " of " + seed_note());
    Random random("sorted layouts", round);
    Shape shape{random.between(1, 3), random.between(1, 4), random.between(1, 3)};
    Order order{static_cast<std::size_t>(random.between(0, 2)), random.one_in(2)};
    shape[order.dim] = random.pick({2, 33, 500, 1100});
    if (random.one_in(2)) order.k = random.between(1, shape[order.dim]);
    const DType dtype = random.pick({DType::f16, DType::f32, DType::i64});
    expect_stable_order(memory_for_round(round), random, random.layout(dtype, shape), order, round % 2);
  }
}

TEST(Sorting, FusesWithWhatItReadsAndFeedsOtherOps) {
  const Context ctx = context();
  const Tensor x = ctx.upload(std::vector{3, -7, 5, 1, 0, 9, -2, 4}, {2, 4});
  EXPECT_THAT(schedules_of([&](Context& dry) {
                const auto [values, indices] = topk(abs(x) + 1, 2);
                (void)dry.eval(std::vector{values, indices});
              }),
              SizeIs(1));
  const auto [values, indices] = topk(abs(x), 2);
  EXPECT_THAT(values_of<int>(ctx, gather(x, 1, indices) + values), ElementsAre(0, 10, 18, 8));
  EXPECT_THAT(values_of<int>(ctx, cat({indices, argsort(values)}, 1).reshape({8})),
              ElementsAre(1, 2, 1, 0, 1, 3, 1, 0));
  EXPECT_THAT(values_of<int>(ctx, sort(cumsum(x, 1), 0, true).first.select(0, 0)), ElementsAre(3, 9, 7, 11));
}

TEST(Sorting, MayWriteOverItsInput) {
  const Context ctx = context();
  const Tensor x = tensor_of(ctx, std::vector{3, 1, 2}), before = ctx.empty({3}, DType::i32);
  ctx.assign({{x, sort(x).first}, {before, x * 2}});
  EXPECT_THAT(ctx.download<int>(x), ElementsAre(1, 2, 3));
  EXPECT_THAT(ctx.download<int>(before), ElementsAre(6, 2, 4));
}

TEST(Sorting, TakesEmptyRowsAndNoRows) {
  const Context ctx = context();
  EXPECT_THAT(values_of<int>(ctx, argsort(ctx.empty({2, 0}, DType::f32))), IsEmpty());
  EXPECT_THAT(values_of<int>(ctx, argsort(ctx.empty({0, 2000}, DType::f32))), IsEmpty());
  EXPECT_THAT(values_of<int>(ctx, topk(tensor_of(ctx, std::vector{1, 2}), 0).first), IsEmpty());
}

TEST(Sorting, RefusesBadArguments) {
  const Tensor x = context().empty({2, 3}, DType::f32);
  EXPECT_THROW(topk(x, 4), ValueError);
  EXPECT_THROW(topk(x, -1), ValueError);
  EXPECT_THROW(sort(x, 2), ShapeError);
  EXPECT_THROW(argsort(cast(x, DType::c64)), TypeError);
}

}  // namespace
}  // namespace kiln::testing
