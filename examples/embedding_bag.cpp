// Sums of a table's rows over bags of different sizes, which only the device knows. Its backward pass repeats exactly.
#include <kiln/kiln.h>

#include <cstdint>
#include <iostream>
#include <numeric>
#include <vector>

int main() {
  constexpr int vocabulary = 50, width = 16, bags = 4, largest_bag = 8;
  const std::vector<std::int64_t> words{7, 0, 7, 49, 3, 7, 23, 0, 1}, bounds{0, 3, 3, 8, 9};
  std::vector<float> weights(vocabulary * width), errors(bags * width);
  std::iota(weights.begin(), weights.end(), 0.0F);
  std::iota(errors.begin(), errors.end(), 0.5F);

  const kiln::Context ctx(kiln::Context().device(), {.deterministic = true});
  const kiln::Tensor table = ctx.upload(weights, {vocabulary, width}), ids = ctx.upload(words, {words.size()});
  const kiln::Tensor offsets = ctx.upload(bounds, {bags + 1, 1}), starts = offsets.slice(0, 0, bags);
  const kiln::Tensor sizes = ctx.eval(offsets.slice(0, 1, bags + 1) - starts);

  // The call has room for the largest bag, and each takes only as long as its own size.
  const kiln::Kernel bag =
      kiln::rowwise("bag", "T table[], int64_t ids[], row int64_t start, length<1> size -> row T y",
                    "y = sum(table(ids(start + coord(1)), coord(2)));");
  const kiln::Tensor sums = ctx.empty({bags, width}, kiln::DType::f32);
  bag.over({bags, largest_bag, width}).along({1})(ctx, table, ids, starts, sizes.unsqueeze(2), sums);

  // Each word's row gets the gradient of its bag.
  const kiln::Kernel spread = kiln::elementwise("spread", "T of_bag, int64_t start, length<1> size -> T of_word[]",
                                                "of_word(start + coord(1), coord(2)) = of_bag;");
  const kiln::Tensor of_words = ctx.empty({words.size(), width}, kiln::DType::f32), gradient = ctx.eval(table * 0);
  spread.over({bags, largest_bag, width})(ctx, ctx.upload(errors, {bags, 1, width}), starts.unsqueeze(2),
                                          sizes.unsqueeze(2), of_words);
  kiln::index_add_(ctx, gradient, 0, ids, of_words);

  std::vector<float> expected_sums(errors.size()), expected_gradient(weights.size());
  for (std::int64_t i = 0; i < std::ssize(errors); ++i) {
    for (std::int64_t word = bounds[i / width]; word < bounds[i / width + 1]; ++word) {
      expected_sums[i] += weights[words[word] * width + i % width];
      expected_gradient[words[word] * width + i % width] += errors[i];
    }
  }
  const bool right = ctx.download<float>(sums) == expected_sums && ctx.download<float>(gradient) == expected_gradient;
  std::cout << "embedding_bag on " << ctx.device().str() << (right ? ": right\n" : ": WRONG\n");
  return right ? 0 : 1;
}
