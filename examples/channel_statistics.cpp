// The minimum, maximum, mean and variance of each channel of a batch of images, in one pass over memory.
#include <kiln/kiln.h>

#include <algorithm>
#include <cmath>
#include <iostream>
#include <vector>

int main() {
  constexpr int images = 8;
  constexpr int channels = 3;
  constexpr int side = 50;
  std::vector<float> pixels(images * channels * side * side);
  std::vector<std::vector<double>> by_channel(channels);
  for (std::size_t i = 0; i < pixels.size(); ++i) {
    const std::size_t channel = i / (side * side) % channels;
    pixels[i] = static_cast<float>(100 * channel) + std::sin(static_cast<float>(i));
    by_channel[channel].push_back(pixels[i]);
  }

  // Each reduction in a body is a pass, so one reduce() gathers all four. The merge is Chan's.
  const kiln::Kernel statistics = kiln::rowwise(
      "channel_statistics", "float x -> row float low, row float high, row float average, row float variance", R"(
    Moments all = reduce(Moments{x, x, 1, x, 0}, Moments{INFINITY, -INFINITY, 0, 0, 0}, merge);
    low = all.low;
    high = all.high;
    average = all.mean;
    variance = all.squares / all.count;)",
      {.preamble = R"(
    struct Moments { float low, high, count, mean, squares; };
    __device__ Moments merge(Moments a, Moments b) {
      float count = a.count + b.count, gap = b.mean - a.mean, share = count > 0 ? b.count / count : 0;
      return {min(a.low, b.low), max(a.high, b.high), count, a.mean + gap * share,
              a.squares + b.squares + gap * gap * a.count * share};
    })"});

  const kiln::Context ctx;
  const kiln::Tensor out = ctx.empty({channels, 4}, kiln::DType::f32);
  statistics.along({0, 2, 3})(ctx, ctx.upload(pixels, {images, channels, side, side}), out.select(1, 0),
                              out.select(1, 1), out.select(1, 2), out.select(1, 3));

  const std::vector<float> result = ctx.download<float>(out);
  bool right = true;
  for (int c = 0; c < channels; ++c) {
    const auto count = static_cast<double>(by_channel[c].size());
    double mean = 0;
    double variance = 0;
    for (const double value : by_channel[c]) mean += value / count;
    for (const double value : by_channel[c]) variance += (value - mean) * (value - mean) / count;
    const auto [low, high] = std::ranges::minmax(by_channel[c]);
    right = right && result[4 * c] == low && result[4 * c + 1] == high && std::abs(result[4 * c + 2] - mean) < 1e-3 &&
            std::abs(result[4 * c + 3] - variance) < 1e-3;
  }
  std::cout << "channel_statistics on " << ctx.device().str() << (right ? ": right\n" : ": WRONG\n");
  return right ? 0 : 1;
}
