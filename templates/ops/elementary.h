// Ops that are the math library's, for float and double.
#pragma once

#include "templates/types.h"

namespace kiln::device::op {

// @when KILN_LIBM
#define KILN_LIBM(name)                                \
  KILN_FN float name(float x) { return ::name##f(x); } \
  KILN_FN double name(double x) { return ::name(x); }
// @when KILN_LIBM2
#define KILN_LIBM2(name)                                           \
  KILN_FN float name(float x, float y) { return ::name##f(x, y); } \
  KILN_FN double name(double x, double y) { return ::name(x, y); }
// @when sqrt
KILN_LIBM(sqrt)
// @when rsqrt
KILN_LIBM(rsqrt)
// @when exp
KILN_LIBM(exp)
// @when exp2
KILN_LIBM(exp2)
// @when expm1
KILN_LIBM(expm1)
// @when log
KILN_LIBM(log)
// @when log2
KILN_LIBM(log2)
// @when log10
KILN_LIBM(log10)
// @when log1p
KILN_LIBM(log1p)
// @when sin
KILN_LIBM(sin)
// @when cos
KILN_LIBM(cos)
// @when tan
KILN_LIBM(tan)
// @when asin
KILN_LIBM(asin)
// @when acos
KILN_LIBM(acos)
// @when atan
KILN_LIBM(atan)
// @when sinh
KILN_LIBM(sinh)
// @when cosh
KILN_LIBM(cosh)
// @when tanh
KILN_LIBM(tanh)
// @when asinh
KILN_LIBM(asinh)
// @when acosh
KILN_LIBM(acosh)
// @when atanh
KILN_LIBM(atanh)
// @when erf
KILN_LIBM(erf)
// @when erfc
KILN_LIBM(erfc)
// @when erfinv
KILN_LIBM(erfinv)
// @when lgamma
KILN_LIBM(lgamma)
// @when atan2
KILN_LIBM2(atan2)
// @when hypot
// CUDA's own may round the largest number up to infinity.
template <class T>
KILN_FN T hypot(T a, T b) {
  const T larger = ::fmax(::fabs(a), ::fabs(b));
  const T negligible = larger * (sizeof(T) == 4 ? T(0x1p-12) : T(0x1p-27));
  return (::fabs(a) < negligible || ::fabs(b) < negligible) ? larger : ::hypot(a, b);
}
// @when copysign
KILN_LIBM2(copysign)
// @when KILN_ROUNDING
#define KILN_ROUNDING(name, libm)                      \
  template <class T>                                   \
  KILN_FN T name(T x) {                                \
    return x;                                          \
  }                                                    \
  KILN_FN float name(float x) { return ::libm##f(x); } \
  KILN_FN double name(double x) { return ::libm(x); }
// @when floor
KILN_ROUNDING(floor, floor)
// @when ceil
KILN_ROUNDING(ceil, ceil)
// @when trunc
KILN_ROUNDING(trunc, trunc)
// @when round
KILN_ROUNDING(round, rint)
// @when frac
template <class T>
KILN_FN T frac(T x) {
  return x - trunc(x);
}
// @when logaddexp
template <class T>
KILN_FN T logaddexp(T a, T b) {
  // Equal infinities would give NaN as their difference.
  const T gap = a == b ? T(0) : a > b ? b - a : a - b;
  return (a > b ? a : b) + log1p(exp(gap));
}
// @end

}  // namespace kiln::device::op
