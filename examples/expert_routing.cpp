// Routes each token to its eight best experts, with weights that add up to 1.
#include <kiln/kiln.h>

#include <algorithm>
#include <cmath>
#include <iostream>
#include <numeric>
#include <vector>

int main() {
  constexpr int tokens = 4, experts = 256, chosen = 8;
  const kiln::Kernel route = kiln::rowwise("route", "float z, constexpr int k -> float weight[], int expert[]", R"(
    const int r = top_rank<k>(z);
    const float e = exp(z - amax(z)), total = sum(r < 0 ? 0 : e);
    if (r >= 0) weight(coord(0), r) = e / total, expert(coord(0), r) = coord(1);)");

  const kiln::Context ctx;
  const kiln::Tensor scores = ctx.eval(kiln::randn({tokens, experts}, 1));
  const kiln::Tensor weight = ctx.empty({tokens, chosen}, kiln::DType::f32);
  const kiln::Tensor expert = ctx.empty({tokens, chosen}, kiln::DType::i32);
  route(ctx, scores, chosen, weight, expert);

  bool right = true;
  for (int token = 0; token < tokens; ++token) {
    const std::vector<float> z = ctx.download<float>(scores.select(0, token));
    std::vector<int> best(experts);
    std::iota(best.begin(), best.end(), 0);
    std::ranges::stable_sort(best, std::greater(), [&](int i) { return z[i]; });
    best.resize(chosen);
    double total = 0;
    for (const int i : best) total += std::exp(double{z[i]});
    const std::vector<float> weights = ctx.download<float>(weight.select(0, token));
    right = right && ctx.download<int>(expert.select(0, token)) == best;
    for (int r = 0; r < chosen; ++r) right = right && std::abs(weights[r] - std::exp(z[best[r]]) / total) < 1e-6;
  }
  std::cout << "expert_routing on " << ctx.device().str() << (right ? ": right\n" : ": WRONG\n");
  return right ? 0 : 1;
}
