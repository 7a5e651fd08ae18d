// A matrix of weights, in bf16 or in four bits, that multiplies one vector.
#pragma once

#include <optional>
#include <vector>

#include <kiln/kiln.h>

namespace llm {

// What a matrix multiplies: a vector in bf16, or for four bits in groups of 32 integers with a scale.
class Operand {
 public:
  Operand(const kiln::Context& ctx, std::int64_t size, bool is_quantised);

  // Write these, and then call finish().
  [[nodiscard]] const kiln::Tensor& values() const { return values_; }
  void finish(const kiln::Context& ctx) const;
  // Or set it to the RMSNorm of `x`.
  void set_normed(const kiln::Context& ctx, const kiln::Tensor& x, const kiln::Tensor& gain, double eps) const;

 private:
  friend class Matrix;

  [[nodiscard]] kiln::Tensor words(int half) const;

  kiln::Tensor values_;
  kiln::Tensor integers_;  // The first halves of all groups, then the second.
  std::optional<kiln::Tensor> scales_;
};

class Matrix {
 public:
  // It has the rows of all those, in turn.
  Matrix(const kiln::Context& ctx, const std::vector<kiln::Tensor>& parts, bool is_quantised);

  // y = this * x + residual.
  void multiply(const kiln::Context& ctx, const Operand& x, const kiln::Tensor& y,
                const kiln::OptionalExpr& residual = kiln::none) const;
  // y = silu(this * x) * (up * x).
  void gate(const kiln::Context& ctx, const Matrix& up, const Operand& x, const kiln::Tensor& y) const;

 private:
  kiln::Tensor weights_;
  std::optional<kiln::Tensor> scales_;
};

}  // namespace llm
