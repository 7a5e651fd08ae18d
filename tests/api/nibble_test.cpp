// The dtypes of four bits, and f8e8m0.

#include <gmock/gmock.h>

#include <cmath>
#include <limits>
#include <vector>

#include <kiln/kiln.h>

#include "tests/support/nibbles.h"

namespace kiln::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using Doubles = std::vector<double>;

constexpr double infinity = std::numeric_limits<double>::infinity(), nan = std::numeric_limits<double>::quiet_NaN();

class Nibbles : public ::testing::TestWithParam<DType> {
 protected:
  const DType dtype = GetParam();
  const Context ctx = context();
  Random random{"nibbles " + std::string(name_of(dtype))};
};

TEST_P(Nibbles, HaveTheEvenElementInTheLowHalf) {
  const Tensor all = tensor_of(ctx, Codes{0x10, 0x32, 0x54, 0x76, 0x98, 0xba, 0xdc, 0xfe}).view(dtype);
  ASSERT_EQ(all.size(0), 16);
  const Doubles downloaded = ctx.download<double>(all), converted = values_of<double>(ctx, cast(all, DType::f32));
  for (int code = 0; code < 16; ++code) {
    EXPECT_TRUE(identical(downloaded[code], nibble_value(dtype, code))) << code;
    EXPECT_TRUE(identical(converted[code], nibble_value(dtype, code))) << code;
  }
  EXPECT_EQ(ctx.download<std::uint8_t>(tensor_of(ctx, downloaded, dtype).view(DType::u8)),
            ctx.download<std::uint8_t>(all.view(DType::u8)));
  EXPECT_EQ(bits_of(dtype), 4);
}

TEST_P(Nibbles, AreRoundedFromEachSideOfEachEdge) {
  Doubles values{nan, -nan, infinity, -infinity, 1e30, -1e30, 1e-40, -1e-40, -0.0};
  for (int quarters = -70; quarters <= 70; ++quarters) {
    const float edge = static_cast<float>(quarters) / 4;
    values.insert(values.end(), {std::nextafter(edge, -99.F), edge, std::nextafter(edge, 99.F)});
  }
  for (const DType from : {DType::f32, DType::f64}) {
    if (from == DType::f64) values.insert(values.end(), {0.25 + 1e-12, 0.75 - 1e-12, 5 + 1e-12, 3 - 1e-12});
    const NibbleBuffer out(ctx, dense(dtype, {std::ssize(values)}), random);
    ctx.assign(out.tensor(), cast(tensor_of(ctx, values, from), dtype));
    EXPECT_TRUE(out.holds(values));
    EXPECT_EQ(ctx.download<double>(tensor_of(ctx, values, dtype)), ctx.download<double>(out.tensor()));
  }
}

TEST_P(Nibbles, AreReadInAnyLayoutAndWrittenInWholeBytes) {
  for (int round = 0; round < scaled(on_gpu() ? 40 : 4); ++round) {
    const Memory memory = memory_for_round(round, true);
    const Shape shape{random.between(1, 3), 2 * random.pick({1, 3, 16}), random.pick({2, 6, 64, 250})};
    const NibbleBuffer a(memory, random.broadcasting_layout(dtype, shape), random);
    const NibbleBuffer b(memory, dense(dtype, shape).shifted(random.between(0, 2)), random);
    const NibbleBuffer out(memory, whole_bytes(random, dtype, shape, random.between(1, 2)), random);
    SCOPED_TRACE("round " + std::to_string(round) + " of " + seed_note());
    memory.context.assign(out.tensor(), cast(cast(a.tensor(), DType::f32) * 0.75 + b.tensor(), dtype));
    Doubles expected = a.initial(shape);
    std::ranges::transform(expected, b.initial(), expected.begin(), [](double x, double y) { return x * 0.75 + y; });
    EXPECT_TRUE(out.holds(expected));
    EXPECT_EQ(memory.context.download<double>(a.tensor()), a.initial());
  }
}

TEST_P(Nibbles, AreGatheredAndLookedUp) {
  static const Kernel lookup =
      elementwise("lookup", "float table[skip], int id -> float y", "y = table(id, coord(1));");
  for (const Layout& layout : {dense(dtype, {5, 64}), dense(dtype, {5, 6}).padded(1).shifted(1)}) {
    const std::int64_t columns = layout.shape[1];
    const NibbleBuffer table(memory_for_round(1), layout, random);
    const Doubles all = table.initial();
    Doubles expected;
    for (const int id : {4, 0, 3}) expected.insert(expected.end(), &all[id * columns], &all[id * columns] + columns);
    const Tensor picked = ctx.eval(index_select(table.tensor(), 0, tensor_of<int>(ctx, {4, 0, 3})));
    EXPECT_EQ(picked.dtype(), dtype);
    EXPECT_EQ(ctx.download<double>(picked), expected);

    const Tensor y = ctx.empty({4, columns}, DType::f32);
    lookup(ctx, table.tensor(), tensor_of<int>(ctx, {4, 0, 3, 5}).unsqueeze(1), y);
    expected.resize(4 * columns);
    EXPECT_EQ(ctx.download<double>(y), expected);
  }
}

INSTANTIATE_TEST_SUITE_P(Each, Nibbles, ::testing::ValuesIn(nibble_dtypes));

