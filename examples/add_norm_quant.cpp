// A residual add, RMSNorm and fp8 quantisation with a scale for each token, in one launch.
#include <kiln/kiln.h>

#include <algorithm>
#include <cmath>
#include <iostream>
#include <vector>

int main() {
  constexpr int tokens = 4;
  constexpr int hidden = 512;
  constexpr double eps = 1e-6;
  std::vector<float> inputs(tokens * hidden);
  std::vector<float> residuals(tokens * hidden);
  std::vector<float> weights(hidden);
  for (int i = 0; i < tokens * hidden; ++i) {
    const int token = i / hidden;
    inputs[i] = static_cast<float>(i * 7 % 31) / 8;
    residuals[i] = static_cast<float>(i % 13 - 20 * token) / 4;
    weights[i % hidden] = 1 + static_cast<float>(i % hidden % 5) / 4;
  }

  const kiln::Kernel quantize =
      kiln::rowwise("add_norm_quant", "T x, T w = 1, float eps -> inout T r, float q, row float scale", R"(
    r = cast<dtype_of(r)>(r + x);  // Normalise what is stored, as separate kernels would.
    T v = r * rsqrt(mean(r * r) + eps) * w;
    scale = maximum(amax(abs(v)), 1e-12f) / 448;
    q = v * (1 / scale);)");

  const kiln::Context ctx;
  const kiln::Tensor x = ctx.upload(inputs, {tokens, hidden}, kiln::DType::bf16);
  const kiln::Tensor r = ctx.upload(residuals, {tokens, hidden}, kiln::DType::bf16);
  const kiln::Tensor q = ctx.empty({tokens, hidden}, kiln::DType::f8e4m3);
  const kiln::Tensor scale = ctx.empty({tokens}, kiln::DType::f32);
  quantize(ctx, x, ctx.upload(weights, {hidden}, kiln::DType::bf16), eps, r, q, scale);

  const std::vector<float> sums = ctx.download<float>(r);
  const std::vector<float> codes = ctx.download<float>(q);
  const std::vector<float> scales = ctx.download<float>(scale);
  bool right = true;
  for (int token = 0; token < tokens; ++token) {
    double squares = 0;
    float largest_code = 0;
    for (int i = token * hidden; i < (token + 1) * hidden; ++i) squares += std::pow(inputs[i] + residuals[i], 2);
    for (int i = token * hidden; i < (token + 1) * hidden; ++i) {
      const double normed = sums[i] / std::sqrt(squares / hidden + eps) * weights[i % hidden];
      // f8e4m3 has three bits after the leading one.
      right = right && sums[i] == inputs[i] + residuals[i] &&
              std::abs(codes[i] * scales[token] - normed) <= std::abs(normed) / 16;
      largest_code = std::max(largest_code, std::abs(codes[i]));
    }
    right = right && largest_code == 448;
  }
  std::cout << "add_norm_quant on " << ctx.device().str() << (right ? ": right\n" : ": WRONG\n");
  return right ? 0 : 1;
}
