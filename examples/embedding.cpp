// An embedding lookup: as a built-in op, and as a kernel that adds a position embedding in the same launch.
#include <kiln/kiln.h>

#include <cstdint>
#include <iostream>
#include <numeric>
#include <vector>

int main() {
  constexpr int vocabulary = 50;
  constexpr int width = 16;
  const std::vector<std::int32_t> tokens{7, 0, 49, 7, 23};
  const int count = static_cast<int>(tokens.size());
  std::vector<float> words(vocabulary * width);
  std::vector<float> places(count * width);
  std::iota(words.begin(), words.end(), 0.0F);
  std::iota(places.begin(), places.end(), 0.5F);

  const kiln::Context ctx;
  const kiln::Tensor table = ctx.upload(words, {vocabulary, width}, kiln::DType::f16);
  const kiln::Tensor positions = ctx.upload(places, {count, width});
  const kiln::Tensor ids = ctx.upload(tokens, {count});

  const kiln::Tensor rows = ctx.eval(kiln::index_select(table, 0, ids));

  // `table[]` is the whole tensor, and every access to it is checked. The ids broadcast along each row.
  const kiln::Kernel embed =
      kiln::elementwise("embed", "T table[], int64_t id, T position -> T y", "y = table(id, coord(-1)) + position;");
  const kiln::Tensor sums = ctx.empty({count, width}, kiln::DType::f32);
  embed(ctx, table, ids.unsqueeze(1), positions, sums);

  std::vector<float> expected_rows;
  std::vector<float> expected_sums;
  for (int i = 0; i < count; ++i) {
    for (int j = 0; j < width; ++j) {
      expected_rows.push_back(words[tokens[i] * width + j]);
      expected_sums.push_back(expected_rows.back() + places[i * width + j]);
    }
  }
  const bool right = ctx.download<float>(rows) == expected_rows && ctx.download<float>(sums) == expected_sums;
  std::cout << "embedding on " << ctx.device().str() << (right ? ": right\n" : ": WRONG\n");
  return right ? 0 : 1;
}
