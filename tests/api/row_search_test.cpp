// cumsum, row_at, cutoff and top_rank in row bodies, against naive loops.

#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include <kiln/kiln.h>

#include "tests/support/buffer.h"
#include "tests/support/device.h"
#include "tests/support/random.h"

namespace kiln::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Property;
using ::testing::ThrowsMessage;

Real naive_cutoff(std::vector<std::pair<Real, Real>> weighed, Real total) {
  std::ranges::sort(weighed, std::greater());
  for (const auto& [value, weight] : weighed) {
    if ((total -= weight) <= 0) return value;
  }
  return weighed.back().first;
}

class RowSearch : public ::testing::TestWithParam<std::int64_t> {
 protected:
  void SetUp() override {
    if (GetParam() > 50'000 && !on_gpu()) GTEST_SKIP() << "takes too long on cpu";
  }

  // The second round has rows across the contiguous dimension, or some other layout.
  template <class Check>
  void for_each_layout(const Check& check) {
    for (int round = 0; round < (on_gpu() ? 3 : GetParam() == 37 ? 2 : 1); ++round) {
      SCOPED_TRACE("round " + std::to_string(round) + " of " + seed_note());
      const Layout plain = dense(DType::f32, {3, GetParam()});
      check(memory_for_round(round), round == 0   ? plain
                                     : round == 1 ? plain.transposed()
                                                  : random.layout(DType::f32, plain.shape));
    }
  }

  Random random{"row search", static_cast<int>(GetParam())};
};

TEST_P(RowSearch, LooksUpRunningSumsInPlace) {
  static const Kernel kernel =
      rowwise("turn", "int j -> inout float x, row float last",
              "const float total = cumsum(x); last = row_at(total, size(1) - 1); x = row_at(total - x, j);");
  const std::int64_t length = GetParam();
  for_each_layout([&](const Memory& memory, const Layout& layout) {
    const Buffer x(memory, layout, random.modest_values(layout)), last(memory, dense(DType::f32, {3}));
    std::vector<int> columns(length);
    for (int& column : columns) column = static_cast<int>(random.between(0, length - 1));
    kernel(memory.context, tensor_of(memory.context, columns), x.tensor(), last.tensor());
    const Values given = x.initial();
    Values expected, totals, before(length + 1);
    for (std::int64_t row = 0; row < 3; ++row) {
      for (std::int64_t i = 0; i < length; ++i) before[i + 1] = before[i] + given[row * length + i];
      for (const int column : columns) expected.push_back(before[column]);
      totals.push_back(before[length]);
    }
    EXPECT_TRUE(x.holds(expected));
    EXPECT_TRUE(last.holds(totals));
  });
}

TEST_P(RowSearch, FindsCutoffsAndRanks) {
  static const Kernel kernel =
      rowwise("search", "float x, float w, row float total, row int k -> row float t, row float kth, int rank",
              "t = cutoff(x, w, total); kth = cutoff(x, 1, k); rank = top_rank<5>(-x);");
  const std::int64_t length = GetParam();
  for_each_layout([&](const Memory& memory, const Layout& layout) {
    Values values = random.any_values(layout), weights(values.size());
    for (std::int64_t i = 0; i < length; ++i) values[i] = static_cast<Real>(random.between(-3, 3));
    for (Value& weight : weights) weight = static_cast<Real>(random.between(0, 9)) / 8;
    const auto size = static_cast<Real>(length);
    const Values totals{size / 4, size / 2, size}, ks{std::ceil(size / 2), std::min<Real>(50, size), size};
    const Buffer x(memory, layout, values), w(memory, layout, weights), total(memory, dense(DType::f32, {3}), totals),
        k(memory, dense(DType::i32, {3}), ks), t(memory, dense(DType::f32, {3})), kth(memory, dense(DType::f32, {3})),
        rank(memory, dense(DType::i32, layout.shape));
    kernel(memory.context, x.tensor(), w.tensor(), total.tensor(), k.tensor(), t.tensor(), kth.tensor(), rank.tensor());
    Values cutoffs, kths, ranks(values.size(), -1);
    for (std::int64_t row = 0; row < 3; ++row) {
      const auto at = [&](std::int64_t i) { return values[row * length + i].real(); };
      std::vector<std::pair<Real, Real>> weighed, counted;
      for (std::int64_t i = 0; i < length; ++i) {
        weighed.emplace_back(at(i), weights[row * length + i].real());
        counted.emplace_back(at(i), 1);
      }
      cutoffs.emplace_back(naive_cutoff(weighed, totals[row].real()));
      kths.emplace_back(naive_cutoff(counted, ks[row].real()));
      Shape places = iota(length);
      std::ranges::stable_sort(places, {}, at);
      for (std::int64_t i = 0; i < std::min<std::int64_t>(5, length); ++i) ranks[row * length + places[i]] = i;
    }
    EXPECT_TRUE(t.holds(cutoffs));
    EXPECT_TRUE(kth.holds(kths));
    EXPECT_TRUE(rank.holds(ranks));
  });
}

TEST_P(RowSearch, FindsTheColumnOfEachRank) {
  static const Kernel kernel = rowwise("columns", "float x -> int64_t column", "column = top_column<40>(x);");
  const std::int64_t length = GetParam();
  for_each_layout([&](const Memory& memory, const Layout& layout) {
    const Buffer x(memory, layout, random.modest_values(layout)), column(memory, dense(DType::i64, layout.shape));
    kernel(memory.context, x.tensor(), column.tensor());
    const Values given = x.initial();
    Values expected;
    for (std::int64_t row = 0; row < 3; ++row) {
      Shape places = iota(length);
      std::ranges::stable_sort(places, std::greater(), [&](std::int64_t i) { return given[row * length + i].real(); });
      for (std::int64_t i = 0; i < length; ++i) expected.emplace_back(i < 40 ? places[i] : -1);
    }
    EXPECT_TRUE(column.holds(expected));
  });
}

// Edges lie among large and tiny values of both signs, in long runs of equals, and past what a search first looks at.
TEST_P(RowSearch, FindsACutoffAnywhereInItsRow) {
  static const Kernel kernel = rowwise("edges", "float x, float w, row float total -> row float t, row int count",
                                       "t = cutoff(x, w, total); count = sum(x >= t);");
  const std::int64_t length = GetParam(), rows = on_gpu() ? 96 : length > 1000 ? 6 : 24;
  std::vector<float> x, w, totals, cutoffs;
  std::vector<int> counts;
  for (std::int64_t row = 0; row < rows; ++row) {
    std::vector<std::pair<Real, Real>> weighed;
    for (std::int64_t i = 0; i < length; ++i) {
      const auto value = static_cast<float>(random.between(-1'000'000, 1'000'000));
      const std::array kinds{value,
                             std::ldexp(value, static_cast<int>(random.between(-60, 0))),
                             std::max(value, -1e-3F),
                             std::round(value / 4e5F),
                             value < 0 ? -INFINITY : -value,
                             value - 9e5F};
      weighed.emplace_back(x.emplace_back(kinds[row % kinds.size()]), w.emplace_back(random.between(0, 3)));
    }
    totals.push_back(static_cast<float>(random.between(1, 3 * length / 2)));
    const float least = cutoffs.emplace_back(naive_cutoff(weighed, totals.back()));
    counts.push_back(static_cast<int>(std::count_if(x.end() - length, x.end(), [&](float v) { return v >= least; })));
  }
  const Context ctx = context();
  const Tensor t = ctx.empty({rows}, DType::f32), count = ctx.empty({rows}, DType::i32);
  kernel(ctx, ctx.upload(x, {rows, length}), ctx.upload(w, {rows, length}), tensor_of(ctx, totals), t, count);
  EXPECT_EQ(ctx.download<float>(t), cutoffs) << seed_note();
  EXPECT_EQ(ctx.download<int>(count), counts) << seed_note();
}

INSTANTIATE_TEST_SUITE_P(OfLength, RowSearch, ::testing::Values(1, 37, 512, 4100, 22'000, 151'936));

TEST(Cutoff, HasAStatedResultForAnyWeightsAndTotal) {
  const Context ctx = context();
  const Kernel kernel =
      rowwise("edge", "double x, double w, row double total -> row double t", "t = cutoff(x, w, total);");
  const Tensor x = tensor_of(ctx, std::vector<double>{-INFINITY, 5, 1, 3, 2}).expand({7, 5});
  const Tensor w = tensor_of(ctx, std::vector<double>{0, 1e-300, 1e300, -1, NAN});
  const Tensor t = ctx.empty({7}, DType::f64);
  kernel(ctx, x, w, tensor_of(ctx, std::vector<double>{0, -1, 1e-300, 1, 2e300, INFINITY, NAN}), t);
  EXPECT_THAT(ctx.download<double>(t), ElementsAre(5, 5, 5, 1, -INFINITY, -INFINITY, -INFINITY));
  kernel(ctx, x, 0x1p1022, 0x1.8p1023, t);
  EXPECT_THAT(ctx.download<double>(t), ::testing::Each(2));
}

TEST(RowFunctions, TakeEmptyRows) {
  const Context ctx = context({.bounds = Bounds::skip});
  const Tensor y = tensor_of(ctx, std::vector{7, 7});
  rowwise("empty", "int x -> row int y", "y = cutoff(x, 1, 1) + row_at(x, 0) + sum(cumsum(x) + top_rank<2>(x));")(
      ctx, ctx.empty({2, 0}, DType::i32), y);
  EXPECT_THAT(ctx.download<int>(y), ElementsAre(0, 0));
}

TEST(Cutoff, RefusesATotalThatVariesAlongItsRow) {
  const Context ctx = context();
  const Tensor x = tensor_of(ctx, std::vector<float>{1, 2, 3});
  const auto call = [&] {
    rowwise("varying", "float x -> float y", "y = cutoff(x, 1, x);")(ctx, x, x);
    ctx.synchronize();
  };
  EXPECT_THAT(call, ThrowsMessage<CompileError>(HasSubstr("the total of cutoff at line 1")));
}

TEST(RowAt, FollowsTheBoundsMode) {
  const Kernel kernel = rowwise("pick", "int x, int j -> int y", "y = row_at(x, j);");
  const auto picked = [&](Bounds bounds) {
    const Context ctx = context({.bounds = bounds});
    const Tensor y = ctx.empty({3}, DType::i32);
    kernel(ctx, tensor_of(ctx, std::vector{7, 8, 9}),
           tensor_of(ctx, std::vector{1, 4, bounds == Bounds::check ? 0 : -1}), y);
    return ctx.download<int>(y);
  };
  EXPECT_THAT(picked(Bounds::clamp), ElementsAre(8, 9, 7));
  EXPECT_THAT(picked(Bounds::wrap), ElementsAre(8, 8, 9));
  EXPECT_THAT(picked(Bounds::skip), ElementsAre(8, 0, 0));
  EXPECT_THAT([&] { picked(Bounds::check); }, ::testing::Throws<IndexError>(AllOf(Property(&IndexError::index, 4),
                                                                                  Property(&IndexError::position, 1))));
}

TEST(RowFunctions, ThatDifferAlongARowCannotBeItsOutput) {
  const Context ctx = context();
  const Tensor x = tensor_of(ctx, std::vector<float>{1, 1, 1}), y = ctx.empty({}, DType::f32);
  for (const char* body : {"y = cumsum(x);", "y = top_rank<2>(x);"}) {
    const auto call = [&] {
      rowwise("varying", "float x -> row float y", body)(ctx, x, y);
      ctx.synchronize();
    };
    EXPECT_THAT(call, ThrowsMessage<CompileError>(HasSubstr("differs between the elements"))) << body;
  }
}

TEST(RowFunctions, MayStandUnderConditionsAndLeaveABodyItsOwnNames) {
  const Context ctx = context();
  const Tensor x = tensor_of(ctx, std::vector{1, 2, 3}), y = ctx.empty({3}, DType::i32);
  rowwise(
      "own", "int x, constexpr int k, int w = 0 -> int y", R"(
    Twice cutoff;
    if constexpr (given(w)) y = kiln::cumsum(w);
    y += cutoff(x) + cumsum(x) + 100 * kiln::cutoff(x, 1, k) + 1000 * top_rank<(k > 1 ? k : 1)>(x);)",
      {.preamble = "struct Twice { int operator()(int v) const { return 2 * v; } }; int cumsum(int v) { return -v; }"})(
      ctx, x, 2, none, y);
  EXPECT_THAT(ctx.download<int>(y), ElementsAre(-799, 1202, 203));
}

TEST(RowFunctions, NameTheirMistakes) {
  const Context ctx = context();
  const Tensor x = ctx.empty({3}, DType::f32);
  const auto expect_refused = [&](const Kernel& kernel, const char* cause) {
    EXPECT_THAT([&] { kernel(ctx, x, x); }, ThrowsMessage<CompileError>(HasSubstr(cause)));
  };
  expect_refused(rowwise("k", "T x -> T y", "y = top_rank(x, 3);"), "top_rank<k>(v)");
  expect_refused(rowwise("k", "T x -> T y", "y = top_rank<2000>(x);"), "from 1 to 1024");
  expect_refused(rowwise("k", "T x -> T y", "y = cumsum(cumsum(cumsum(cumsum(cumsum(x)))));"), "the limit");
  expect_refused(elementwise("k", "T x -> T y", "y = cumsum(x);"), "rowwise");
}

}  // namespace
}  // namespace kiln::testing
