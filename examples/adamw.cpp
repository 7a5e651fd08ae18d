// AdamW with gradient clipping, over lists of tensors. Nothing waits for the device, so a step can be captured.
#include <kiln/kiln.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <iostream>
#include <vector>

namespace {

constexpr double rate = 0.01, beta1 = 0.9, beta2 = 0.99, decay = 0.1, most_norm = 1;

const kiln::Kernel squares = kiln::rowwise("squares", "float g -> row float total", "total = sum(g * g);");

const kiln::Kernel adamw = kiln::elementwise("adamw", R"(
  float grad, float clip, float rate, float beta1, float beta2, float decay, float unbias1, float unbias2
  -> inout float p, inout float m, inout float v)",
                                             R"(
  const float g = grad * clip;
  m = beta1 * m + (1 - beta1) * g;
  v = beta2 * v + (1 - beta2) * g * g;
  p -= rate * (m * unbias1 / (sqrt(v * unbias2) + 1e-8f) + decay * p);)");

struct Optimiser {
  std::vector<kiln::Tensor> params, grads, ms, vs;

  void step(const kiln::Context& ctx, int number) const {
    const kiln::Tensor totals = ctx.empty({grads.size()}, kiln::DType::f32);
    std::vector<kiln::Tensor> rows, its_total;
    for (const kiln::Tensor& grad : grads) {
      its_total.push_back(totals.select(0, std::ssize(rows)));
      rows.push_back(grad.reshape({grad.numel()}));
    }
    squares.each(ctx, rows, its_total);
    const kiln::Expr clip = kiln::minimum(most_norm / (kiln::sqrt(kiln::sum(totals)) + 1e-6), 1);
    adamw.each(ctx, grads, clip, rate, beta1, beta2, decay, 1 / (1 - std::pow(beta1, number)),
               1 / (1 - std::pow(beta2, number)), params, ms, vs);
  }
};

std::vector<double> joined(const kiln::Context& ctx, const std::vector<kiln::Tensor>& tensors) {
  std::vector<double> all;
  for (const kiln::Tensor& tensor : tensors) std::ranges::copy(ctx.download<double>(tensor), std::back_inserter(all));
  return all;
}

}  // namespace

int main() {
  const kiln::Context ctx;
  Optimiser optimiser;
  for (const kiln::Dims& shape : {kiln::Dims{48, 64}, kiln::Dims{64}, kiln::Dims{3, 5, 7}, kiln::Dims{0}}) {
    const auto offset = optimiser.params.size();
    optimiser.params.push_back(ctx.eval(kiln::randn(shape, 1, offset)));
    optimiser.grads.push_back(ctx.eval(kiln::randn(shape, 2, offset)));
    optimiser.ms.push_back(ctx.eval(optimiser.params.back() * 0));
    optimiser.vs.push_back(ctx.eval(optimiser.ms.back()));
  }
  std::vector<double> p = joined(ctx, optimiser.params), m(p.size()), v(p.size());
  const std::vector<double> grad = joined(ctx, optimiser.grads);
  double total = 0;
  for (const double g : grad) total += g * g;

  for (int number = 1; number <= 3; ++number) {
    optimiser.step(ctx, number);
    for (std::size_t i = 0; i < p.size(); ++i) {
      const double g = grad[i] * std::min(most_norm / std::sqrt(total), 1.0);
      m[i] = beta1 * m[i] + (1 - beta1) * g;
      v[i] = beta2 * v[i] + (1 - beta2) * g * g;
      const double spread = std::sqrt(v[i] / (1 - std::pow(beta2, number))) + 1e-8;
      p[i] -= rate * (m[i] / (1 - std::pow(beta1, number)) / spread + decay * p[i]);
    }
  }
  const auto is_near = [](double got, double wanted) {
    return std::abs(got - wanted) <= 1e-5 * std::abs(wanted) + 1e-7;
  };
  const bool right = std::ranges::equal(joined(ctx, optimiser.params), p, is_near) &&
                     std::ranges::equal(joined(ctx, optimiser.ms), m, is_near);
  std::cout << "adamw on " << ctx.device().str() << (right ? ": right\n" : ": WRONG\n");
  return right ? 0 : 1;
}
