// Random numbers: Philox's known answers, the same bits in every layout, and the ops that are built on them.

#include <gmock/gmock.h>

#include <array>
#include <cmath>
#include <numeric>
#include <vector>

#include <kiln/kiln.h>

#include "tests/support/buffer.h"
#include "tests/support/device.h"
#include "tests/support/random.h"

namespace kiln::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::ElementsAreArray;
using Words = std::array<std::uint32_t, 4>;

Words naive_philox(Words counter, std::array<std::uint32_t, 2> key) {
  for (int round = 0; round < 10; ++round) {
    const std::uint64_t first = std::uint64_t{0xd2511f53} * counter[0], second = std::uint64_t{0xcd9e8d57} * counter[2];
    const auto high = [](std::uint64_t product) { return static_cast<std::uint32_t>(product >> 32); };
    counter = {high(second) ^ counter[1] ^ key[0], static_cast<std::uint32_t>(second),
               high(first) ^ counter[3] ^ key[1], static_cast<std::uint32_t>(first)};
    key = {key[0] + 0x9e3779b9, key[1] + 0xbb67ae85};
  }
  return counter;
}

std::uint32_t naive_bits(std::uint64_t seed, std::uint64_t offset, std::uint64_t place) {
  const auto half = [](std::uint64_t value, int which) { return static_cast<std::uint32_t>(value >> 32 * which); };
  return naive_philox({half(place / 4, 0), half(place / 4, 1), half(offset, 0), half(offset, 1)},
                      {half(seed, 0), half(seed, 1)})[place % 4];
}

Values naive_uniform(std::uint64_t seed, std::uint64_t offset, std::int64_t count) {
  Values values;
  for (std::int64_t place = 0; place < count; ++place)
    values.emplace_back((naive_bits(seed, offset, place) >> 8) * 0x1p-24L);
  return values;
}

