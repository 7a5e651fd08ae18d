// Kernels with length<d> parameters, against naive loops and against calls on slices.

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <string>
#include <vector>

#include <kiln/kiln.h>

#include "tests/support/buffer.h"
#include "tests/support/random.h"

namespace kiln::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

std::string with_dim(std::string signature, std::size_t dim) {
  return signature.replace(signature.find('#'), 1, std::to_string(dim));
}

Layout layout_for(Random& random, DType dtype, const Shape& shape) {
  return random.one_in(2) ? dense(dtype, shape) : random.layout(dtype, shape);
}

// Lengths along `dim` of a shape, which are the same along `row_dim`.
struct Lengths {
  Lengths(const Memory& memory, Random& random, const Shape& shape, std::size_t dim, std::size_t row_dim)
      : buffer(drawn(memory, random, shape, dim, row_dim)) {
    const Values limits = buffer.initial(shape);
    Layout along = dense(DType::i64, shape);
    std::ranges::fill(along.strides, 0);
    along.strides[dim] = 1;
    const Shape coordinates = along.places();
    for (std::size_t i = 0; i < limits.size(); ++i)
      keeps.push_back(static_cast<Real>(coordinates[i]) < limits[i].real());
  }

  static Buffer drawn(const Memory& memory, Random& random, Shape shape, std::size_t dim, std::size_t row_dim) {
    const std::int64_t size = shape[dim];
    for (std::size_t d = 0; d < shape.size(); ++d)
      shape[d] = d == dim || d == row_dim || random.one_in(3) ? 1 : shape[d];
    const Layout layout = layout_for(random, random.pick({DType::i32, DType::i64}), shape);
    Values values(layout.numel());
    for (Value& value : values)
      value = random.pick<std::int64_t>(
          {0, size, random.between(0, size), random.between(0, std::min<std::int64_t>(size, 9))});
    return {memory, layout, values};
  }

  Buffer buffer;
  std::vector<bool> keeps;  // Of each element.
};

// What is left out is NaN, which would show in any sum.
Values poisoned(Values values, const std::vector<bool>& keeps) {
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = keeps[i] ? values[i] : Value(NAN);
  return values;
}

class Length : public ::testing::TestWithParam<int> {
 protected:
  template <class Check>
  void for_each_round(const std::string& label, const Check& check) {
    const int rounds = scaled(on_gpu() ? 16 : 1);
    for (int round = GetParam() * rounds; round < (GetParam() + 1) * rounds; ++round) {
      SCOPED_TRACE(::testing::Message() << "round " << round << " of " << seed_note());
      Random random(label, round);
      check(memory_for_round(round), random);
    }
  }

