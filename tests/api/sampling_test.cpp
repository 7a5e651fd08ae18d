// The sampler draws the filtered distribution, and nothing outside it.

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <vector>

#include <kiln/kiln.h>

#include "tests/support/buffer.h"
#include "tests/support/device.h"
#include "tests/support/random.h"

namespace kiln::testing {
namespace {

using ::testing::AllOf;
using ::testing::AnyOf;
using ::testing::Each;
using ::testing::ElementsAre;
using Tokens = std::vector<std::int64_t>;

struct Filters {
  double temperature = 1;
  std::int64_t top_k = 0;
  double top_p = 1, min_p = 0;
};

std::vector<double> naive_distribution(const std::vector<float>& logits, const Filters& filters) {
  std::vector<float> sorted = logits;
  std::ranges::sort(sorted, std::greater());
  const auto weight = [&](float logit) { return std::exp((double{logit} - sorted[0]) / filters.temperature); };
  if (filters.top_k > 0)
    std::erase_if(sorted, [least = sorted[filters.top_k - 1]](float logit) { return logit < least; });
  const double all = std::transform_reduce(sorted.begin(), sorted.end(), 0.0, std::plus(), weight);
  std::size_t last = 0;
  for (double reached = weight(sorted[0]); reached < filters.top_p * all && last + 1 < sorted.size();)
    reached += weight(sorted[++last]);
  std::vector<double> shares;
  shares.reserve(logits.size());
  for (const float logit : logits)
    shares.push_back(logit >= sorted[last] && weight(logit) >= filters.min_p ? weight(logit) : 0);
  const double total = std::reduce(shares.begin(), shares.end());
  for (double& share : shares) share /= total;
  return shares;
}

// Tokens are pooled until a pool expects 20 draws. Chance exceeds the bound less than once in 10,000 times.
void expect_drawn_from(const std::vector<double>& shares, const Tokens& tokens) {
  std::vector<double> seen(shares.size());
  for (const std::int64_t token : tokens) {
    ASSERT_GT(shares.at(token), 0) << "token " << token;
    ++seen[token];
  }
  double chi_squared = 0, pools = 0, expected = 0, found = 0;
  for (std::size_t i = 0; i < shares.size(); ++i) {
    expected += shares[i] * static_cast<double>(tokens.size());
    found += seen[i];
    if (expected < 20) continue;
    chi_squared += std::pow(found - expected, 2) / expected;
    ++pools;
    expected = found = 0;
  }
  ASSERT_GE(pools, 2);
  EXPECT_LT(chi_squared, pools + 4 * std::sqrt(2 * pools) + 10);
}

// In quarters, so that there are ties at each filter's edge.
std::vector<float> logits_for(std::int64_t length) {
  std::vector<float> logits;
  for (std::int64_t i = 0; i < length; ++i)
    logits.push_back(i % 7 == 3
                         ? -INFINITY
                         : std::round(12 * std::sin(static_cast<float>(i * i % 1009))) / 4 + (i % 997 == 5 ? 1.5F : 0));
  return logits;
}

class Sampler : public ::testing::TestWithParam<Filters> {};

TEST_P(Sampler, DrawsTheFilteredDistribution) {
  const Context ctx = context();
  const Filters filters = GetParam();
  for (const std::int64_t length : on_gpu() ? Shape{24, 5001, 151'936} : Shape{24}) {
    SCOPED_TRACE(length);
    const std::vector<float> logits = logits_for(length);
    const Tensor rows = tensor_of(ctx, logits).expand({on_gpu() ? 20'000 : 1000, length});
    expect_drawn_from(naive_distribution(logits, filters),
                      values_of<std::int64_t>(
                          ctx, sample(rows, 42, 7, filters.temperature, filters.top_k, filters.top_p, filters.min_p)));
  }
}

INSTANTIATE_TEST_SUITE_P(Each, Sampler,
                         ::testing::Values(Filters{}, Filters{.temperature = 2.5}, Filters{.top_k = 6},
                                           Filters{.top_p = 0.7}, Filters{.min_p = 0.2}, Filters{0.8, 10, 0.9, 0.05}));

TEST(Sample, DependsOnlyOnARowsOwnLogitsOptionsAndSeed) {
  const Context ctx = context();
  for (const std::int64_t length : {100, on_gpu() ? 50'257 : 21'000}) {
    const Tensor logits = ctx.eval(randn({4, length}, 1) * 2);
    const Tensor seeds = tensor_of(ctx, std::vector{5, 6, 7, 8}),
                 p = tensor_of(ctx, std::vector{0.9F, 0.5F, 0.99F, 1.0F});
    const Tokens together = values_of<std::int64_t>(ctx, sample(logits, seeds, 3, 1.3, 0, p));
    EXPECT_EQ(values_of<std::int64_t>(ctx, sample(logits, seeds, 3, 1.3, 0, p)), together);
    for (const std::int64_t row : {1, 2}) {
      const auto alone = [&](const Tensor& all) { return all.slice(0, row, row + 1); };
      EXPECT_THAT(values_of<std::int64_t>(ctx, sample(alone(logits), alone(seeds), 3, 1.3, 0, alone(p))),
                  ElementsAre(together[row]));
    }
  }
}

TEST(Sample, HasAStatedResultForEveryOptionOnTheDevice) {
  const Context ctx = context();
  const Tensor logits = tensor_of(ctx, std::vector<float>{1, 2, -INFINITY, 2, 1.5}).expand({64, 5});
  const auto drawn = [&](float temperature, int top_k, float top_p, float min_p) {
    const auto of = [&](auto value) { return tensor_of(ctx, std::vector{value}); };
    Tokens tokens =
        values_of<std::int64_t>(ctx, sample(logits, 1, 0, of(temperature), of(top_k), of(top_p), of(min_p)));
    std::ranges::sort(tokens);
    return Tokens(tokens.begin(), std::unique(tokens.begin(), tokens.end()));
  };
  for (const float temperature : {0.0F, -1.0F, NAN}) EXPECT_THAT(drawn(temperature, 0, 1, 0), ElementsAre(1));
  EXPECT_THAT(drawn(INFINITY, -1, 2, -1), ElementsAre(0, 1, 3, 4));
  EXPECT_THAT(drawn(1, 9, NAN, NAN), ElementsAre(0, 1, 3, 4));
  EXPECT_THAT(drawn(1e-30F, 0, 1, 0), ElementsAre(1, 3));
  EXPECT_THAT(drawn(1, 1, 1, 0), ElementsAre(1, 3));
  EXPECT_THAT(drawn(1, 0, -1, 0), ElementsAre(1, 3));
  EXPECT_THAT(drawn(1, 0, 1, 2), ElementsAre(1, 3));
}

TEST(Sample, HasAStatedResultForLogitsThatAreNotFinite) {
  const Context ctx = context();
  const auto drawn = [&](const std::vector<float>& logits) {
    return values_of<std::int64_t>(ctx, sample(tensor_of(ctx, logits).expand({32, 3}), 1));
  };
  EXPECT_THAT(drawn({-INFINITY, -INFINITY, -INFINITY}), Each(-1));
  EXPECT_THAT(drawn({INFINITY, 3e38, INFINITY}), Each(AnyOf(0, 2)));
  EXPECT_THAT(drawn({INFINITY, NAN, 0}), Each(1));
  EXPECT_THAT(drawn({-3e38, -INFINITY, -3e38}), AllOf(Each(AnyOf(0, 2)), ::testing::IsSupersetOf({0, 2})));
}

TEST(Sample, RefusesBadNumbersAndShapes) {
  const Tensor logits = context().empty({2, 5}, DType::f32);
  EXPECT_THROW(sample(logits, 1, 0, -1), ValueError);
  EXPECT_THROW(sample(logits, 1, 0, 1, 6), ValueError);
  EXPECT_THROW(sample(logits, 1, 0, 1, -1), ValueError);
  EXPECT_THROW(sample(logits, 1, 0, 1, 0, 1.5), ValueError);
  EXPECT_THROW(sample(logits, 1, 0, 1, 0, 1, NAN), ValueError);
  EXPECT_THROW(sample(logits, 1, 0, 1, 2.5), TypeError);
  EXPECT_THROW(sample(logits, 1, 0, logits), ShapeError);
  EXPECT_THROW(sample(logits.slice(1, 0, 0), 1), ShapeError);
}

}  // namespace
}  // namespace kiln::testing
