// Activation functions.
#pragma once

#include "templates/ops/elementary.h"

namespace kiln::device::op {

// @when sigmoid silu
template <class T>
KILN_FN T sigmoid(T x) {
#ifdef __CUDA_ARCH__
  // A division branches on its range. This divisor lies between 1 and 2, where the reciprocal is within one ulp.
  if constexpr (is_same<T, float>) {
    const float power = ::expf(-::fabsf(x));
    float inverse;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(1 + power));
    // @when InGroups+sigmoid InGroups+silu
    // The same bits, from more instructions. But a compiler would repeat the one above in each pass.
    inverse = __fdividef(1, 1 + power);
    // @when sigmoid silu
    return x < 0 ? power * inverse : inverse;
  }
#endif
  return 1 / (1 + exp(-x));
}
// @when relu
template <class T>
KILN_FN T relu(T x) {
  return x > T(0) || x != x ? x : T(0);
}
// @when silu
template <class T>
KILN_FN T silu(T x) {
  return x * sigmoid(x);
}
// @when gelu
template <class T>
KILN_FN T gelu(T x) {
  return T(0.5) * x * (1 + erf(x * T(0.70710678118654752440)));
}
// @when gelu_tanh
template <class T>
KILN_FN T gelu_tanh(T x) {
  return T(0.5) * x * (1 + tanh(T(0.79788456080286535588) * (x + T(0.044715) * x * x * x)));
}
// @when softplus
template <class T>
KILN_FN T softplus(T x, T beta = 1, T threshold = 20) {
  // From 40 on, the formula rounds to x even in a double, until exp overflows.
  return x * beta > threshold || x * beta > 40 ? x : log1p(exp(x * beta)) / beta;
}
// @end

}  // namespace kiln::device::op
