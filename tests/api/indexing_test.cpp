// Index ops by example: how faults are reported, edge shapes, atomics, and refused calls.

#include <gmock/gmock.h>

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include <kiln/kiln.h>

#include "tests/support/buffer.h"

namespace kiln::testing {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::SizeIs;
using ::testing::ThrowsMessage;

class Indexing : public ::testing::Test {
 protected:
  Tensor longs(const Shape& values) const { return tensor_of(ctx, values); }
  Shape read(const Expr& expr) const { return values_of<std::int64_t>(ctx, expr); }
  std::optional<std::int64_t> bad_index() const {
    const std::optional<IndexError> fault = fault_of(ctx);
    return fault ? std::optional(fault->index()) : std::nullopt;
  }

  const Context ctx = context();
};

class IndexCount : public Indexing, public ::testing::WithParamInterface<int> {};
INSTANTIATE_TEST_SUITE_P(Of, IndexCount, ::testing::Values(1, 4, 16, 17, 1000000), ::testing::PrintToStringParamName());

TEST_P(IndexCount, IndexFillReportsABadIndexWritesNothingAndCarriesOn) {
  const Buffer self(ctx, dense(DType::f32, {3}), {1, 1, 1});
  Shape index = iota(GetParam());
  for (std::int64_t& item : index) item %= 3;
  for (const std::int64_t bad : {100, 3}) {
    Shape planted = index;
    planted.back() = bad;
    index_fill_(ctx, self.tensor(), 0, longs(planted), -1);
    const std::optional<IndexError> fault = fault_of(ctx);
    ASSERT_TRUE(fault);
    EXPECT_EQ(fault->op(), "index_fill_");
    EXPECT_EQ(fault->argument(), "index");
    EXPECT_EQ(fault->index(), bad);
    EXPECT_EQ(fault->dim(), 0);
    EXPECT_EQ(fault->size(), 3);
    EXPECT_EQ(fault->position(), GetParam() - 1);
    EXPECT_THAT(fault->what(),
                AllOf(HasSubstr("index_fill_"), HasSubstr(std::to_string(bad)), HasSubstr("dim"), HasSubstr("size 3")));
    EXPECT_TRUE(self.unchanged());
  }
  index_fill_(ctx, self.tensor(), 0, longs(index), -1);
  EXPECT_TRUE(self.holds(GetParam() == 1 ? Values{-1, 1, 1} : Values(3, -1)));
}

using Faults = Indexing;

TEST_F(Faults, AreThrownOnce) {
  const Tensor x = longs({1, 2, 3});
  (void)ctx.eval(take(x, longs({50})));
  EXPECT_THAT([&] { (void)ctx.download<int>(x); },
              ThrowsMessage<IndexError>(AllOf(HasSubstr("take"), HasSubstr("50"))));
  EXPECT_NO_THROW(ctx.check());
  EXPECT_EQ(bad_index(), std::nullopt);
}

TEST_F(Faults, AreThrownByCheckAfterTheCallerHasWaited) {
  index_fill_(ctx, longs({1}), 0, longs({5}), 0);
  context().synchronize();  // Another context on the same stream.
  EXPECT_THROW(ctx.check(), IndexError);
  EXPECT_NO_THROW(ctx.check());
}

TEST_F(Faults, ReachCopiesOfTheirContextAndNoOther) {
  const Context other = context();
  const Tensor x = longs({1, 2, 3}), good = longs({0});
  index_fill_(Context(ctx), x, 0, longs({7}), 0);
  index_fill_(other, x, 0, good, 5);
  EXPECT_THAT(other.download<int>(x), ElementsAre(5, 2, 3));
  EXPECT_EQ(bad_index(), 7);
}

TEST_F(Faults, AThousandInARowLeaveTheContextUsable) {
  const Buffer self(ctx, dense(DType::i64, {3}), {1, 2, 3});
  for (int bad = 3; bad < 1003; ++bad) {
    index_fill_(ctx, self.tensor(), 0, longs({0, bad}), -1);
    ASSERT_EQ(bad_index(), bad);
  }
  index_fill_(ctx, self.tensor(), 0, longs({1, -1}), 9);
  EXPECT_TRUE(self.holds({1, 9, 9}));
}

TEST_F(Faults, AmongManyOneIsDescribedWhole) {
  Shape index = iota(100000);
  for (std::int64_t& item : index) item += 1000;
  (void)ctx.eval(index_select(longs({1, 2}), 0, longs(index)));
  const std::optional<IndexError> fault = fault_of(ctx);
  ASSERT_TRUE(fault);
  EXPECT_EQ(fault->index(), fault->position() + 1000);
}

TEST_F(Faults, InTheSourceOfAnInPlaceOpStopItToo) {
  const Buffer self(ctx, dense(DType::i64, {3}), {1, 2, 3});
  index_copy_(ctx, self.tensor(), 0, longs({0, 1}), index_select(longs({7, 8}), 0, longs({1, 2})) + 1);
  const std::optional<IndexError> fault = fault_of(ctx);
  ASSERT_TRUE(fault);
  EXPECT_EQ(fault->op(), "index_select");
  EXPECT_TRUE(self.unchanged());
}

TEST_F(Faults, GiveAHugeUnsignedIndexByItsValue) {
  const Tensor index = tensor_of<std::uint64_t>(ctx, {std::numeric_limits<std::uint64_t>::max()});
  index_fill_(ctx, longs({1, 2}), 0, index, 0);
  EXPECT_THAT([&] { ctx.synchronize(); }, ThrowsMessage<IndexError>(HasSubstr("18446744073709551615")));
}

TEST_F(Faults, IncludeClampAndWrapWithNowhereToGo) {
  const Tensor empty = ctx.empty({0, 2}, DType::i64);
  for (const Bounds bounds : {Bounds::check, Bounds::clamp, Bounds::wrap, Bounds::skip}) {
    index_fill_(ctx, empty, 0, longs({0}), 1, bounds);
    EXPECT_EQ(bad_index().has_value(), bounds != Bounds::skip);
    const Tensor rows = ctx.eval(index_select(empty, 0, longs({0}), bounds));
    EXPECT_EQ(bad_index().has_value(), bounds != Bounds::skip);
    EXPECT_THAT(read(rows), ElementsAre(0, 0));
  }
}

TEST_F(Faults, ThatNobodyAskedForArePrintedWhenTheContextDies) {
  const Tensor x = longs({1});
  const Tensor index = longs({4321});
  ::testing::internal::CaptureStderr();
  index_fill_(context(), x, 0, index, 0);
  ctx.synchronize();
  EXPECT_THAT(::testing::internal::GetCapturedStderr(), AllOf(HasSubstr("index_fill_"), HasSubstr("4321")));
}

TEST_F(Indexing, AnOpsModeOverridesTheContexts) {
  const Context wrapping = context({.bounds = Bounds::wrap});
  const Tensor x = longs({10, 20, 30});
  const Tensor index = longs({4});
  EXPECT_THAT(values_of<int>(wrapping, index_select(x, 0, index)), ElementsAre(20));
  EXPECT_THAT(values_of<int>(wrapping, index_select(x, 0, index, Bounds::clamp)), ElementsAre(30));
  EXPECT_THROW(values_of<int>(wrapping, index_select(x, 0, index, Bounds::check)), IndexError);
}

TEST_F(Indexing, SelectsAndFillsMoreRowsThanAGridHasInItsSecondDimension) {
  constexpr std::int64_t rows = 70000;
  const Tensor x = ctx.upload(iota(rows * 4), {rows, 4});
  const Tensor backward = longs(iota(rows)).flip(0);
  Shape expected = iota(rows * 4);
  for (std::int64_t& value : expected) value = (rows - 1 - value / 4) * 4 + value % 4;
  EXPECT_EQ(read(index_select(x, 0, backward)), expected);
  index_fill_(ctx, x, 0, backward, 7);
  EXPECT_THAT(read(x), Each(7));
}

TEST_F(Indexing, AnEmptyIndexSelectsAndWritesNothing) {
  const Buffer self(ctx, dense(DType::f32, {3, 2}));
  const Tensor nothing = longs({});
  EXPECT_THAT(ctx.eval(index_select(self.tensor(), 0, nothing)).shape(), ElementsAre(0, 2));
  EXPECT_THAT(ctx.eval(take(self.tensor(), nothing)).shape(), ElementsAre(0));
  index_fill_(ctx, self.tensor(), 1, nothing, 1);
  index_add_(ctx, self.tensor(), 0, nothing, ctx.empty({0, 2}, DType::f32));
  scatter_(ctx, self.tensor(), 0, nothing.reshape({0, 2}), 1);
  EXPECT_TRUE(self.unchanged());
}

TEST_F(Indexing, AZeroDimTensorHasOneElementAlongDimensionZero) {
  const Tensor scalar = longs({5}).select(0, 0);
  const Tensor zero = longs({0}).select(0, 0);
  EXPECT_THAT(read(index_select(scalar, 0, zero)), ElementsAre(5));
  EXPECT_THAT(read(gather(scalar, -1, zero)), ElementsAre(5));
  EXPECT_THAT(read(take(scalar, longs({0, -1}))), ElementsAre(5, 5));
  index_fill_(ctx, scalar, 0, zero, 6);
  scatter_add_(ctx, scalar, 0, zero, 10);
  index_fill_(ctx, scalar, 0, longs({1}), 0);
  EXPECT_EQ(bad_index(), 1);
  EXPECT_THAT(read(scalar), ElementsAre(16));
}

TEST_F(Indexing, DuplicatesLeaveOneWholeValue) {
  using Complex = std::complex<double>;
  const Tensor self = tensor_of<Complex>(ctx, {0, 0});
  std::vector<Complex> source;
  for (int i = 1; i <= 5000; ++i) source.emplace_back(i, i);
  index_copy_(ctx, self, 0, longs(Shape(5000, 1)), tensor_of(ctx, source));
  const std::vector<Complex> result = ctx.download<Complex>(self);
  EXPECT_EQ(result[0], Complex(0));
  EXPECT_THAT(source, ::testing::Contains(result[1]));
}

TEST_F(Indexing, AFusedSourceIsWrittenByOneKernel) {
  const Buffer cache(ctx, dense(DType::f8e4m3, {3, 2}), Values(6, 1));
  const Tensor k = ctx.upload(std::vector<float>{1, 2, 3, 4, 5, 1000}, {3, 2}, DType::f16);
  const Tensor slots = longs({2, -1, 0});
  const auto write = [&](const Context& c) {
    index_copy_(c, cache.tensor(), 0, slots, cast(k * 0.5, DType::f8e4m3), Bounds::skip);
  };
  EXPECT_THAT(schedules_of(write), SizeIs(1));
  write(ctx);
  EXPECT_TRUE(cache.holds({2.5, 448, 1, 1, 0.5, 1}));
}

TEST_F(Indexing, InputsIndicesAndResultsMayBePartsOfExpressions) {
  const Tensor x = longs({10, 20, 30});
  EXPECT_THAT(read(index_select(x + 1, 0, 2 - longs({0, 2})) * 2), ElementsAre(62, 22));
  EXPECT_THAT(read(take(x, take(longs({2, 0}), longs({1, 0, 0})))), ElementsAre(10, 30, 30));
}

TEST_F(Indexing, ScatterUsesTheCornerOfALargerSource) {
  const Tensor self = ctx.upload(Shape(4, 0), {2, 2});
  scatter_(ctx, self, 0, longs({1, 0}).reshape({1, 2}), longs({1, 2, 3, 4, 5, 6}).reshape({2, 3}));
  EXPECT_THAT(read(self), ElementsAre(0, 2, 1, 0));
}

TEST_F(Indexing, ScatterReducePassesNanOn) {
  constexpr Real not_a_number = std::numeric_limits<Real>::quiet_NaN();
  for (const char* reduce : {"amax", "amin"}) {
    const Buffer self(ctx, dense(DType::f32, {2}), {not_a_number, 1});
    const Buffer source(ctx, dense(DType::f32, {3}), {5, not_a_number, 5});
    scatter_reduce_(ctx, self.tensor(), 0, longs({0, 1, 1}), source.tensor(), reduce);
    EXPECT_TRUE(self.holds({not_a_number, not_a_number})) << reduce;
  }
}

TEST_F(Indexing, BadArgumentsAreRefusedWithNothingWritten) {
  const Buffer self(ctx, dense(DType::i32, {3, 2}));
  const Tensor& x = self.tensor();
  const Tensor index = longs({0, 1});
  EXPECT_THROW(index_fill_(ctx, x, 2, index, 0), ShapeError);
  EXPECT_THROW(index_fill_(ctx, x, -3, index, 0), ShapeError);
  EXPECT_THROW(index_fill_(ctx, x, 0, index.expand({2, 2}), 0), ShapeError);
  EXPECT_THROW(index_fill_(ctx, x, 0, index, index), ShapeError);
  EXPECT_THROW(index_fill_(ctx, x, 0, index.view(DType::f64), 0), TypeError);
  EXPECT_THROW(index_fill_(ctx, x, 0, index > 0, 0), TypeError);
  EXPECT_THROW(index_copy_(ctx, x, 0, index, ctx.empty({3, 2}, DType::i32)), ShapeError);
  EXPECT_THROW(index_add_(ctx, x, 0, index, ctx.empty({2, 2}, DType::f32)), TypeError);
  EXPECT_THROW(scatter_(ctx, x, 0, index, 0), ShapeError);
  EXPECT_THROW(scatter_reduce_(ctx, x, 0, index.unsqueeze(0), 1, "mean"), ValueError);
  EXPECT_THROW((void)gather(x, 0, longs({0, 0, 0}).unsqueeze(0)), ShapeError);
  EXPECT_THROW((void)index_select(x, 2, index), ShapeError);
  EXPECT_TRUE(self.unchanged());
}

// Every third element is never named, and the tensor starts one element into a word, so that each updated byte or half
// shares its word with contended neighbours, with untouched ones and, at the ends, with guard bytes.
class Atomics : public ::testing::TestWithParam<DType> {
 protected:
  static constexpr std::int64_t size = 62;

