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

  void set(const kiln::Context& ctx, const kiln::Expr& x) const;
  // To the RMSNorm of `x`.
  void set_normed(const kiln::Context& ctx, const kiln::Tensor& x, const kiln::Tensor& gain, double eps) const;

 private:
  friend class Matrix;

  void quantise(const kiln::Context& ctx, const kiln::Expr& x, const kiln::OptionalExpr& gain, double eps) const;

  kiln::Tensor values_;
  std::optional<kiln::Tensor> scales_;
};

class Matrix {
 public:
  // It has the rows of all those, in turn.
  Matrix(const kiln::Context& ctx, const std::vector<kiln::Tensor>& parts, bool is_quantised);

  // y = this * x, or y += this * x.
  void multiply(const kiln::Context& ctx, const Operand& x, const kiln::Tensor& y, bool adds = false) const;

 private:
  kiln::Tensor weights_;
  std::optional<kiln::Tensor> scales_;
};

}  // namespace llm
