// Reductions over groups of columns, and row<n> parameters, against naive loops.

#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>
#include <span>
#include <string>
#include <vector>

#include <kiln/kiln.h>

#include "tests/support/nibbles.h"

namespace kiln::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using Doubles = std::vector<double>;

Doubles reals(const Values& values) {
  Doubles parts;
  for (const Value& value : values) parts.push_back(static_cast<double>(value.real()));
  return parts;
}

std::string with_size(std::string text, std::int64_t size) {
  for (std::size_t at = 0; (at = text.find('#', at)) != std::string::npos;) text.replace(at, 1, std::to_string(size));
  return text;
}

class Groups : public ::testing::TestWithParam<std::int64_t> {
 protected:
  // Rows that a part of a warp, a warp, a block or a cluster holds, and some that none does. Most end in a short group.
  template <class Check>
  void for_each_case(const std::string& label, const Check& check) {
    for (int round = 0; round < scaled(on_gpu() ? 24 : 1); ++round) {
      Random random(label + std::to_string(size), round);
      const std::int64_t longest = on_gpu() ? 300'000 : 9000;
      length = random.pick<std::int64_t>({size / 2, size, 3 * size, 4096, 7168, longest}) + random.pick({0, 0, 1, 8});
      rows = length > 5000 ? 2 : random.between(1, on_gpu() ? 70 : 5);
      groups = (length + size - 1) / size;
      SCOPED_TRACE(::testing::Message() << rows << " rows of " << length << " in round " << round << " of "
                                        << seed_note());
      check(memory_for_round(round, true), random);
    }
  }

  static Layout layout_for(Random& random, DType dtype, const Shape& shape) {
    return random.one_in(2) ? dense(dtype, shape) : random.layout(dtype, shape);
  }

  [[nodiscard]] Kernel kernel(const std::string& signature, const std::string& body) const {
    return rowwise("groups", with_size(signature, size), with_size(body, size));
  }

  [[nodiscard]] std::span<const double> group_of(const Doubles& all, std::int64_t number) const {
    const std::int64_t first = number % groups * size;
    return std::span(all).subspan(number / groups * length + first, std::min(size, length - first));
  }

  const std::int64_t size = GetParam();
  std::int64_t rows = 0, length = 0, groups = 0;
};

TEST_P(Groups, AreReducedByThemselves) {
  const Kernel alone = kernel("float x -> float y, row<#> float top, row<#> int place",
                              "top = amax<#>(x); place = argmin<#>(x); y = sum<#>(top - x) + x;");
  for_each_case("alone", [&](const Memory& memory, Random& random) {
    const Layout layout = layout_for(random, random.pick({DType::f32, DType::f16}), {rows, length});
    const Buffer x(memory, layout, random.modest_values(layout)),
        y(memory, layout_for(random, DType::f32, layout.shape));
    const Buffer top(memory, layout_for(random, DType::f16, {rows, groups}));
    const Buffer place(memory, layout_for(random, DType::i32, {rows, groups}));
    alone(memory.context, x.tensor(), y.tensor(), top.tensor(), place.tensor());
    const Doubles given = reals(x.initial());
    Values ys, tops, places;
    for (std::int64_t g = 0; g < rows * groups; ++g) {
      const std::span<const double> group = group_of(given, g);
      const double largest = std::ranges::max(group), total = std::reduce(group.begin(), group.end());
      tops.emplace_back(largest);
      places.emplace_back(std::ranges::min_element(group) - group.begin());
      for (const double value : group) ys.emplace_back(largest * static_cast<double>(group.size()) - total + value);
    }
    EXPECT_TRUE(y.holds(ys));
    EXPECT_TRUE(top.holds(tops));
    EXPECT_TRUE(place.holds(places));
  });
}

