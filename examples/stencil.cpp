// A 5x5 filter with clamped edges, on an RGB image whose rows are padded and stored bottom-up, as in a BMP file.
#include <kiln/kiln.h>

#include <algorithm>
#include <cstdint>
#include <iostream>
#include <vector>

int main() {
  constexpr int height = 13;
  constexpr int width = 21;
  constexpr int pitch = 64;  // Bytes in a row.
  std::vector<std::uint8_t> bytes(height * pitch);
  for (int i = 0; i < height * pitch; ++i) bytes[i] = static_cast<std::uint8_t>(i * i % 251);
  // These add up to 256. They lean upward, so an image that was upside down would give another result.
  const std::vector<int> taps{2, 8, 12, 8, 2, 4, 16, 24, 16, 4, 6, 24, 36, 24, 6, 3, 12, 18, 12, 3, 1, 4, 6, 4, 1};

  const kiln::Context ctx;
  const kiln::Tensor file = ctx.upload(bytes, {height * pitch});
  const kiln::Tensor image = file.as_strided({height, width, 3}, {pitch, 3, 1}).flip(0);
  const kiln::Tensor filtered = ctx.empty(image.shape(), kiln::DType::u8);

  // `[clamp]` moves an index that is outside the image to its edge.
  const kiln::Kernel filter = kiln::elementwise("filter", "uint8_t image[clamp], int weights[] -> uint8_t y", R"(
    int total = 128;
    for (int i = 0; i < 5; ++i) {
      for (int j = 0; j < 5; ++j) total += weights(i, j) * image(coord(0) + i - 2, coord(1) + j - 2, coord(2));
    }
    y = total / 256;)");
  filter(ctx, image, ctx.upload(taps, {5, 5}), filtered);

  std::vector<std::uint8_t> expected;
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < width; ++x) {
      for (int channel = 0; channel < 3; ++channel) {
        int total = 128;
        for (int tap = 0; tap < 25; ++tap) {
          const int row = height - 1 - std::clamp(y + tap / 5 - 2, 0, height - 1);
          total += taps[tap] * bytes[row * pitch + std::clamp(x + tap % 5 - 2, 0, width - 1) * 3 + channel];
        }
        expected.push_back(static_cast<std::uint8_t>(total / 256));
      }
    }
  }
  const bool right = ctx.download<std::uint8_t>(filtered) == expected;
  std::cout << "stencil on " << ctx.device().str() << (right ? ": right\n" : ": WRONG\n");
  return right ? 0 : 1;
}