  // `each` updates of every named element. Consecutive ones go to neighbours.
  Tensor index(int each) const {
    Shape items;
    for (std::int64_t i = 0; i < each * size; ++i) {
      if (i % size % 3 != 2) items.push_back(i % size);
    }
    return tensor_of(ctx, items);
  }

  Buffer filled(Value value) const { return {ctx, dense(dtype, {size}).shifted(1), Values(size, value)}; }

  static Values pattern(Value named, Value others) {
    Values values(size, named);
    for (std::int64_t i = 2; i < size; i += 3) values[i] = others;
    return values;
  }

  const Context ctx = context();
  const DType dtype = GetParam();
  // As many as keep every partial sum exact. Bytes wrap.
  const int additions = dtype == DType::f8e4m3 || dtype == DType::f8e5m2 ? 7 : 200;
};
INSTANTIATE_TEST_SUITE_P(On, Atomics, ::testing::ValuesIn(all_dtypes), ::testing::PrintToStringParamName());

TEST_P(Atomics, LoseNoUpdateOfABuiltInOpAndKeepTheNeighbours) {
  const Value start = dtype == DType::boolean ? 0 : 1;
  const Buffer sums = filled(start);
  const Tensor many = index(additions);
  index_add_(ctx, sums.tensor(), 0, many, filled(1).tensor().slice(0, 0, 1), Bounds::skip);
  EXPECT_TRUE(sums.holds(pattern(start + Value(additions), start)));

  const Value factor = dtype == DType::boolean ? 0 : 2;
  const Buffer products = filled(1);
  scatter_reduce_(ctx, products.tensor(), 0, index(3), filled(factor).tensor().slice(0, 0, 1), "prod", Bounds::skip);
  EXPECT_TRUE(products.holds(pattern(factor * factor * factor, 1)));
}

TEST(HalfAtomics, KeepEveryBitOfTheOtherHalfOfTheWord) {
  const Context ctx = context();
  for (const auto& [dtype, one] : {std::pair(DType::f16, 0x3c00), {DType::bf16, 0x3f80}}) {
    for (const int side : {0, 1}) {
      std::vector<std::uint16_t> bits(2 << 16);
      for (int i = 0; i < 1 << 16; ++i) bits[2 * i + 1 - side] = i;
      const Tensor pairs = ctx.upload(bits, {1 << 16, 2});
      index_add_(ctx, pairs.view(dtype), 1, tensor_of(ctx, Shape(16, side)), 1.0 / 16);
      for (int i = 0; i < 1 << 16; ++i) bits[2 * i + side] = one;
      EXPECT_TRUE(ctx.download<std::uint16_t>(pairs) == bits) << name_of(dtype) << ", side " << side;
    }
  }
}

TEST(VectorAtomics, AddRowsOfEveryWidthOfVector) {
  const Context ctx = context();
  for (const DType dtype : {DType::f16, DType::bf16, DType::f32}) {
    for (const std::int64_t length : {2, 6, 12, 24}) {
      const Tensor self = ctx.empty({3, length}, dtype);
      ctx.assign(self, 1);
      const Tensor source = tensor_of(ctx, iota(length), dtype).expand({8, length});
      index_add_(ctx, self, 0, tensor_of(ctx, Shape{0, 2, 2, 0, 2, 2, 2, 0}), ctx.eval(source));
      std::vector<std::int64_t> expected(3 * length, 1);
      for (std::int64_t i = 0; i < length; ++i) {
        expected[i] += 3 * i;
        expected[2 * length + i] += 5 * i;
      }
      EXPECT_EQ(ctx.download<std::int64_t>(self), expected) << name_of(dtype) << " rows of " << length;
    }
  }
}

// The others are NaNs that any addition would change.
TEST(HalfAtomics, ReachTheEndsOfATensorThatSharesWordsWithOthers) {
  constexpr std::uint16_t other = 0xfe01, one = 0x3c00;
  const Context ctx = context();
  for (const std::int64_t first : {1, 2}) {
    for (const std::int64_t rows : {1, 2, 3}) {
      for (const bool flipped : {false, true}) {
        std::vector<std::uint16_t> bits(20, other);
        std::fill_n(bits.begin() + first, rows * 5, 0);
        const Tensor all = ctx.upload(bits, {20});
        const Tensor self = all.view(DType::f16).slice(0, first, first + rows * 5).reshape({rows, 5});
        Shape index(5 * 16);
        for (std::size_t i = 0; i < index.size(); ++i) index[i] = static_cast<std::int64_t>(i % 5);
        index_add_(ctx, flipped ? self.flip(0).flip(1) : self, 1, tensor_of(ctx, index), 1.0 / 16);
        std::fill_n(bits.begin() + first, rows * 5, one);
        EXPECT_EQ(ctx.download<std::uint16_t>(all), bits) << rows << " rows from " << first << ", flipped " << flipped;
      }
    }
  }
}

TEST_P(Atomics, LoseNoUpdateOfAUsersKernelAndKeepTheNeighbours) {
  const bool ordered = kind_of(dtype) != Kind::complex;
  const Kernel tally =
      elementwise("tally", "int64_t at -> inout T sums[], inout T most[], inout T least[]",
                  std::string("atomic_add(sums(at), T(1));") + (ordered ? "atomic_max(most(at), T(coord(0) % 5));"
                                                                          "atomic_min(least(at), T(coord(0) % 5));"
                                                                        : ""));
  const Buffer sums = filled(0);
  const Buffer most = filled(0);
  const Buffer least = filled(3);
  tally(ctx, index(additions), sums.tensor(), most.tensor(), least.tensor());
  EXPECT_TRUE(sums.holds(pattern(additions, 0)));
  // An element's updates are 42 apart, so they go through every remainder of 5.
  EXPECT_TRUE(most.holds(pattern(ordered ? 4 : 0, 0)));
  EXPECT_TRUE(least.holds(pattern(ordered ? 0 : 3, 3)));
}

}  // namespace
}  // namespace kiln::testing
