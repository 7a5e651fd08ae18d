#include "matrix.h"

#include <stdexcept>
#include <string>

namespace llm {
namespace {

using kiln::DType;
using kiln::Tensor;

constexpr std::int64_t group = 32;

const auto times_bf16 = kiln::rowwise("times_bf16", "float w, float x, row float residual = 0 -> row float y",
                                      "y = residual + sum(w * x);", {.fast_math = true});
const auto gate_bf16 = kiln::rowwise("gate_bf16", "float gate, float up, float x -> row float y",
                                     "y = silu(sum(gate * x)) * sum(up * x);", {.fast_math = true});

// As ggml's Q4_0: the weight of the largest magnitude becomes -8, and a byte has one from each half of a group.
const auto to_4_bits = kiln::rowwise("to_4_bits", "float w -> float q, row float scale", R"(
  const float high = amax(w), low = amin(w);
  scale = cast<bf16>((high > -low ? high : low) / -8);
  const float scaled = ::rintf(w * (1 / scale));
  q = scale != 0 ? scaled : 0;)");

const std::string in_8_bits = "scale = maximum(amax<32>(abs(v)), 1e-30f) / 127; q = ::rintf(v * (1 / scale));";
const auto to_8_bits =
    kiln::rowwise("to_8_bits", "float v -> float q, row<32> float scale", in_8_bits, {.fast_math = true})
        .along({0, 1, 2});
const auto norm_to_8_bits =
    kiln::rowwise("norm_to_8_bits", "float x, float gain, float eps -> float q, row<32> float scale",
                  "const float v = x * rsqrt(mean(x * x) + eps) * gain;" + in_8_bits, {.fast_math = true})
        .along({0, 1, 2});

// Each element is a word of eight weights. Unpacking them one by one would take longer than reading them, so they are
// moved to the top of their bytes, and multiplied four at a time.
const kiln::KernelOptions with_dot{.preamble = R"(
  __device__ int dot(uint32_t w, int low, int high) {
    return __dp4a(int(w << 4 & 0xf0f0f0f0), low, __dp4a(int(w & 0xf0f0f0f0), high, 0));
  })",
                                   .fast_math = true};
const auto times_4_bits = kiln::rowwise(
    "times_4_bits",
    "uint32_t w, row<4> float w_scale, int low, int high, row<4> float scale, row float residual = 0 -> row float y",
    "y = residual + sum(dot(w, low, high) * (w_scale * scale)) / 16;", with_dot);
const auto gate_4_bits =
    kiln::rowwise("gate_4_bits",
                  "uint32_t gate, row<4> float gate_scale, uint32_t up, row<4> float up_scale, int low, int high, "
                  "row<4> float scale -> row float y",
                  R"(
  y = silu(sum(dot(gate, low, high) * (gate_scale * scale)) / 16);
  y *= sum(dot(up, low, high) * (up_scale * scale)) / 16;)",
                  with_dot);

Tensor in_halves(const Tensor& x) { return x.reshape({-1, 2, group / 2}); }

}  // namespace

Operand::Operand(const kiln::Context& ctx, std::int64_t size, bool is_quantised)
    : values_(ctx.empty({size}, DType::bf16)) {
  if (!is_quantised) return;
  if (size % group != 0) throw std::runtime_error("for 4 bits, the model's sizes must be multiples of 32");
  integers_ = ctx.empty({2, size / group, group / 2}, DType::i8);
  scales_ = ctx.empty({size / group}, DType::f32);
}

void Operand::finish(const kiln::Context& ctx) const {
  if (scales_) to_8_bits(ctx, in_halves(values_), integers_.transpose(0, 1), *scales_);
}

void Operand::set_normed(const kiln::Context& ctx, const Tensor& x, const Tensor& gain, double eps) const {
  if (!scales_) return ctx.assign(values_, kiln::rms_norm(x, gain, eps));
  norm_to_8_bits(ctx, in_halves(x), in_halves(gain), eps, integers_.transpose(0, 1), *scales_);
}

Tensor Operand::words(int half) const { return integers_.select(0, half).reshape({-1}).view(DType::i32); }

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
    const Tensor own = weights_.slice(0, first, end);
    if (is_quantised) {
      to_4_bits.along({1, 2})(ctx, in_halves(part).transpose(1, 2), own.reshape({-1, group / 2, 2}),
                              scales_->slice(0, first, end).reshape({-1}));
    } else {
      ctx.assign(own, part);
    }
    first = end;
  }
}

void Matrix::multiply(const kiln::Context& ctx, const Operand& x, const Tensor& y,
                      const kiln::OptionalExpr& residual) const {
  if (!scales_) return times_bf16(ctx, weights_, x.values_, residual, y);
  times_4_bits(ctx, weights_.view(DType::u32), *scales_, x.words(0), x.words(1), *x.scales_, residual, y);
}

void Matrix::gate(const kiln::Context& ctx, const Matrix& up, const Operand& x, const Tensor& y) const {
  if (!scales_) return gate_bf16(ctx, weights_, up.weights_, x.values_, y);
  gate_4_bits(ctx, weights_.view(DType::u32), *scales_, up.weights_.view(DType::u32), *up.scales_, x.words(0),
              x.words(1), *x.scales_, y);
}

}  // namespace llm
