// Softmax with an optional mask. A row that is masked whole gives zeros, not NaNs.
#include <kiln/kiln.h>

#include <cmath>
#include <iostream>
#include <vector>

int main() {
  constexpr int rows = 3;
  constexpr int columns = 100;
  std::vector<float> scores(rows * columns);
  std::vector<bool> keep(rows * columns);
  for (int i = 0; i < rows * columns; ++i) {
    scores[i] = 4 * std::sin(static_cast<float>(i));
    keep[i] = i % columns < 40 * (i / columns);  // Row 0 keeps nothing.
  }

  const kiln::Kernel masked_softmax = kiln::rowwise("masked_softmax", "T x, bool keep = true -> T y", R"(
    T top = amax(keep ? x : -INFINITY);
    T e = keep ? exp(x - top) : 0;
    T total = sum(e);
    y = e * (total > 0 ? 1 / total : 0);)");

  const kiln::Context ctx;
  const kiln::Tensor x = ctx.upload(scores, {rows, columns});
  const kiln::Tensor y = ctx.empty({rows, columns}, kiln::DType::f32);
  bool right = true;
  for (const bool masked : {true, false}) {
    if (masked) {
      masked_softmax(ctx, x, ctx.upload(keep, {rows, columns}), y);
    } else {
      masked_softmax(ctx, x, kiln::none, y);  // A kernel of its own, which loads no mask.
    }

    const auto power = [&](int i) { return !masked || keep[i] ? std::exp(double{scores[i]}) : 0; };
    std::vector<double> totals(rows);
    for (int i = 0; i < rows * columns; ++i) totals[i / columns] += power(i);
    const std::vector<float> result = ctx.download<float>(y);
    for (int i = 0; i < rows * columns; ++i)
      right = right && std::abs(result[i] - (power(i) > 0 ? power(i) / totals[i / columns] : 0)) < 1e-6;
  }
  std::cout << "masked_softmax on " << ctx.device().str() << (right ? ": right\n" : ": WRONG\n");
  return right ? 0 : 1;
}
