// Rotary position embedding, in place, on the queries inside a packed QKV tensor. Each token's angles come from a
// table, by its position.
#include <kiln/kiln.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <iostream>
#include <vector>

int main() {
  constexpr int heads = 3;
  constexpr int half = 8;  // Of a head.
  constexpr int longest = 64;
  const std::vector<std::int64_t> places{0, 1, 2, 63, 17};
  const int tokens = static_cast<int>(places.size());
  std::vector<float> values(tokens * 3 * heads * 2 * half);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = std::sin(static_cast<float>(i));
  const auto angle = [](std::int64_t place, int j) { return place * std::pow(10000.0, -1.0 * j / half); };
  std::vector<double> cos_sin;
  for (int place = 0; place < longest; ++place) {
    for (int j = 0; j < half; ++j)
      cos_sin.insert(cos_sin.end(), {std::cos(angle(place, j)), std::sin(angle(place, j))});
  }

  const kiln::Context ctx;
  const kiln::Tensor qkv = ctx.upload(values, {tokens, 3, heads, 2 * half});
  const kiln::Tensor table = ctx.upload(cos_sin, {longest, half, 2}, kiln::DType::f32);
  const kiln::Tensor positions = ctx.upload(places, {tokens, 1, 1});

  const kiln::Kernel rotate = kiln::elementwise("rotate", "T table[], int64_t position -> inout T a, inout T b", R"(
    const T c = table(position, coord(-1), 0), s = table(position, coord(-1), 1);
    const T turned = a * c - b * s;
    b = a * s + b * c;
    a = turned;)");
  // The halves of each head interleave in memory but share no byte, so nothing is copied.
  const kiln::Tensor q = qkv.select(1, 0);
  rotate(ctx, table, positions, q.slice(-1, 0, half), q.slice(-1, half, 2 * half));

  std::vector<double> expected(values.begin(), values.end());
  for (int token = 0; token < tokens; ++token) {
    for (int head = 0; head < heads; ++head) {
      for (int j = 0; j < half; ++j) {
        const int at = (token * 3 * heads + head) * 2 * half + j;
        const double turn = angle(places[token], j);
        expected[at] = values[at] * std::cos(turn) - values[at + half] * std::sin(turn);
        expected[at + half] = values[at] * std::sin(turn) + values[at + half] * std::cos(turn);
      }
    }
  }
  const bool right = std::ranges::equal(ctx.download<double>(qkv), expected,
                                        [](double a, double b) { return std::abs(a - b) < 1e-6; });
  std::cout << "rotary embedding on " << ctx.device().str() << (right ? ": right\n" : ": WRONG\n");
  return right ? 0 : 1;
}
