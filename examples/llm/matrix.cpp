#include "matrix.h"

#include <stdexcept>

namespace llm {
namespace {

using kiln::DType;
using kiln::Tensor;

constexpr std::int64_t group = 32;

const auto times_bf16 =
    kiln::rowwise("times_bf16", "float w, float x, bool adds -> inout row float y",
                  "const float product = sum(w * x); y = adds ? y + product : product;", {.fast_math = true});

// As ggml's Q4_0: the weight of the largest magnitude becomes -8.
const auto to_4_bits = kiln::rowwise("to_4_bits", "float w -> float q, row<32> float scale", R"(
  const float high = amax<32>(w), low = amin<32>(w);
  scale = cast<bf16>((high > -low ? high : low) / -8);
  const float scaled = ::rintf(w * (1 / scale));
  q = scale != 0 ? scaled : 0;)");

const auto to_8_bits =
    kiln::rowwise("to_8_bits", "float x, float gain = 1, float eps -> float q, row<32> float scale", R"(
  float v = x;
  if constexpr (given(gain)) v *= rsqrt(mean(x * x) + eps) * gain;
  scale = maximum(amax<32>(abs(v)), 1e-30f) / 127;
  q = ::rintf(v * (1 / scale));)");

// Each element is a word of eight weights. Unpacking them one by one would take longer than reading them, so they are
// moved to the top of their bytes, and multiplied four at a time.
const auto times_4_bits = kiln::rowwise(
    "times_4_bits",
    "uint32_t w, row<4> float w_scale, int even, int odd, row<4> float x_scale, bool adds -> inout row float y", R"(
  const int dot = __dp4a(int(w << 4 & 0xf0f0f0f0), even, __dp4a(int(w & 0xf0f0f0f0), odd, 0));
  const float product = sum(dot * (w_scale * x_scale)) / 16;
  y = adds ? y + product : product;)",
    {.fast_math = true});

}  // namespace

Operand::Operand(const kiln::Context& ctx, std::int64_t size, bool is_quantised)
    : values_(ctx.empty({size}, is_quantised ? DType::i8 : DType::bf16)) {
  if (is_quantised && size % group != 0)
    throw std::runtime_error("for 4 bits, the model's sizes must be multiples of 32");
  if (is_quantised) scales_ = ctx.empty({size / group}, DType::f32);
}

// The even elements go before the odd ones.
void Operand::quantise(const kiln::Context& ctx, const kiln::Expr& x, const kiln::OptionalExpr& gain,
                       double eps) const {
  to_8_bits.along({0, 1})(ctx, x.reshape({-1, 2}), gain, eps, values_.reshape({2, -1}).transpose(0, 1), *scales_);
}

void Operand::set(const kiln::Context& ctx, const kiln::Expr& x) const {
  scales_ ? quantise(ctx, x, kiln::none, 0) : ctx.assign(values_, x);
}

void Operand::set_normed(const kiln::Context& ctx, const Tensor& x, const Tensor& gain, double eps) const {
  scales_ ? quantise(ctx, x, gain.reshape({-1, 2}), eps) : ctx.assign(values_, kiln::rms_norm(x, gain, eps));
}

Matrix::Matrix(const kiln::Context& ctx, const std::vector<Tensor>& parts, bool is_quantised) {
  const std::int64_t columns = parts[0].size(1);
  std::int64_t rows = 0;
  for (const Tensor& part : parts) rows += part.size(0);
  if (!is_quantised && parts.size() == 1 && parts[0].dtype() == DType::bf16) {
    weights_ = parts[0];
    return;
  }
  weights_ = ctx.empty({rows, columns}, is_quantised ? DType::i4 : DType::bf16);
  if (is_quantised) scales_ = ctx.empty({rows, columns / group}, DType::bf16);
  for (std::int64_t first = 0; const Tensor& part : parts) {
    const std::int64_t end = first + part.size(0);
    if (is_quantised) to_4_bits(ctx, part, weights_.slice(0, first, end), scales_->slice(0, first, end));
    if (!is_quantised) ctx.assign(weights_.slice(0, first, end), part);
    first = end;
  }
}

void Matrix::multiply(const kiln::Context& ctx, const Operand& x, const Tensor& y, bool adds) const {
  if (!scales_) return times_bf16(ctx, weights_, x.values_, adds, y);
  const Tensor words = x.values_.view(DType::i32).reshape({2, -1});
  times_4_bits(ctx, weights_.view(DType::u32), *scales_, words.select(0, 0), words.select(0, 1), *x.scales_, adds, y);
}

}  // namespace llm
