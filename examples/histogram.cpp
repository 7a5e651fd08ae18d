// A histogram of the samples between two limits. Those outside fall in no bin, and are skipped.
#include <kiln/kiln.h>

#include <cmath>
#include <cstdint>
#include <iostream>
#include <vector>

int main() {
  constexpr int bins = 16;
  constexpr float low = -2;
  constexpr float high = 2;
  std::vector<float> samples(10000);
  for (std::size_t i = 0; i < samples.size(); ++i) samples[i] = 2.5F * std::sin(static_cast<float>(i));

  const kiln::Context ctx;
  const kiln::Tensor counts = ctx.empty({bins}, kiln::DType::i32);
  ctx.assign(counts, 0);

  // The body runs once for each sample. `[skip]` drops an update whose index is out of range.
  const kiln::Kernel histogram =
      kiln::elementwise("histogram", "float x, float low, float high -> inout int32_t counts[skip]", R"(
    const float bin = floor((x - low) / (high - low) * counts.size(0));
    atomic_add(counts(cast<int64_t>(bin)), 1);)");
  histogram(ctx, ctx.upload(samples, {samples.size()}), low, high, counts);

  std::vector<std::int32_t> expected(bins);
  for (const float x : samples) {
    const int bin = static_cast<int>(std::floor((x - low) / (high - low) * bins));
    if (bin >= 0 && bin < bins) ++expected[bin];
  }
  const bool right = ctx.download<std::int32_t>(counts) == expected;
  std::cout << "histogram on " << ctx.device().str() << (right ? ": right\n" : ": WRONG\n");
  return right ? 0 : 1;
}
