// Calls that fill a GPU, whose schedules depend on how many rows they have. A host loop would take too long over them,
// so the naive loop is an elementwise kernel, with a thread for each row.

#include <gmock/gmock.h>

#include <cstdint>
#include <string>
#include <vector>

#include <kiln/kiln.h>

#include "tests/support/buffer.h"
#include "tests/support/random.h"

namespace kiln::testing {
namespace {

// Rows run along the middle dimension. Few values are 0, and a row's largest is often at one of its ends.
const Kernel fill = elementwise("fill", "uint32_t seed -> T x", R"(
  const auto mix = [&](uint32_t n) { n = (n ^ n >> 15 ^ seed) * 0x2c1b3c6d; return (n ^ n >> 13) * 0x297a2d39 >> 8; };
  const uint32_t row = mix(coord(0) * size(2) + coord(2));
  const int64_t peak = row % 3 == 0 ? row / 3 % 8 : row % 3 == 1 ? size(1) - 1 - row / 3 % 8 : row % size(1);
  x = coord(1) == peak ? 5 : 1 + mix(row + coord(1)) % 3;)");

const Kernel count_wrong_rows =
    elementwise("count_wrong_rows",
                "float x[], float sums[], float gaps[], float total, int64_t first, float spread -> inout int wrong[]",
                R"(
  const auto at = [&](int64_t i) { return x(coord(0), i, coord(1)); };
  float sum = 0, largest = 0;
  int64_t place = 0;
  bool scan_is_right = true, gaps_are_right = true;
  for (int64_t i = 0; i < x.size(1); ++i) {
    sum += at(i);
    scan_is_right &= sums(coord(0), i, coord(1)) == sum;
    if (at(i) > largest) largest = at(i), place = i;
  }
  const float all_gaps = largest * x.size(1) - sum;
  for (int64_t i = 0; i < x.size(1); ++i)
    gaps_are_right &= gaps(coord(0), i, coord(1)) == largest - at(i) + int(all_gaps) % 8;
  const bool right[] = {total == sum, first == place, spread == all_gaps, scan_is_right, gaps_are_right};
  for (int k = 0; k < 5; ++k) {
    if (!right[k]) atomic_add(wrong(k), 1);
  })");

const Kernel spread_of = rowwise("spread_of", "float x -> row float y", "y = sum(amax(x) - x);");
const Kernel gaps_of =
    rowwise("gaps_of", "float x -> float y", "float gap = amax(x) - x; y = gap + int(sum(gap)) % 8;");

Shape draw_shape(Random& random, int bits) {
  const auto near = [&](std::int64_t power) {
    const std::int64_t size = random.between(std::int64_t{1} << power, (std::int64_t{3} << power) / 2);
    return size > 16 && random.one_in(3) ? size / 16 * 16 : size;
  };
  const std::int64_t length_bits = random.between(1, bits - 8);
  const std::int64_t inner_bits = random.one_in(2) ? 0 : random.between(1, bits - length_bits);
  return {near(bits - length_bits - inner_bits), near(length_bits), near(inner_bits)};
}

void check(const Shape& shape, DType dtype, int seed, bool in_place) {
  const Context ctx = context();
  const auto per_row = [&](DType type) { return ctx.empty({shape[0], shape[2]}, type); };
  const Tensor x = ctx.empty(shape, dtype), gaps = ctx.empty(shape, dtype), sums = ctx.empty(shape, DType::f32);
  const Tensor totals = per_row(DType::f32), firsts = per_row(DType::i64), spreads = per_row(DType::f32);
  fill(ctx, seed, x);
  ctx.assign(totals, sum(x, {1}));
  ctx.assign(firsts, argmax(x, {1}));
  spread_of.along({1})(ctx, x, spreads);
  if (in_place) {
    ctx.assign(sums, x);
    ctx.assign(gaps, x);
  }
  ctx.assign(sums, cumsum(in_place ? sums : x, 1));
  gaps_of.along({1})(ctx, in_place ? gaps : x, gaps);
  const Tensor wrong = tensor_of<int>(ctx, {0, 0, 0, 0, 0});
  count_wrong_rows(ctx, x, sums, gaps, totals, firsts, spreads, wrong);
  EXPECT_THAT(ctx.download<int>(wrong), ::testing::Each(0))
      << seed_note() << ": sum, argmax, spread, cumsum and gaps of " << dense(dtype, shape)
      << (in_place ? ", in place" : "");
}

class LargeRows : public ::testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(Part, LargeRows, ::testing::Range(0, 4));

TEST_P(LargeRows, AgreeWithANaiveLoop) {
  for (int round = 0; round < scaled(on_gpu() ? 20 : 1); ++round) {
    Random random("large rows " + std::to_string(GetParam()), round);
    const Shape shape = draw_shape(random, on_gpu() ? 25 : 20);
    check(shape, random.pick({DType::f32, DType::f16, DType::bf16, DType::u8}), round, round % 3 == 2);
  }
}

TEST(ManyShortRows, AgreeWithANaiveLoop) {
  check({120001, 9, 1}, DType::f16, 0, true);
  if (!on_gpu()) return;
  for (const DType dtype : {DType::f32, DType::bf16, DType::u8}) {
    for (const std::int64_t length : {3, 4, 22, 137}) {
      // From 2^20 elements on, a thread takes more rows.
      for (const std::int64_t rows : {(1 << 20) / length - 1, (1 << 20) / length})
        check({rows, length, 1}, dtype, 1, length % 2 == 0);
    }
  }
}

// A call whose input is just too large for L2, and the schedules of its gaps and its running sums.
struct PastTheCache {
  std::string name;
  Shape shape;
  DType dtype;
  std::vector<std::string> schedules;
};

void PrintTo(const PastTheCache& call, std::ostream* out) { *out << call.name; }

class RowsPastTheCache : public ::testing::TestWithParam<PastTheCache> {};
INSTANTIATE_TEST_SUITE_P(Every, RowsPastTheCache,
                         ::testing::Values(PastTheCache{"FewLong", {3, 2100000, 1}, DType::f32, {"relay", "relay"}},
                                           PastTheCache{"ManyOdd", {37, 170501, 1}, DType::f32, {"relay", "relay"}},
                                           PastTheCache{"Halves", {257, 49160, 1}, DType::bf16, {"cluster", "scan"}},
                                           PastTheCache{"Columns", {1, 16001, 400}, DType::f32, {"across", "relay"}},
                                           PastTheCache{"ShortLines", {3, 235001, 9}, DType::f32, {"across", "relay"}},
                                           PastTheCache{
                                               "LinesOfPairs", {2, 226003, 14}, DType::f32, {"across", "relay"}}),
                         ::testing::PrintToStringParamName());

TEST_P(RowsPastTheCache, AgreeWithANaiveLoop) {
  if (on_gpu()) check(GetParam().shape, GetParam().dtype, 0, false);
  check(GetParam().shape, GetParam().dtype, 1, true);
}

TEST_P(RowsPastTheCache, ReachTheirSchedules) {
  const Layout layout = dense(GetParam().dtype, GetParam().shape);
  std::vector<std::string> schedules = schedules_of([&](Context& dry) {
    gaps_of.along({1})(dry, layout.imagined(0), layout.imagined(1));
    dry.assign(layout.imagined(1), cumsum(layout.imagined(0), 1));
  });
  std::erase(schedules, "vector");
  schedules.erase(schedules.begin() + 1, schedules.end() - 1);
  EXPECT_EQ(schedules, GetParam().schedules);
}

TEST(RowsWithWeightsPastTheCache, AgreeWithAMap) {
  const Kernel weigh = rowwise("weigh", "float x, float weight -> float y", "y = (amax(x) - x) * weight;");
  const Layout rows = dense(DType::f32, {2, 3200001}), weights = dense(DType::f32, {3200001});
  EXPECT_THAT(schedules_of([&](Context& dry) { weigh(dry, rows.imagined(0), weights.imagined(1), rows.imagined(2)); }),
              ::testing::Each("split"));
  const Context ctx = context();
  const Tensor all_rows = ctx.empty({3, 3200001, 1}, DType::f32), y = ctx.empty(rows.shape, DType::f32);
  fill(ctx, 0, all_rows);
  const Tensor weight = all_rows.as_strided(weights.shape, weights.strides, 0);
  const Tensor x = all_rows.as_strided(rows.shape, rows.strides, 3200001);
  weigh(ctx, x, weight, y);
  EXPECT_THAT(values_of<bool>(ctx, all(eq(y, (5 - x) * weight))), ::testing::ElementsAre(true));
}

// Which block takes which piece differs from run to run.
TEST(Relay, RepeatsBitForBit) {
  const Context ctx = context();
  const Tensor x = ctx.empty({2, 3200001, 1}, DType::f32);
  fill(ctx, 0, x);
  for (const Expr& call : {softmax(x / 3, 1), cumsum(x / 3, 1)}) {
    const Tensor first = ctx.eval(call);
    for (int round = 0; round < (on_gpu() ? 20 : 1); ++round)
      EXPECT_THAT(values_of<bool>(ctx, all(eq(first, ctx.eval(call)))), ::testing::ElementsAre(true));
  }
}

// The steps between small whole numbers add up to those numbers, which halves hold exactly.
TEST(Relay, ScansHalvesAcrossOddLines) {
  const Context ctx = context();
  const Kernel wander = elementwise("wander", "-> T step, T level", R"(
    const auto at = [&](int64_t i) { return i < 0 ? 0 : int(uint32_t(i * 977 + coord(2) + coord(0)) * 0x9e3779b1 >> 26); };
    level = at(coord(1));
    step = at(coord(1)) - at(coord(1) - 1);)");
  std::vector<Layout> layouts{dense(DType::f16, {1, 66001, 193}), dense(DType::bf16, {3, 330001, 13})};
  if (on_gpu()) layouts.insert(layouts.end(), {dense(DType::f16, {1, 6301, 2001}), dense(DType::f16, {2, 9001, 1402})});
  for (const Layout& layout : layouts) {
    EXPECT_THAT(schedules_of([&](Context& dry) { dry.assign(layout.imagined(1), cumsum(layout.imagined(0), 1)); }),
                ::testing::ElementsAre("vector", "relay"));
    const Tensor steps = ctx.empty(layout.shape, layout.dtype), levels = ctx.empty(layout.shape, layout.dtype);
    wander(ctx, steps, levels);
    ctx.assign(steps, cumsum(steps, 1));
    EXPECT_THAT(values_of<bool>(ctx, all(eq(steps, levels))), ::testing::ElementsAre(true)) << layout;
  }
}

TEST(Relay, RunningProductDoesNotOverflowWhereTheTotalsOfItsPiecesCancel) {
  const Context ctx = context();
  const Kernel swing = elementwise("swing", "-> float factor, float product", R"(
    const bool is_high = coord(0) / 8192 % 2 == 0;
    product = is_high ? 0x1p100f : 1;
    factor = coord(0) % 8192 != 0 ? 1 : is_high ? 0x1p100f : 0x1p-100f;)");
  const Tensor factors = ctx.empty({6400000}, DType::f32), products = ctx.empty({6400000}, DType::f32);
  swing(ctx, factors, products);
  EXPECT_THAT(values_of<bool>(ctx, all(eq(ctx.eval(cumprod(factors, 0)), products))), ::testing::ElementsAre(true));
}

}  // namespace
}  // namespace kiln::testing