TEST_P(Groups, MixWithReductionsOfTheRow) {
  const Kernel mixed = kernel("-> inout float x, inout row<#> float s, row float least",
                              "const float v = x - amin(x); s += amax<#>(v); least = amin(s); x = v - least;");
  for_each_case("mixed", [&](const Memory& memory, Random& random) {
    const Layout layout = layout_for(random, DType::f32, {rows, length});
    const Layout of_groups = layout_for(random, DType::f32, {rows, groups});
    const Buffer x(memory, layout, random.modest_values(layout)), s(memory, of_groups, random.modest_values(of_groups));
    const Buffer least(memory, dense(DType::f32, {rows}));
    mixed(memory.context, x.tensor(), s.tensor(), least.tensor());
    Doubles xs = reals(x.initial()), sums = reals(s.initial()), leasts;
    for (std::int64_t r = 0; r < rows; ++r) {
      const std::span row = std::span(xs).subspan(r * length, length);
      const double lowest = std::ranges::min(row);
      for (std::int64_t g = r * groups; g < (r + 1) * groups; ++g)
        sums[g] += std::ranges::max(group_of(xs, g)) - lowest;
      leasts.push_back(std::ranges::min(std::span(sums).subspan(r * groups, groups)));
      for (double& value : row) value -= lowest + leasts.back();
    }
    EXPECT_TRUE(x.holds({xs.begin(), xs.end()}));
    EXPECT_TRUE(s.holds({sums.begin(), sums.end()}));
    EXPECT_TRUE(least.holds({leasts.begin(), leasts.end()}));
  });
}

TEST_P(Groups, ScaleNibblesThatAreSummed) {
  const Kernel matvec = kernel("float w, row<#> float scale, float x -> row float y", "y = sum(w * scale * x);");
  for_each_case("matvec", [&](const Memory& memory, Random& random) {
    const NibbleBuffer w(memory, layout_for(random, random.pick(nibble_dtypes), {rows, length}), random);
    Values scales(rows * groups), xs(length), expected(rows);
    for (Value& scale : scales) scale = random.pick({0.5, 1.0, 2.0});
    for (Value& value : xs) value = static_cast<Real>(random.between(-2, 2));
    const Buffer scale(memory, layout_for(random, DType::bf16, {rows, groups}), scales);
    const Buffer x(memory, dense(DType::bf16, {length}), xs), y(memory, dense(DType::f32, {rows}));
    matvec(memory.context, w.tensor(), scale.tensor(), x.tensor(), y.tensor());
    const Doubles weights = w.initial();
    for (std::int64_t i = 0; i < rows * length; ++i)
      expected[i / length] += Real{weights[i]} * scales[i / length * groups + i % length / size] * xs[i % length];
    EXPECT_TRUE(y.holds(expected));
  });
}

TEST_P(Groups, AreQuantisedToNibbles) {
  const Kernel quantise =
      kernel("float x -> float q, row<#> float scale", "scale = cast<f8e8m0>(amax<#>(abs(x)) / 8); q = x / scale;");
  for_each_case("quantise", [&](const Memory& memory, Random& random) {
    rows += length % 2 * (rows % 2);
    const Layout layout = layout_for(random, DType::f16, {rows, length});
    const Buffer x(memory, layout, random.modest_values(layout));
    const NibbleBuffer q(memory, whole_bytes(random, random.pick(nibble_dtypes), layout.shape, 1 - length % 2), random);
    const Tensor scale = memory.context.empty({groups, rows}, DType::f8e8m0).transpose(0, 1);
    quantise(memory.context, x.tensor(), q.tensor(), scale);
    const Doubles given = reals(x.initial());
    Doubles scales, codes;
    for (std::int64_t g = 0; g < rows * groups; ++g) {
      const auto [least, most] = std::ranges::minmax(group_of(given, g));
      scales.push_back(std::exp2(std::max(std::ceil(std::log2(std::max(most, -least) / 8)), -127.0)));
      for (const double value : group_of(given, g)) codes.push_back(value / scales.back());
    }
    EXPECT_EQ(memory.context.download<double>(scale), scales);
    EXPECT_TRUE(q.holds(codes));
  });
}