  static Shape shape_for(Random& random) {
    Shape shape{random.pick({1, 3, 8}), random.pick({1, 5, 16, 67}), random.pick({1, 4, 33, 128})};
    if (random.one_in(3)) shape[random.between(0, 2)] = random.pick<std::int64_t>({1024, 2049, 20'000});
    while (dense(DType::f32, shape).numel() > (on_gpu() ? 1'000'000 : 130'000)) {
      std::int64_t& size = shape[random.between(0, 2)];
      size = size < 1000 ? (size + 1) / 2 : size;
    }
    return shape;
  }
};

TEST_P(Length, LimitsAnElementwiseKernel) {
  for_each_round("elementwise", [](const Memory& memory, Random& random) {
    const Shape shape = shape_for(random);
    const auto dim = static_cast<std::size_t>(random.between(0, 2));
    const Lengths n(memory, random, shape, dim, dim);
    const Layout in = layout_for(random, random.pick({DType::f16, DType::f32}), shape),
                 out = layout_for(random, DType::f32, shape);
    const Buffer x(memory, in, poisoned(random.modest_values(in), n.keeps)), y(memory, out, random.modest_values(out));
    const Kernel kernel = random.one_in(2)
                              ? elementwise("limited", with_dim("T x, length<#> n -> inout T y", dim), "y += x + n;")
                              : elementwise("limited", with_dim("T x[], length<#> n -> inout T y", dim),
                                            "y += x(coord(0), coord(1), coord(2)) + n;");
    kernel(memory.context, x.tensor(), n.buffer.tensor(), y.tensor());
    Values expected = y.initial();
    const Values xs = x.initial(), ns = n.buffer.initial(shape);
    for (std::size_t i = 0; i < expected.size(); ++i) expected[i] += n.keeps[i] ? xs[i] + ns[i] : 0;
    EXPECT_TRUE(y.holds(expected)) << in << " to " << out << " along " << dim << " by " << n.buffer.layout();
  });
}

TEST_P(Length, LimitsRowsOrLeavesThemOut) {
  for_each_round("rows", [](const Memory& memory, Random& random) {
    const Shape shape = shape_for(random);
    const auto row_dim = static_cast<std::size_t>(random.pick({0, 1, 2, 2}));
    const auto dim = random.one_in(2) ? row_dim : static_cast<std::size_t>(random.between(0, 2));
    Shape reduced = shape;
    reduced[row_dim] = 1;
    const Lengths n(memory, random, shape, dim, row_dim);
    const Layout in = layout_for(random, random.pick({DType::f16, DType::f32}), shape);
    const Layout of_rows = layout_for(random, DType::f32, reduced);
    const Buffer x(memory, in, poisoned(random.modest_values(in), n.keeps)),
        total(memory, of_rows, random.modest_values(of_rows));
    const bool stores = random.one_in(2);
    const Layout out = layout_for(random, DType::f32, shape);
    const Buffer y(memory, out, random.modest_values(out));
    const Dims along{static_cast<std::int64_t>(row_dim)};
    if (stores) {
      rowwise("limited", with_dim("T x, length<#> n -> row T total, T y", dim),
              "total = sum(x); y = x - amax(x - total);")
          .along(along)(memory.context, x.tensor(), n.buffer.tensor(), total.tensor(), y.tensor());
    } else {
      rowwise("limited", with_dim("T x, length<#> n -> row T total", dim), "total = sum(x);")
          .along(along)(memory.context, x.tensor(), n.buffer.tensor(), total.tensor());
    }
    const Values xs = x.initial();
    const Shape rows = dense(DType::f32, reduced).places(shape);
    std::vector<Real> sums(of_rows.numel()), tops(sums.size(), -INFINITY);
    for (std::size_t i = 0; i < xs.size(); ++i) {
      if (n.keeps[i]) sums[rows[i]] += xs[i].real(), tops[rows[i]] = std::max(tops[rows[i]], xs[i].real());
    }
    Values totals = total.initial(), ys = y.initial();
    for (std::size_t i = 0; i < xs.size(); ++i) {
      if (n.keeps[i] || dim == row_dim) totals[rows[i]] = sums[rows[i]];
      if (n.keeps[i] && stores) ys[i] = xs[i] - (tops[rows[i]] - sums[rows[i]]);
    }
    SCOPED_TRACE(::testing::Message() << in << " with rows along " << row_dim << ", along " << dim << " by "
                                      << n.buffer.layout());
    EXPECT_TRUE(total.holds(totals));
    EXPECT_TRUE(y.holds(ys));
  });
}

INSTANTIATE_TEST_SUITE_P(Rounds, Length, ::testing::Range(0, 12));

// Rows of floats whose sums round, each with one of these lengths.
void expect_bits_of_slices(const Kernel& kernel, std::int64_t room, const std::vector<int>& lengths) {
  const Context ctx = context();
  const auto rows = std::ssize(lengths);
  const Tensor x = ctx.eval(randn({rows, room}, 3)), y = ctx.eval(x * 0 + 7);
  kernel(ctx, x, tensor_of(ctx, lengths).unsqueeze(1), y);
  for (std::int64_t row = 0; row < rows; ++row) {
    const Tensor slice = ctx.eval(x.slice(0, row, row + 1).slice(1, 0, lengths[row])),
                 alone = ctx.empty(slice.shape(), DType::f32);
    kernel(ctx, slice, tensor_of<int>(ctx, {lengths[row]}), alone);
    std::vector<float> expected = ctx.download<float>(alone);
    expected.resize(room, 7);
    EXPECT_EQ(ctx.download<float>(y.select(0, row)), expected) << "a row of " << lengths[row];
  }
}

TEST(LengthOfRows, GivesTheBitsOfEachSliceWhateverTheRoom) {
  const Kernel kernel = rowwise("norm", "T x, length<1> n -> T y", "y = (x - mean(x)) * logsumexp(x) + var(x, 0);");
  expect_bits_of_slices(kernel, 301, {0, 3, 100, 301});
  expect_bits_of_slices(kernel, 20'001, {5, 2049, 8192, 8195, 20'001});
}

TEST(LengthOfRows, TakesNoLaunchesOrScratchForTheRoomOfManyRowsAndKeepsTheirBits) {
  const Context ctx = context();
  const std::int64_t rows = 1024, room = std::int64_t{1} << 40;
  const Kernel kernel =
      rowwise("spread", "T x, length<1> n -> row T y", "T m = mean(x), v = var(x); y = v + sum(x - m);");
  const Tensor row = ctx.eval(randn({1, 30'001}, 3)), y = ctx.empty({rows}, DType::f32),
               alone = ctx.empty({1}, DType::f32);
  std::vector<int> lengths(rows, 2);
  std::ranges::copy(std::vector{8192, 8193, 16'388, 30'001}, lengths.begin());
  const Tensor n = tensor_of(ctx, lengths).unsqueeze(1);
  kernel(ctx, row.expand({rows, 30'001}), n, y);
  for (int i = 0; i < 5; ++i) {
    kernel(ctx, row.slice(1, 0, lengths[i]), n.select(0, i), alone);
    EXPECT_EQ(ctx.download<float>(y)[i], ctx.download<float>(alone)[0]) << lengths[i];
  }
  EXPECT_THAT(schedules_of([&](Context& dry) {
                kernel(dry, dry.empty({rows, room}, DType::f32), n, y);
              }),
              ElementsAre("ragged"));
  const auto across = [&](Context& dry) {
    kernel.along({1})(dry, dry.empty({4096, room >> 10, 256}, DType::f32), 5, dry.empty({4096, 256}, DType::f32));
  };
  EXPECT_THAT(schedules_of(across), ElementsAre("across"));
}

TEST(LengthOfRows, LimitsScansSearchesLookupsAndGroups) {
  const Context ctx = context();
  const Tensor x = ctx.upload(std::vector<float>{3, 1, 2, 9, 9, 5, 4, 9, 9, 9, 9, 9, 9, 9, 9}, {3, 5});
  const Tensor n = ctx.upload(std::vector<int>{3, 2, 0}, {3, 1});
  const auto result_of = [&](const std::string& body) {
    const Tensor y = ctx.eval(x * 0 - 1);
    rowwise("limited", "float x, length<-1> n -> float y", body)(ctx, x, n, y);
    const std::vector<float> all = ctx.download<float>(y);
    EXPECT_EQ(std::ranges::count(all, -1), 10) << body;
    return std::vector<float>{all[0], all[1], all[2], all[5], all[6]};
  };
  EXPECT_THAT(result_of("y = cumsum(x);"), ElementsAre(3, 4, 6, 5, 9));
  EXPECT_THAT(result_of("y = top_rank<4>(x) + 10 * argmax(-x);"), ElementsAre(10, 12, 11, 10, 11));
  EXPECT_THAT(result_of("y = row_at(x, n - 1 - coord(1)) + cutoff(x, 1, 2);"), ElementsAre(4, 3, 5, 8, 9));
  EXPECT_THAT(result_of("y = mean<2>(x);"), ElementsAre(2, 2, 2, 4.5, 4.5));
}

TEST(LengthOfRows, TakesAndLeavesTheValuesOfGroups) {
  const Context ctx = context();
  const Tensor x = ctx.eval(cast(arange(0, 64), DType::f32)), scales = tensor_of<float>(ctx, {1, 100, NAN, NAN});
  const Tensor y = ctx.empty({}, DType::f32);
  rowwise("dot", "float x, row<16> float s, length<0> n -> row float y", "y = sum(x * s);")(ctx, x, scales, 18, y);
  EXPECT_THAT(ctx.download<float>(y), ElementsAre(120 + 3300));
  const Tensor tops = tensor_of<float>(ctx, {-1, -1, -1, -1});
  rowwise("tops", "float x, length<0> n -> row<16> float top", "top = amax<16>(x);")(ctx, x, 18, tops);
  EXPECT_THAT(ctx.download<float>(tops), ElementsAre(15, 17, -1, -1));
}

TEST(LengthOfRows, CountsStepsOfARowsFirstDimension) {
  const Context ctx = context();
  const Tensor x = ctx.eval(arange(0, 2 * 3 * 8)).reshape({2, 3, 8}), y = ctx.empty({2}, DType::i64);
  const Tensor n = ctx.upload(std::vector<int>{1, 2}, {2, 1, 1});
  const Kernel total = rowwise("total", "T x, length<1> n -> row T y", "y = sum(x);").along({1, 2});
  total(ctx, x.slice(2, 0, 4), n, y);
  EXPECT_THAT(ctx.download<int>(y), ElementsAre(6, 102 + 134));
  total(ctx, x.flip(1), n, y);
  EXPECT_THAT(ctx.download<int>(y), ElementsAre(156, 348 + 284));
}

TEST(LengthOfRows, NeverRunsTheBodyOnWhatIsLeftOut) {
  const Context ctx = context();
  const Tensor x = ctx.upload(std::vector<int>{2, 3, 0, 0, 0, 0, 0, 0}, {2, 4}),
               n = ctx.upload(std::vector<int>{2, 0}, {2, 1});
  const Tensor y = tensor_of<int>(ctx, {-1, -1});
  rowwise("divides", "int x, length<1> n -> row int y", "y = sum(6 / x);")(ctx, x, n, y);
  EXPECT_THAT(ctx.download<int>(y), ElementsAre(5, 0));
  rowwise("divides", "int x, length<0> n -> row int y", "y = sum(12 / x);")(ctx, x.slice(1, 0, 2), 1, y);
  EXPECT_THAT(ctx.download<int>(y), ElementsAre(10, 0));
  const Tensor ones = ctx.upload(std::vector<int>(40'000, 1), {40'000});
  rowwise("divides", "length<0> n -> inout int x", "x = sum(1 / x) - int(n);")(ctx, 100, ones);
  EXPECT_EQ(values_of<int>(ctx, sum(ones))[0], 39'900);
}

TEST(LengthOutsideRows, GivesTheBitsOfTheKernelWithoutOne) {
  const Context ctx = context();
  const std::string body = "s = sum(q * k);";
  const Tensor q = ctx.eval(cast(randn({3, 1, 128}, 1), DType::bf16)),
               k = ctx.eval(cast(randn({3, 90, 128}, 2), DType::bf16));
  const Tensor all = ctx.empty({3, 90}, DType::f32), some = ctx.upload(std::vector<float>(270, 7), {3, 90});
  const std::vector<int> lengths{37, 0, 90};
  rowwise("scores", "T q, T k -> row float s", body)(ctx, q, k, all);
  rowwise("scores", "T q, T k, length<1> n -> row float s", body)(ctx, q, k, tensor_of(ctx, lengths).reshape({3, 1, 1}),
                                                                  some);
  std::vector<float> expected = ctx.download<float>(all);
  for (int i = 0; i < 270; ++i) expected[i] = i % 90 < lengths[i / 90] ? expected[i] : 7;
  EXPECT_EQ(ctx.download<float>(some), expected);
}

TEST(Lengths, ReachEveryPieceOnceWhereABlockTakesSeveral) {
  const Context ctx = context();
  const std::int64_t room = 3'000'000;
  const Tensor counts = ctx.upload(std::vector<int>(2 * room), {2, room}),
               n = ctx.upload(std::vector<int>{2'999'999, 70'001}, {2, 1});
  elementwise("count", "length<1> n -> inout int count", "++count;")(ctx, n, counts);
  EXPECT_EQ(values_of<int>(ctx, sum(counts != (arange(0, room) < n)))[0], 0);
}

TEST(Lengths, MayBeSeveralNumbersOrExpressionsAndMayDifferInAList) {
  const Context ctx = context();
  const Kernel corner = rowwise("corner", "int x, length<0> rows, length<1> columns -> row int y", "y = sum(x);");
  const Tensor x = ctx.upload(std::vector<int>{1, 2, 3, 4, 5, 6, 7, 8, 9}, {3, 3}),
               ends = tensor_of<int>(ctx, {0, 1, 3, 6});
  const std::vector<Tensor> ys{tensor_of<int>(ctx, {0, 0, 0}), tensor_of<int>(ctx, {0, 0, 0})};
  const Expr columns = (ends.slice(0, 1, 4) - ends.slice(0, 0, 3)).unsqueeze(1);
  corner.each(ctx, x, std::vector{2, 3}, columns, ys);
  EXPECT_THAT(ctx.download<int>(ys[0]), ElementsAre(1, 9, 0));
  EXPECT_THAT(ctx.download<int>(ys[1]), ElementsAre(1, 9, 24));
}

TEST(Lengths, AreReadBeforeAnOutputOverwritesThem) {
  const Context ctx = context();
  const Tensor y = ctx.upload(std::vector<int>{2, 0, 0, 3, 0, 0}, {2, 3});
  elementwise("mark", "length<1> n -> int y", "y = 1;")(ctx, y.slice(1, 0, 1), y);
  EXPECT_THAT(ctx.download<int>(y), ElementsAre(1, 1, 0, 1, 1, 1));
}

TEST(Lengths, OutsideTheSizeAreBadIndices) {
  for (const Kernel& mark : {elementwise("mark", "length<1> n -> int y", "y = 1;"),
                             rowwise("mark", "length<1> n -> int y", "y = all(true);")}) {
    for (const int bad : {4, -1}) {
      const Context ctx = context(), clamping = context({.bounds = Bounds::clamp});
      const Tensor n = ctx.upload(std::vector<int>{3, bad}, {2, 1}), y = ctx.upload(std::vector<int>(6), {2, 3});
      mark(ctx, n, y);
      const std::optional<IndexError> fault = fault_of(ctx);
      ASSERT_TRUE(fault);
      EXPECT_THAT((std::vector{fault->index(), fault->dim(), fault->size(), fault->position()}),
                  ElementsAre(bad, 1, 3, 1));
      EXPECT_EQ(fault->argument(), "n");
      EXPECT_THAT(fault->what(), HasSubstr("length " + std::to_string(bad) + " is out of range"));
      EXPECT_THAT(ctx.download<int>(y), ElementsAre(1, 1, 1, 0, 0, 0));
      mark(clamping, n, y);
      EXPECT_THAT(clamping.download<int>(y.select(0, 1)), Each(bad > 0));
    }
  }
}

TEST(Lengths, ThatAreWrongAreRefusedWithTheCause) {
  const Context ctx = context();
  const Tensor y = ctx.empty({2, 3}, DType::f32), n = ctx.empty({2, 1}, DType::i32);
  const auto call = [&](const std::string& signature, const Expr& length, const Dims& along = {1}) {
    return [&, signature, length, along] { rowwise("wrong", signature, "y = 0;").along(along)(ctx, length, y); };
  };
  EXPECT_THAT(call("length<1> n -> T y", 1.5), ThrowsMessage<TypeError>(HasSubstr("must be an integer")));
  EXPECT_THAT(call("length<1> n -> T y", n.reshape({2})), ThrowsMessage<ShapeError>(HasSubstr("broadcast to [2, 1]")));
  EXPECT_THAT(call("length<0> n -> T y", n), ThrowsMessage<ShapeError>(HasSubstr("needs size 1")));
  EXPECT_THAT(call("length<2> n -> T y", 1), ThrowsMessage<ShapeError>(HasSubstr("length<2> n")));
  EXPECT_THAT(call("length<1> n -> T y", 1, {0, 1}), ThrowsMessage<ShapeError>(HasSubstr("only the first")));
  EXPECT_THAT(call("length<1> int n -> T y", 1), ThrowsMessage<CompileError>(HasSubstr("no type")));
  EXPECT_THAT(call("length n -> T y", 1), ThrowsMessage<CompileError>(HasSubstr("needs its dimension")));
  EXPECT_THAT(call("length<d> n -> T y", 1), ThrowsMessage<CompileError>(HasSubstr("written as a number")));
  EXPECT_THAT(call("T y -> length<1> n", 1), ThrowsMessage<CompileError>(HasSubstr("is an input")));
}

}  // namespace
}  // namespace kiln::testing
