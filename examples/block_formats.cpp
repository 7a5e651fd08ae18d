// Quantises a matrix to the block-scaled formats that models ship in, and restores it. docs/quantisation.md has their
// rounding.
#include <kiln/kiln.h>

#include <cmath>
#include <cstdint>
#include <iostream>
#include <string_view>

namespace {

using kiln::DType;
using kiln::Tensor;

constexpr std::int64_t rows = 128, columns = 256;

// A scale for each 128 columns, and each column of scales stored together.
Tensor through_fp8_groups(const kiln::Context& ctx, const Tensor& x) {
  const auto quantise = kiln::rowwise("to_fp8", "float x -> float q, row<128> float scale",
                                      "scale = maximum(amax<128>(abs(x)), 1e-10f) / 448; q = x / scale;");
  const auto restore = kiln::rowwise("from_fp8", "float q, row<128> float scale -> float x", "x = q * scale;");
  const Tensor q = ctx.empty({rows, columns}, DType::f8e4m3), restored = ctx.empty({rows, columns}, DType::f32);
  const Tensor scales = ctx.empty({columns / 128, rows}, DType::f32).transpose(0, 1);
  quantise(ctx, x, q, scales);
  restore(ctx, q, scales, restored);
  return restored;
}

// A power of two for each 32 columns. `top` is the exponent of the elements' largest value.
Tensor through_mx(const kiln::Context& ctx, const Tensor& x, DType elements, int top) {
  const auto quantise = kiln::rowwise("to_mx", "float x, int top -> float q, row<32> float scale", R"(
    const int power = max(ilogb(amax<32>(abs(x))), top - 127) - top;
    scale = ldexp(1.0f, power);
    q = x * ldexp(1.0f, -power);)");
  const auto restore = kiln::rowwise("from_mx", "float q, row<32> float scale -> float x", "x = q * scale;");
  const Tensor q = ctx.empty({rows, columns}, elements), restored = ctx.empty({rows, columns}, DType::f32);
  const Tensor scales = ctx.empty({rows, columns / 32}, DType::f8e8m0);
  quantise(ctx, x, top, q, scales);
  restore(ctx, q, scales, restored);
  return restored;
}

// An fp8 scale for each 16 columns, under one gain for the matrix. Scales lie in tiles of 128 rows by 4.
Tensor through_nvfp4(const kiln::Context& ctx, const Tensor& x) {
  const auto quantise = kiln::rowwise("to_nvfp4", "float x, row float gain -> float q, row<16> float scale", R"(
    scale = cast<f8e4m3>(amax<16>(abs(x)) * (gain / 6));
    const float scaled = x * (gain / scale);
    q = scale > 0 ? scaled : 0;)");
  const auto restore =
      kiln::rowwise("from_nvfp4", "float q, row<16> float scale, row float gain -> float x", "x = q * scale / gain;");
  const Tensor gain = ctx.eval(448 * 6 / kiln::amax(kiln::abs(x)));
  const kiln::Dims shape{rows / 128, 4, 32, columns};
  const Tensor q = ctx.empty(shape, DType::f4e2m1), restored = ctx.empty(shape, DType::f32);
  const Tensor scales = ctx.empty({rows / 128, columns / 64, 32, 4, 4}, DType::f8e4m3).permute({0, 3, 2, 1, 4});
  quantise(ctx, x.reshape(shape), gain, q, scales);
  restore(ctx, q, scales, gain, restored);
  return restored.reshape({rows, columns});
}

// ggml's record of 32 values is an f16 scale, and then their codes.
struct Records {
  Tensor bytes;

  Records(const kiln::Context& ctx, std::int64_t code_bytes)
      : bytes(ctx.empty({rows * columns / 32, 2 + code_bytes}, DType::u8)) {}
  [[nodiscard]] Tensor scales() const { return bytes.slice(1, 0, 2).view(DType::f16); }
  [[nodiscard]] Tensor codes(DType dtype) const { return bytes.slice(1, 2, bytes.size(1)).view(dtype); }
};

Tensor through_q8_0(const kiln::Context& ctx, const Tensor& x) {
  const auto quantise = kiln::rowwise("to_q8_0", "float x -> float q, row float d", R"(
    d = amax(abs(x)) / 127;
    const float scaled = x * (1 / d);
    q = d != 0 ? ::round(scaled) : 0;)");
  const Records records(ctx, 32);
  quantise(ctx, x.reshape({-1, 32}), records.codes(DType::i8), records.scales());
  return ctx.eval(kiln::cast(records.scales(), DType::f32) * records.codes(DType::i8)).reshape({rows, columns});
}

// Byte j has values j and j + 16. The first of the largest magnitude, with its sign, gets the code 0.
Tensor through_q4_0(const kiln::Context& ctx, const Tensor& x) {
  const auto quantise = kiln::rowwise("to_q4_0", "float x -> float q, row float d", R"(
    const int64_t peak = argmax(abs(x));
    d = sum(coord(1) * 16 + coord(2) == peak ? x : 0) / -8;
    const float scaled = x * (1 / d);
    q = (d != 0 ? scaled : 0) + 8.5f;)");
  const Records records(ctx, 16);
  const Tensor codes = records.codes(DType::u4).reshape({-1, 16, 2}).transpose(1, 2);
  const Tensor scales = records.scales().unsqueeze(2);
  quantise.along({1, 2})(ctx, x.reshape({-1, 2, 16}), codes, scales);
  const Tensor restored = ctx.empty({rows, columns}, DType::f32);
  ctx.assign(restored.reshape({-1, 2, 16}), (kiln::cast(codes, DType::f32) - 8) * scales);
  return restored;
}

}  // namespace

int main() {
  const kiln::Context ctx;
  const Tensor x = ctx.eval(kiln::randn({rows, columns}, 1));
  bool right = true;
  // Normal values lose a known share to each format's rounding.
  const auto check = [&](std::string_view format, const Tensor& restored, double usual) {
    const double error = std::sqrt(ctx.download<double>(ctx.eval(kiln::mean(kiln::square(restored - x))))[0]);
    std::cout << format << ": the root mean square error is " << error << '\n';
    right = right && std::abs(error / usual - 1) < 0.1;
  };
  check("fp8 in groups of 128", through_fp8_groups(ctx, x), 0.026);
  check("MXFP8", through_mx(ctx, x, DType::f8e4m3, 8), 0.029);
  check("MXFP4", through_mx(ctx, x, DType::f4e2m1, 2), 0.115);
  check("NVFP4", through_nvfp4(ctx, x), 0.095);
  check("Q8_0", through_q8_0(ctx, x), 0.0054);
  check("Q4_0", through_q4_0(ctx, x), 0.086);
  std::cout << "block_formats on " << ctx.device().str() << (right ? ": right\n" : ": WRONG\n");
  return right ? 0 : 1;
}
