// Operands that share memory: the result is that of reading every input first, with no needless copy.

#include <gmock/gmock.h>

#include <cstdint>
#include <string>
#include <vector>

#include <kiln/kiln.h>

#include "tests/support/buffer.h"
#include "tests/support/random.h"

namespace kiln::testing {
namespace {

using ::testing::ElementsAre;

const Kernel split = elementwise("split", "T x -> T low, T high", "low = x - 1; high = x + 1;");

class Overlap : public ::testing::Test {
 protected:
  Tensor counting(const Shape& shape, DType dtype = DType::i64) const {
    return ctx.upload(iota(dense(dtype, shape).numel()), shape, dtype);
  }
  Shape read(const Tensor& tensor) const { return ctx.download<std::int64_t>(tensor); }
  static std::size_t launches(const Tensor& out, const Expr& value) {
    return schedules_of([&](Context& dry) { dry.assign(out, value); }).size();
  }

  const Context ctx = context();
};

TEST_F(Overlap, AddingTheTransposeInPlaceGivesASymmetricMatrix) {
  for (const std::int64_t n : {3, 64, 257}) {
    const Tensor x = counting({n, n});
    ctx.assign(x, x + x.transpose(0, 1));
    Shape expected = iota(n * n);
    for (std::int64_t& value : expected) value += value % n * n + value / n;
    EXPECT_EQ(read(x), expected);
  }
}

TEST_F(Overlap, RowsShiftInPlaceInBothDirections) {
  constexpr std::int64_t rows = 1024;
  constexpr std::int64_t columns = 2048;
  for (const std::int64_t down : {0, 1}) {
    const Tensor x = counting({rows, columns}, DType::i32);
    ctx.assign(x.slice(0, down, rows - 1 + down), x.slice(0, 1 - down, rows - down));
    Shape expected = iota(rows * columns);
    for (std::int64_t i = 0; i < (rows - 1) * columns; ++i) expected[i + down * columns] = i + (1 - down) * columns;
    EXPECT_EQ(read(x), expected);
  }
}

TEST_F(Overlap, ABroadcastPartOfTheOutputIsReadFirst) {
  const Tensor x = counting({300, 64});
  ctx.assign(x, x - x.select(0, 1));
  Shape expected = iota(x.numel());
  for (std::int64_t& value : expected) value -= 64 + value % 64;
  EXPECT_EQ(read(x), expected);
}

TEST_F(Overlap, TheSamePointerAndStridesWithAWiderDtypeIsNotTheSameView) {
  const Tensor narrow = counting({20000}, DType::i16);
  const Tensor wide = narrow.view(DType::i32);
  ctx.assign(wide, narrow.slice(0, 0, 10000));
  EXPECT_EQ(read(wide), iota(10000));
}

TEST_F(Overlap, ViewsThatAreTheSameOrShareNoByteAreNotCopied) {
  const Tensor x = counting({64, 12});
  EXPECT_EQ(launches(x, x * x), 1U);
  EXPECT_EQ(launches(x.transpose(0, 1), x.transpose(0, 1) + 1), 1U);
  EXPECT_EQ(launches(x.slice(0, 0, 32), x.slice(0, 32, 64)), 1U);
  EXPECT_EQ(launches(x.slice(1, 0, 6), x.slice(1, 6, 12)), 1U);
  EXPECT_EQ(launches(x.slice(1, 0, 12, 2), x.slice(1, 1, 12, 2)), 1U);
  EXPECT_EQ(launches(x.select(1, 0), x.select(1, 1) + x.view(DType::u8).select(1, 16)), 1U);
}

TEST_F(Overlap, InterleavedOutputsAreAllowed) {
  const Tensor pairs = counting({3, 2});
  split(ctx, pairs.select(1, 0), pairs.select(1, 0), pairs.select(1, 1));
  EXPECT_THAT(read(pairs), ElementsAre(-1, 1, 1, 3, 3, 5));
}

TEST_F(Overlap, AnOutputThatOverlapsItselfOrAnotherIsRefused) {
  const Tensor x = counting({12});
  EXPECT_THROW(ctx.assign(x.slice(0, 0, 1).expand({5}), 1), ValueError);
  EXPECT_THROW(ctx.assign(x.as_strided({3, 3}, {2, 1}), 1), ValueError);
  EXPECT_THROW(index_fill_(ctx, x.expand({2, 12}), 0, counting({1}), 1), ValueError);
  EXPECT_THROW(split(ctx, 1, x, x), ValueError);
  EXPECT_THROW(split(ctx, 1, x.slice(0, 0, 6), x.slice(0, 5, 11)), ValueError);
  EXPECT_EQ(read(x), iota(12));
}

TEST_F(Overlap, AStrideOfZeroOverOneElementIsNoOverlap) {
  const Tensor x = counting({3});
  ctx.assign(x.as_strided({1, 3}, {0, 1}), 7);
  EXPECT_THAT(read(x), ElementsAre(7, 7, 7));
}

TEST_F(Overlap, ATableIsReadFirstEvenIfItIsTheSameViewAsTheOutput) {
  const Tensor x = counting({10000});
  elementwise("reverse", "T table[] -> T y", "y = table(size(0) - 1 - coord(0));")(ctx, x, x);
  const Shape forward = iota(10000);
  EXPECT_EQ(read(x), Shape(forward.rbegin(), forward.rend()));
}

TEST_F(Overlap, AGatherMayOverwriteItsInputOrItsIndex) {
  const Shape forward = iota(5000);
  const Shape backward(forward.rbegin(), forward.rend());
  const Tensor x = counting({5000});
  ctx.assign(x, index_select(x, 0, tensor_of(ctx, backward)));
  EXPECT_EQ(read(x), backward);
  ctx.assign(x, gather(x, 0, x));
  EXPECT_EQ(read(x), forward);
}

TEST_F(Overlap, AnIndexOrSourceMayBeTheTensorThatIsWritten) {
  const Shape forward = iota(5000);
  const Shape backward(forward.rbegin(), forward.rend());
  const Tensor x = tensor_of(ctx, backward);
  index_copy_(ctx, x, 0, x, x);
  EXPECT_EQ(read(x), forward);
  scatter_add_(ctx, x, 0, x.flip(0), x);
  EXPECT_EQ(read(x), Shape(5000, 4999));

  // An index that was read after being filled would be out of range.
  const Tensor y = tensor_of(ctx, backward);
  index_fill_(ctx, y, 0, y, 1 << 30);
  EXPECT_EQ(read(y), Shape(5000, 1 << 30));
}

class AnyOverlap : public ::testing::TestWithParam<DType> {};
INSTANTIATE_TEST_SUITE_P(Of, AnyOverlap, ::testing::Values(DType::u8, DType::f32, DType::c128),
                         ::testing::PrintToStringParamName());

TEST_P(AnyOverlap, GivesTheResultOfReadingFirst) {
  for (int round = 0; round < scaled(8) && !HasFailure(); ++round) {
    Random random("overlap of " + std::string(name_of(GetParam())), round);
    Shape shape(random.between(1, 3));
    for (std::int64_t& size : shape) size = random.between(2, shape.size() == 1 ? 5000 : 40);
    const Layout out = random.layout(GetParam(), shape);
    const Layout in =
        random.one_in(3) ? out.shifted(random.between(1, 20)) : random.broadcasting_layout(GetParam(), shape);
    SCOPED_TRACE(::testing::Message() << seed_note() << ", " << out << " += " << in);

    const Layout whole = dense(GetParam(), {std::max(out.span(), in.span())});
    const Memory memory = memory_for_round(round);
    const Buffer buffer(memory, whole, random.modest_values(whole));
    const auto view = [&](const Layout& l) { return buffer.tensor().as_strided(l.shape, l.strides, l.offset); };
    memory.context.assign(view(out), view(out) + view(in));

    const Values before = buffer.initial();
    const Shape to = out.places();
    const Shape from = in.places(shape);
    Values expected = before;
    for (std::size_t i = 0; i < to.size(); ++i) expected[to[i]] += before[from[i]];
    EXPECT_TRUE(buffer.holds(expected));
  }
}

}  // namespace
}  // namespace kiln::testing
