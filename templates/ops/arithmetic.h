// Arithmetic. Integers wrap at their own width, and no division traps.
#pragma once

#include "templates/ops/classification.h"
#include "templates/ops/elementary.h"

namespace kiln::device::op {

// @when Wrapping
// Unsigned and at least as wide as int, since C++ computes narrower types in signed int.
template <class T>
using Wrapping = If<is_integer<T> || is_same<T, bool>, If<sizeof(T) == 8, u64, u32>, T>;
// @when add
template <class T>
KILN_FN T add(T a, T b) {
  return T(Wrapping<T>(a) + Wrapping<T>(b));
}
// @when sub
template <class T>
KILN_FN T sub(T a, T b) {
  return T(Wrapping<T>(a) - Wrapping<T>(b));
}
// @when mul
template <class T>
KILN_FN T mul(T a, T b) {
  return T(Wrapping<T>(a) * Wrapping<T>(b));
}
// @when div
template <class T>
KILN_FN T div(T a, T b) {
  return a / b;
}
// @when neg
template <class T>
KILN_FN T neg(T x) {
  return T(-Wrapping<T>(x));
}
// @when square
template <class T>
KILN_FN T square(T x) {
  return mul(x, x);
}
// @when reciprocal
template <class T>
KILN_FN T reciprocal(T x) {
  return T(1) / x;
}
// @when abs
template <class T>
KILN_FN T abs(T x) {
  return signbit(x) ? neg(x) : x;
}
KILN_FN float abs(float x) { return ::fabsf(x); }
KILN_FN double abs(double x) { return ::fabs(x); }
// @when fmod
KILN_LIBM2(fmod)
template <class T>
KILN_FN T fmod(T a, T b) {
  return b == 0 || (is_signed<T> && b == T(-1)) ? T(0) : T(a % b);
}
// @when remainder
template <class T>
KILN_FN T remainder(T a, T b) {
  const T left = fmod(a, b);
  return left != 0 && signbit(left) != signbit(b) ? T(left + b) : left;
}
// @when floor_divide
template <class T>
KILN_FN T floor_divide(T a, T b) {
  const T left = fmod(a, b);
  const T rounded_up = left != 0 && signbit(left) != signbit(b) ? 1 : 0;
  if constexpr (is_floating<T>) {
    if (b == 0) return a / b;
    // floor(a / b) would be one too large where the quotient rounds up to a whole number.
    const T nearly_whole = (a - left) / b - rounded_up;
    const T below = floor(nearly_whole);
    return nearly_whole == 0 ? copysign(T(0), a / b) : nearly_whole - below > T(0.5) ? below + 1 : below;
  } else {
    return b == 0 ? T(0) : is_signed<T> && b == T(-1) ? neg(a) : T(a / b - rounded_up);
  }
}
// @when pow
KILN_LIBM2(pow)
template <class T, class Exponent>
KILN_FN T pow(T base, Exponent exponent) {
  if (signbit(exponent) && base != 1 && !(is_signed<T> && base == T(-1))) return 0;
  T result = 1;
  for (auto bits = Wrapping<Exponent>(exponent); bits != 0; bits >>= 1, base = mul(base, base)) {
    if (bits & 1) result = mul(result, base);
  }
  return result;
}
// @when pow_by_number
// All threads take the same branch. As in PyTorch, these powers are computed the short way.
template <class T>
KILN_FN T pow_by_number(T base, T exponent) {
  if (exponent == 2) return base * base;
  if (exponent == 3) return base * base * base;
  if (exponent == T(0.5)) return sqrt(base);
  if (exponent == T(-0.5)) return rsqrt(base);
  if (exponent == -1) return 1 / base;
  if (exponent == -2) return 1 / (base * base);
  return pow(base, exponent);
}
// @when with_odd_sign
// Rounding makes a large exponent even.
template <class T>
KILN_FN T with_odd_sign(T power, T base, bool exponent_is_odd) {
  return exponent_is_odd ? copysign(power, base) : power;
}
// @when quarter_beyond
// Of an element of a layer_norm, whose statistics are those of quarters.
template <class T>
KILN_FN T quarter_beyond(T x, T origin) {
  return ::fma(x, T(0.25), -origin);
}
// @when lerp
// Measured from the nearer end, so that both ends are exact, whatever the other one holds.
template <class T>
KILN_FN T lerp(T start, T end, T weight) {
  bool near_start;
  if constexpr (is_complex<T>) {
    near_start = weight.re * weight.re + weight.im * weight.im < 0.25F;
  } else {
    near_start = weight < T(0.5) && weight > T(-0.5);
  }
  const T from = near_start ? start : end;
  const T step = near_start ? weight : weight - T(1);
  return step == T(0) ? from : from + step * (end - start);
}
// @end

}  // namespace kiln::device::op
