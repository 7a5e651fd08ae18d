#pragma once

// Ops that put a result together from parts, or from numbers alone.

#include <concepts>
#include <cstdint>
#include <vector>

#include "kiln/api.h"
#include "kiln/expr.h"

namespace kiln {

/// The inputs, one after another along `dim`, in their common dtype. Throws ShapeError unless they agree in the other
/// dimensions, and TypeError if there is none.
KILN_API Expr cat(const std::vector<Expr>& inputs, std::int64_t dim = 0);
template <std::same_as<Tensor> T>
Expr cat(const std::vector<T>& inputs, std::int64_t dim = 0) {
  return cat(std::vector<Expr>(inputs.begin(), inputs.end()), dim);
}

/// The same along a new dimension, for inputs of one shape.
KILN_API Expr stack(const std::vector<Expr>& inputs, std::int64_t dim = 0);
template <std::same_as<Tensor> T>
Expr stack(const std::vector<T>& inputs, std::int64_t dim = 0) {
  return stack(std::vector<Expr>(inputs.begin(), inputs.end()), dim);
}

/// start, start + step, and so on, short of `stop`: i64 if all three are integers, and otherwise f32. Throws TypeError
/// unless they are real numbers, and ValueError if the step is 0 or leads away from `stop`.
KILN_API Expr arange(const Expr& start, const Expr& stop, const Expr& step = 1);
inline Expr arange(const Expr& stop) { return arange(0, stop); }

}  // namespace kiln