INSTANTIATE_TEST_SUITE_P(OfSize, Groups, ::testing::Values(2, 4, 8, 16, 32, 64, 128, 256, 512, 1024));

// So many rows get prefetches and long segments. Their chunks are two vectors, though they are aligned to only one.
TEST(Group, CoversManyLongRowsOfHalves) {
  const Context ctx = context();
  const std::int64_t rows = on_gpu() ? 4099 : 2, length = 7168, width = length + 8;
  std::vector<float> given(rows * width);
  for (std::size_t i = 0; i < given.size(); ++i) given[i] = static_cast<float>(i * i % 1021 % (7 + i / 100 % 50));
  const Tensor x = ctx.upload(given, {rows, width}, DType::bf16).slice(1, 8, width);
  const Tensor q = ctx.empty({rows, length}, DType::i8), tops = ctx.empty({rows, length / 128}, DType::f32);
  for (const bool takes_row : {false, true}) {
    rowwise("below", "float x -> float q, row<128> float top",
            std::string("top = amax<128>(x); q = x - top") + (takes_row ? " + amax(x);" : ";"))(ctx, x, q, tops);
    std::vector<float> wanted_q, wanted_tops;
    for (std::int64_t r = 0; r < rows; ++r) {
      const std::span row = std::span(given).subspan(r * width + 8, length);
      const float added = takes_row ? std::ranges::max(row) : 0;
      for (std::int64_t column = 0; column < length; ++column) {
        if (column % 128 == 0) wanted_tops.push_back(std::ranges::max(row.subspan(column, 128)));
        wanted_q.push_back(row[column] - wanted_tops.back() + added);
      }
    }
    EXPECT_TRUE(ctx.download<float>(q) == wanted_q);
    EXPECT_TRUE(ctx.download<float>(tops) == wanted_tops);
  }
}

TEST(Group, LeavesTheBitsOfASigmoidAsTheyAre) {
  const Context ctx = context();
  const Tensor x = ctx.eval(cast(arange(4096), DType::f32) / 20 - 102), y = ctx.empty(x.shape(), DType::f32);
  rowwise("beside_groups", "float x -> float y", "y = sigmoid(x) * any<2>(true);")(ctx, x, y);
  EXPECT_EQ(ctx.download<float>(y), ctx.download<float>(ctx.eval(sigmoid(x))));
}

TEST(Group, TakesEveryReduction) {
  const Context ctx = context();
  const Tensor x = tensor_of<float>(ctx, {1, 3, 2, 6, 4, 0}), all = ctx.empty({6, 2}, DType::f32);
  rowwise("some", "float x -> row<4> float m, row<4> float v, row<4> float l",
          "m = mean<4>(x); v = var<4>(x, 0); l = logsumexp<4>(0 * x);")(ctx, x, all.select(0, 0), all.select(0, 1),
                                                                        all.select(0, 2));
  rowwise("others", "float x -> row<4> float p, row<4> int flags, row<4> float own", R"(
    p = prod<4>(x); flags = 2 * any<2>(x > 9) + all<4>(x > 0);
    own = reduce<4>(float2{x, x}, float2{9, 0}, [](float2 a, float2 b) { return float2{min(a.x, b.x), a.y + b.y}; }).y;)")(
      ctx, x, all.select(0, 3), all.select(0, 4), all.select(0, 5));
  EXPECT_THAT(ctx.download<float>(all),
              ::testing::Pointwise(::testing::FloatNear(1e-6F),
                                   std::vector<float>{3, 2, 3.5, 4, std::log(4.F), std::log(2.F), 36, 0, 1, 0, 12, 4}));
}

TEST(Group, RoundsAScaleAsAStoreDoes) {
  const Context ctx = context();
  // Every f16, and so every fp8 and each tie between two.
  const Tensor x = ctx.eval(cast(tensor_of(ctx, iota(1 << 16), DType::u16).view(DType::f16), DType::f32));
  const Kernel round = rowwise("round", "float x -> float stored, float y",
                               "stored = x; y = cast<dtype_of(stored)>(x) * float(any<2>(true));");
  for (const DType dtype : {DType::f8e4m3, DType::f8e5m2}) {
    const Tensor stored = ctx.empty(x.shape(), dtype), y = ctx.empty(x.shape(), DType::f32);
    round(ctx, x, stored, y);
    EXPECT_TRUE(std::ranges::equal(ctx.download<double>(y), ctx.download<double>(stored),
                                   [](double a, double b) { return identical(a, b); }));
  }
}

