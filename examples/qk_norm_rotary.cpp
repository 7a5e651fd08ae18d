// Normalises each head of the queries and turns it by its token's position, in place and in one kernel.
#include <kiln/kiln.h>

#include <cmath>
#include <iostream>
#include <numeric>
#include <vector>

int main() {
  constexpr int tokens = 3, heads = 2, width = 128, half = width / 2, positions = 16;
  const kiln::Kernel norm_and_turn =
      kiln::rowwise("qk_norm_rotary", "T weight, float turns[], row int position -> inout T q", R"(
    const int64_t own = coord(-1), half = size(-1) / 2;
    const T normed = q * rsqrt(mean(q * q) + 1e-6f) * weight;
    const T partner = row_at(normed, own < half ? own + half : own - half);
    q = normed * turns(position, 0, own) + (own < half ? -partner : partner) * turns(position, 1, own);)");

  const kiln::Context ctx;
  const kiln::Expr rates = kiln::pow(10000.0, kiln::arange(width) % half / -double{half});
  const kiln::Expr angles = kiln::arange(positions).unsqueeze(1) * rates;
  const kiln::Tensor turns = ctx.eval(kiln::stack({kiln::cos(angles), kiln::sin(angles)}, 1));
  const kiln::Tensor q = ctx.eval(kiln::randn({tokens, heads, width}, 1));
  const std::vector<float> before = ctx.download<float>(q);
  const std::vector<int> position{9, 0, 15};
  norm_and_turn(ctx, 1.5, turns, ctx.upload(position, {tokens, 1}), q);

  const std::vector<float> after = ctx.download<float>(q);
  bool right = true;
  for (int head = 0; head < tokens * heads; ++head) {
    const float* x = &before[static_cast<std::size_t>(head) * width];
    const float* y = &after[static_cast<std::size_t>(head) * width];
    const double scale = 1.5 / std::sqrt(std::inner_product(x, x + width, x, 0.0) / width + 1e-6);
    for (int i = 0; i < half; ++i) {
      const double angle = position[head / heads] * std::pow(10000.0, -1.0 * i / half);
      right = right && std::abs(y[i] - scale * (x[i] * std::cos(angle) - x[i + half] * std::sin(angle))) < 1e-4 &&
              std::abs(y[i + half] - scale * (x[i] * std::sin(angle) + x[i + half] * std::cos(angle))) < 1e-4;
    }
  }
  std::cout << "qk_norm_rotary on " << ctx.device().str() << (right ? ": right\n" : ": WRONG\n");
  return right ? 0 : 1;
}