TEST(Nibble, IntegersWrap) {
  const Context ctx = context();
  const Tensor whole = tensor_of<int>(ctx, {7, 8, -9, 17});
  EXPECT_THAT(values_of<int>(ctx, cast(whole, DType::i4)), ElementsAre(7, -8, 7, 1));
  EXPECT_THAT(values_of<int>(ctx, cast(whole, DType::u4)), ElementsAre(7, 8, 7, 1));
}

TEST(Nibble, ArithmeticIsThatOfAWiderDtype) {
  const Context ctx = context();
  const Tensor q = tensor_of<int>(ctx, {7, -8, 3}, DType::i4);
  EXPECT_EQ((q * q).dtype(), DType::i8);
  EXPECT_THAT(values_of<int>(ctx, q * q), ElementsAre(49, 64, 9));
  EXPECT_THAT(values_of<int>(ctx, sum(q)), ElementsAre(2));
  EXPECT_THAT(values_of<int>(ctx, cast(q, DType::u4) - 8), ElementsAre(-1, 0, -5));
  EXPECT_EQ((cast(q, DType::f4e2m1) * 2).dtype(), DType::bf16);
}

TEST(Nibble, OverlapIsSeenAcrossDtypes) {
  const Context ctx = context();
  Random random("overlap");
  const NibbleBuffer all(ctx, dense(DType::u4, {4096}), random);
  Doubles expected = all.initial();
  ctx.assign(all.tensor().slice(0, 2, 4096), all.tensor().slice(0, 1, 4095));
  std::shift_right(expected.begin() + 1, expected.end(), 1);
  EXPECT_TRUE(all.holds(expected));

  const Tensor bytes = all.tensor().view(DType::u8);
  ctx.assign(bytes, all.tensor().slice(0, 0, 2048));
  expected.resize(2048);
  EXPECT_EQ(ctx.download<double>(bytes), expected);
}

TEST(Nibble, WhatCannotBeDoneSaysWhatToDo) {
  const Context ctx = context();
  const Tensor q = ctx.empty({4, 6}, DType::i4), index = tensor_of<int>(ctx, {0});
  for (const Tensor& part : {q.slice(1, 1, 5), q.slice(1, 0, 3), q.select(1, 0), q.slice(1, 0, 6, 2)})
    EXPECT_THAT([&] { ctx.assign(part, 1); }, ThrowsMessage<ValueError>(HasSubstr("whole bytes")));
  EXPECT_THAT([&] { (void)ctx.eval(cast(index, DType::u4)); }, ThrowsMessage<ValueError>(HasSubstr("whole bytes")));
  EXPECT_THAT([&] { (void)q.slice(1, 1, 5).view(DType::u8); }, ThrowsMessage<ValueError>(HasSubstr("inside a byte")));
  EXPECT_THAT([&] { index_fill_(ctx, q, 0, index, 1); }, ThrowsMessage<TypeError>(HasSubstr("view(DType::u8)")));
  EXPECT_THAT([&] { elementwise("put", "int i -> int t[]", "t(i, i) = 1;")(ctx, index, q); },
              ThrowsMessage<TypeError>(HasSubstr("plain output")));
  EXPECT_THAT([&] { elementwise("get", "i4 x -> int y", "y = x;")(ctx, index, index); },
              ThrowsMessage<CompileError>(HasSubstr("int x")));
  EXPECT_THAT([] { size_of(DType::i4); }, ThrowsMessage<TypeError>(HasSubstr("bits_of")));
}

TEST(Nibble, LeavesABodyItsOwnNames) {
  const Context ctx = context();
  const Tensor y = tensor_of<int>(ctx, {1, 2}, DType::i4);
  elementwise("names", "int i4 -> inout int y", "const int u4 = 2; y = f8e8m0(y) * u4 + i4;",
              {.preamble = "int f8e8m0(int v) { return v + 1; }"})(ctx, 1, y);
  EXPECT_THAT(ctx.download<int>(y), ElementsAre(5, 7));
}

TEST(E8m0, IsAPowerOfTwoAndRoundsUp) {
  const Context ctx = context();
  const Tensor codes = tensor_of(ctx, iota(256), DType::u8).view(DType::f8e8m0);
  const std::vector<float> powers = values_of<float>(ctx, cast(codes, DType::f32));
  EXPECT_TRUE(std::isnan(powers[255]));
  std::vector<float> values{0, 1e-45F, -3, static_cast<float>(infinity), static_cast<float>(nan)};
  Codes expected{0, 0, 129, 254, 255};
  for (int code = 0; code < 255; ++code) {
    EXPECT_EQ(powers[code], std::ldexp(1.F, code - 127));
    values.insert(values.end(), {std::nextafter(powers[code], 0.F), powers[code], std::nextafter(powers[code], 3e38F)});
    for (const int rounded : {code, code, std::min(code + 1, 254)}) expected.push_back(rounded);
  }
  EXPECT_EQ(ctx.download<std::uint8_t>(ctx.eval(cast(tensor_of(ctx, values), DType::f8e8m0)).view(DType::u8)),
            expected);
  EXPECT_EQ(ctx.download<std::uint8_t>(tensor_of(ctx, values, DType::f8e8m0).view(DType::u8)), expected);
}

}  // namespace
}  // namespace kiln::testing