// The known answers that Random123 publishes for Philox4x32-10. A place has room for only 62 bits of a counter.
TEST(Philox, GivesItsKnownAnswers) {
  constexpr std::uint32_t ones = 0xffffffff;
  EXPECT_THAT(naive_philox({ones, ones, ones, ones}, {ones, ones}),
              ElementsAre(0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd));
  EXPECT_THAT(naive_philox({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, {0xa4093822, 0x299f31d0}),
              ElementsAre(0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1));
  const Context ctx = context();
  const Tensor out = ctx.empty({4}, DType::u32);
  elementwise("bits", "int seed -> uint32_t y", "y = random_bits(seed, 0);")(ctx, 0, out);
  EXPECT_THAT(ctx.download<std::uint32_t>(out), ElementsAre(0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8));
}

TEST(Philox, TakesEveryBitOfItsSeedOffsetAndPlace) {
  const Context ctx = context();
  constexpr std::uint64_t seed = 0xa4093822299f31d0, offset = 0xf3198a2e03707344;
  const Tensor out = ctx.empty({16}, DType::u32);
  const Kernel from = elementwise("from", "uint64_t seed, uint64_t offset, uint64_t first -> uint32_t y",
                                  "y = random_bits(seed, offset, first + coord(0));");
  for (const std::uint64_t first : {0x85a308d3243f6a89UL, ~0UL - 6}) {
    from(ctx, seed, offset, first, out);
    std::vector<std::uint32_t> expected;
    for (std::uint64_t place = 0; place < 16; ++place) expected.push_back(naive_bits(seed, offset, first + place));
    EXPECT_THAT(ctx.download<std::uint32_t>(out), ElementsAreArray(expected));
  }
  const Buffer drawn(ctx, dense(DType::f32, {16}));
  ctx.assign(drawn.tensor(), rand({16}, seed, offset));
  EXPECT_TRUE(drawn.holds(naive_uniform(seed, offset, 16)));
}

TEST(Rand, IsTheSameInEveryLayout) {
  const Kernel in_map = elementwise("drawn", "int64_t seed -> float y", "y = uniform(seed, 5);");
  const Kernel in_rows = rowwise("drawn", "int64_t seed -> float y", "y = uniform(seed, 5) + 0 * sum(seed);");
  for (int round = 0; round < scaled(on_gpu() ? 30 : 4); ++round) {
    Random random("rand layouts", round);
    const Shape shape{random.between(1, 5), random.pick({3, 8, 40}), random.pick({1, 7, 16, 132})};
    const Memory memory = memory_for_round(round);
    const Layout layout = round == 0 ? dense(DType::f32, shape) : random.layout(DType::f32, shape);
    SCOPED_TRACE("round " + std::to_string(round) + " of " + seed_note());
    const Buffer op(memory, layout), map(memory, layout), rows(memory, layout);
    memory.context.assign(op.tensor(), rand(shape, -9, 5));
    in_map(memory.context, -9, map.tensor());
    in_rows(memory.context, -9, rows.tensor());
    for (const Buffer* out : {&op, &map, &rows}) EXPECT_TRUE(out->holds(naive_uniform(-9, 5, layout.numel())));
  }
}

TEST(Rand, KeepsItsPlacesUnderViewsAndReductions) {
  const Context ctx = context();
  const Values all = naive_uniform(3, 0, 24);
  const Expr drawn = rand({4, 6}, tensor_of(ctx, std::vector{3}).reshape({}));
  EXPECT_THAT(values_of<double>(ctx, drawn.transpose(0, 1).select(0, 5).flip(0) * 2),
              ElementsAre(2 * all[23].real(), 2 * all[17].real(), 2 * all[11].real(), 2 * all[5].real()));
  const auto is_less = [](Value a, Value b) { return a.real() < b.real(); };
  EXPECT_THAT(values_of<double>(ctx, amax(drawn)), ElementsAre(std::ranges::max(all, is_less).real()));
}

TEST(Rand, GivesEachRowItsOwnSeed) {
  const Context ctx = context();
  const std::vector<double> drawn =
      values_of<double>(ctx, rand({2, 4}, tensor_of(ctx, std::vector{7, 8}).unsqueeze(1)));
  EXPECT_EQ(drawn[1], naive_uniform(7, 0, 8)[1].real());
  EXPECT_EQ(drawn[6], naive_uniform(8, 0, 8)[6].real());
}

TEST(Randn, IsStandardNormalAndItsNeighboursAreUnrelated) {
  constexpr int count = 1 << 16, bins = 32;
  const std::vector<double> drawn = values_of<double>(context(), randn({count}, 11));
  std::vector<double> seen(bins);
  std::array<double, 4> products{};
  for (int i = 0; i < count; ++i) {
    ASSERT_TRUE(std::isfinite(drawn[i]));
    ++seen.at(static_cast<int>(bins * std::erfc(-drawn[i] / std::sqrt(2.0)) / 2));
    for (int apart = 0; apart < 4; ++apart) products[apart] += drawn[i] * drawn[(i + apart) % count] / count;
  }
  double chi_squared = 0;
  for (const double found : seen) chi_squared += std::pow(found - 1.0 * count / bins, 2) * bins / count;
  EXPECT_LT(chi_squared, 70);  // One in 10,000 for 31 degrees of freedom.
  EXPECT_THAT(products, ::testing::Pointwise(::testing::DoubleNear(0.02), {1.0, 0.0, 0.0, 0.0}));
}

TEST(Draws, FollowTheirFormulasOutToTheTails) {
  constexpr int count = 1 << 16;
  const Context ctx = context();
  const Tensor noise = ctx.empty({count}, DType::f32), bell = ctx.empty({count}, DType::f32);
  elementwise("both", "int seed -> float g, float n", "g = gumbel(seed, 2), n = normal(seed, 2);")(ctx, 9, noise, bell);
  const std::vector<double> gumbels = ctx.download<double>(noise), normals = ctx.download<double>(bell);
  const auto share = [](int place) { return (naive_bits(9, 2, place) + 0.5) * 0x1p-32; };
  for (int i = 0; i < count; ++i) {
    // The least are never drawn, and have only a float's bits of 1 - u.
    ASSERT_NEAR(gumbels[i], -std::log(-std::log1p(-share(i))), share(i) < 0.99 ? 5e-5 : 1e-2) << i;
    const double angle = 2 * M_PI * share(i | 1), radius = std::sqrt(-2 * std::log(share(i & ~1)));
    ASSERT_NEAR(normals[i], radius * (i % 2 == 0 ? std::cos(angle) : std::sin(angle)), 1e-4) << i;
  }
}

TEST(Dropout, KeepsAnElementWhereItsNumberReachesP) {
  const Context ctx = context();
  Random random("dropout");
  const Layout layout = dense(DType::bf16, {6, 40}).transposed();
  const Buffer x(ctx, layout, random.modest_values(layout));
  Values expected = x.initial();
  const Values drawn = naive_uniform(1, 2, layout.numel());
  for (std::size_t i = 0; i < expected.size(); ++i) expected[i] = drawn[i].real() >= 0.75 ? expected[i] * 4.0L : 0;
  ctx.assign(x.tensor(), dropout(x.tensor(), 0.75, 1, 2));
  EXPECT_TRUE(x.holds(expected));
}

TEST(Dropout, TakesAnyPOnTheDevice) {
  const Context ctx = context();
  const Tensor p = tensor_of(ctx, std::vector<float>{0, -3, 1, 2, NAN});
  EXPECT_THAT(values_of<float>(ctx, dropout(tensor_of(ctx, std::vector<float>(5, 3)), p, 1)),
              ElementsAre(3, 3, 0, 0, 0));
}

TEST(Draws, RefuseBadArguments) {
  const Tensor x = context().empty({3}, DType::f32);
  for (const double p : {-0.1, 1.1, double{NAN}}) EXPECT_THROW(dropout(x, p, 1), ValueError);
  EXPECT_THROW(dropout(cast(x, DType::i32), 0.5, 1), TypeError);
  EXPECT_THROW(rand({3}, 0.5), TypeError);
  EXPECT_THROW(rand({3}, 1, x), TypeError);
  EXPECT_THROW(rand({-1}, 1), ShapeError);
  EXPECT_THROW(randn({2}, cast(x, DType::i32)), ShapeError);
}

TEST(Draws, LeaveABodyItsOwnNames) {
  const Context ctx = context();
  const Tensor out = ctx.empty({2}, DType::f32);
  elementwise(
      "own", "float normal -> float y",
      "const auto random_bits = [](int a, int b) { return a + b; }; y = uniform(1, 2) + random_bits(3, 4) + normal;",
      {.preamble = "float uniform(int a, int b) { return a * b; }"})(ctx, 100, out);
  EXPECT_THAT(ctx.download<float>(out), Each(109));
  elementwise("both", "float uniform -> float y", "y = uniform * kiln::uniform(1, 2) - next(flat_index());",
              {.preamble = "float next(int64_t at) { return uniform(1, 2, at); }"})(ctx, 1, out);
  EXPECT_THAT(ctx.download<float>(out), Each(0));
}

}  // namespace
}  // namespace kiln::testing
