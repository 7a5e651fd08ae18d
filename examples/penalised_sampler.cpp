// A top-k sampler with a repetition penalty, in two ways: fused into kiln's sampler, and as a kernel of one's own.
#include <kiln/kiln.h>

#include <algorithm>
#include <cstdint>
#include <iostream>
#include <vector>

int main() {
  constexpr int rows = 200, words = 6, k = 2;
  const kiln::Context ctx;
  const kiln::Tensor logits = ctx.upload(std::vector<float>{4, 3, 2.5, 1, -1, -2}, {words}).expand({rows, words});
  const kiln::Tensor seen = ctx.upload(std::vector<bool>{true, false, false, false, true, false}, {words});
  const double penalty = 2;

  const kiln::Expr penalised = kiln::where(seen, kiln::where(logits > 0, logits / penalty, logits * penalty), logits);
  const kiln::Tensor fused = ctx.eval(kiln::sample(penalised, /*seed=*/1, /*offset=*/0, /*temperature=*/1, k));

  const kiln::Kernel sampler = kiln::rowwise(
      "penalised_sampler", "float x, bool seen, float penalty, int k, int64_t seed -> row int64_t token", R"(
    const float z = !seen ? x : x > 0 ? x * (1 / penalty) : x * penalty;
    const float least = cutoff(z, 1, k), score = z + gumbel(seed, 0);
    token = argmax(z >= least ? score : -INFINITY);)");
  const kiln::Tensor own = ctx.empty({rows}, kiln::DType::i64);
  sampler(ctx, logits, seen, penalty, k, 1, own);

  // The penalty takes token 0 out of the best two, and token 1 then has 62% of their weight.
  bool right = true;
  for (const kiln::Tensor& drawn : {fused, own}) {
    const std::vector<std::int64_t> tokens = ctx.download<std::int64_t>(drawn);
    const auto ones = std::ranges::count(tokens, 1);
    right = right && ones + std::ranges::count(tokens, 2) == rows && ones > 100 && ones < 150;
  }
  std::cout << "penalised_sampler on " << ctx.device().str() << (right ? ": right\n" : ": WRONG\n");
  return right ? 0 : 1;
}