TEST(Group, MayBeCountedBySeveralDimensionsAndRunDownColumns) {
  const Context ctx = context();
  const Kernel total = rowwise("total", "int x, row<2> int more -> row<2> int y", "y = sum<2>(x) + more;");
  const Tensor x = tensor_of(ctx, iota(24), DType::i32).reshape({12, 2}), tiles = ctx.empty({3, 2, 2}, DType::i32);
  total.along({0})(ctx, x, tensor_of<int>(ctx, {0, 100}), tiles.transpose(0, 1));
  EXPECT_THAT(ctx.download<int>(tiles), ElementsAre(2, 104, 26, 128, 10, 112, 34, 136, 18, 120, 42, 144));
}

TEST(Group, TakesEmptyRowsAndNoRows) {
  const Context ctx = context();
  const Kernel total = rowwise("total", "int x -> row<2> int y, row int all", "y = sum<2>(x); all = 5 + sum(y);");
  const Tensor all = ctx.empty({2}, DType::i32);
  total(ctx, ctx.empty({2, 0}, DType::i32), ctx.empty({2, 0}, DType::i32), all);
  total(ctx, ctx.empty({0, 4}, DType::i32), ctx.empty({0, 2}, DType::i32), all.slice(0, 0, 0));
  EXPECT_THAT(ctx.download<int>(all), ElementsAre(5, 5));
}

TEST(Group, OutputThatDiffersWithinItIsAnError) {
  const Context ctx = context();
  const Tensor x = tensor_of(ctx, iota(256), DType::f32);
  const auto fails = [&](const char* signature, const char* body, const Dims& shape, const char* cause) {
    EXPECT_THAT(([&] { rowwise("uneven", signature, body)(ctx, x, ctx.empty(shape, DType::f32)), ctx.synchronize(); }),
                ThrowsMessage<CompileError>(AllOf(HasSubstr("uneven"), HasSubstr(cause))))
        << body;
  };
  fails("float x -> row<64> float y", "y = amax<32>(x);", {4}, "row<64> y differs");
  fails("float x -> row<2> float y", "y = x == 255;", {128}, "row<2> y differs");
  fails("float x -> row float y", "y = amax<128>(x);", {}, "row y differs");
  fails("float x -> float y", "if (amin<32>(x) > 0) y = sum<32>(x);", {256}, "move it above the condition");
}

TEST(Group, NamesItsMistakes) {
  const Context ctx = context();
  const Tensor x = ctx.empty({3, 10}, DType::f32), s = ctx.empty({3, 2}, DType::f32);
  const auto call = [&](const char* signature, const char* body) {
    return [=] { rowwise("wrong", signature, body)(ctx, x, s); };
  };
  EXPECT_THAT(call("float x -> row<8> float s", "s = max<8>(x);"), ThrowsMessage<CompileError>(HasSubstr("amax<8>")));
  EXPECT_THAT(call("float x -> row<4> float s", "s = 1;"), ThrowsMessage<ShapeError>(HasSubstr("[3, 3]")));
  EXPECT_THAT(call("float x -> row<5> float s", "s = 1;"), ThrowsMessage<CompileError>(HasSubstr("power of two")));
  EXPECT_THAT(call("float x -> row<8> float s", "s = sum<2048>(x);"), ThrowsMessage<CompileError>(HasSubstr("1024")));
  EXPECT_THAT(call("float x -> row<8> float s", "s = cumsum<8>(x);"),
              ThrowsMessage<CompileError>(HasSubstr("reshape")));
}

}  // namespace
}  // namespace kiln::testing
