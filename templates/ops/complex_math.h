// Ops on the parts of complex numbers, and their elementary functions, with C's special values.
#pragma once

#include "templates/complex.h"
#include "templates/ops/arithmetic.h"

namespace kiln::device::op {

// @when real
template <class T>
KILN_FN auto real(T x) {
  if constexpr (is_complex<T>) {
    return x.re;
  } else {
    return x;
  }
}
// @when imag
template <class T>
KILN_FN auto imag(T x) {
  if constexpr (is_complex<T>) {
    return x.im;
  } else {
    return T(0);
  }
}
// @when conj
template <class T>
KILN_FN T conj(T x) {
  if constexpr (is_complex<T>) x.im = -x.im;
  return x;
}
// @when angle
template <class T>
KILN_FN auto angle(T x) {
  if constexpr (is_complex<T>) {
    return atan2(x.im, x.re);
  } else {
    return x != x ? x : x < 0 ? T(3.14159265358979323846) : T(0);
  }
}
// @when abs+Complex
template <class T>
KILN_FN T abs(Complex<T> z) {
  return hypot(z.re, z.im);
}
// @when sqrt+Complex
template <class T>
KILN_FN Complex<T> sqrt(Complex<T> z) {
  if (isinf(z.im)) return {infinity<T>(), z.im};
  if (isinf(z.re)) {
    const T zero = z.im != z.im ? z.im : T(0);
    return z.re > 0 ? Complex<T>(z.re, copysign(zero, z.im)) : Complex<T>(zero, copysign(z.re, z.im));
  }
  if (z.re == 0 && z.im == 0) return {0, z.im};
  // Scaling by a square keeps the sum below clear of both ends of the range.
  const T scale = abs(z.re) > 1 || abs(z.im) > 1 ? T(0.25) : T(0x1p26);
  const T re = z.re * scale * scale;
  const T larger = sqrt((abs(re) + hypot(re, z.im * scale * scale)) / 2) / scale;
  const T smaller = abs(z.im) / (2 * larger);
  return z.re >= 0 ? Complex<T>(larger, copysign(smaller, z.im)) : Complex<T>(smaller, copysign(larger, z.im));
}
// @when exp+Complex
template <class T>
KILN_FN Complex<T> exp(Complex<T> z) {
  if (z.im == 0) return {exp(z.re), z.im};
  if (isinf(z.re) && !isfinite(z.im)) return z.re > 0 ? Complex<T>(z.re, z.im - z.im) : Complex<T>(0, 0);
  // In two halves where the modulus would overflow and its parts might not.
  const bool large = z.re > (sizeof(T) == 4 ? 88 : 709);
  const T modulus = exp(large ? z.re / 2 : z.re);
  const T rest = large ? modulus : T(1);
  return {modulus * cos(z.im) * rest, modulus * sin(z.im) * rest};
}
// @when log+Complex
template <class T>
KILN_FN Complex<T> log(Complex<T> z) {
  const T modulus = hypot(z.re, z.im);
  const T turn = atan2(z.im, z.re);
  if (isinf(modulus)) return {log(hypot(z.re / 2, z.im / 2)) + T(0.69314718055994530942), turn};
  if (!(modulus > T(0.75) && modulus < T(1.5))) return {log(modulus), turn};
  // Near 1 the modulus has already lost the digits that matter.
  const T larger = abs(z.re) > abs(z.im) ? z.re : z.im;
  const T smaller = abs(z.re) > abs(z.im) ? z.im : z.re;
  return {log1p((larger - 1) * (larger + 1) + smaller * smaller) / 2, turn};
}
// @when log10+Complex
template <class T>
KILN_FN Complex<T> log10(Complex<T> z) {
  const Complex<T> natural = log(z);
  return {natural.re * T(0.43429448190325182765), natural.im * T(0.43429448190325182765)};
}
// @when pow+Complex
template <class T>
KILN_FN Complex<T> pow(Complex<T> base, Complex<T> exponent) {
  // Small whole powers are multiplied out, so that i squared is exactly -1.
  if (exponent.im == 0 && exponent.re == trunc(exponent.re) && abs(exponent.re) <= 16) {
    const Complex<T> factor = exponent.re < 0 ? Complex<T>(1) / base : base;
    Complex<T> product = exponent.re == 0 ? Complex<T>(1) : factor;
    for (int n = 1; n < abs(exponent.re); ++n) product = product * factor;
    return product;
  }
  if (base == Complex<T>(0) && exponent.re > 0) return Complex<T>(0);
  return exp(exponent * log(base));
}
// @when hyperbolic
// cosh(a) * p and sinh(a) * q, which may be finite where those functions of `a` are not. A zero stays zero.
template <class T>
KILN_FN Complex<T> hyperbolic(T a, T p, T q) {
  if (!(abs(a) > 40)) return {p == 0 ? p : cosh(a) * p, q == 0 && a != a ? q : a == 0 && q != q ? a : sinh(a) * q};
  const T root = exp(abs(a) / 2);
  const T signed_q = a < 0 ? -q : q;
  return {p == 0 ? p : root * p / 2 * root, q == 0 ? signed_q : root * signed_q / 2 * root};
}
// @when cosh+Complex
template <class T>
KILN_FN Complex<T> cosh(Complex<T> z) {
  return hyperbolic(z.re, cos(z.im), sin(z.im));
}
// @when sinh+Complex
template <class T>
KILN_FN Complex<T> sinh(Complex<T> z) {
  const Complex<T> swapped = hyperbolic(z.re, sin(z.im), cos(z.im));
  return {swapped.im, swapped.re};
}
// @when tanh+Complex
// Kahan's formula, in which nothing cancels.
template <class T>
KILN_FN Complex<T> tanh(Complex<T> z) {
  if (z.im == 0) return {tanh(z.re), z.im};
  if (isinf(z.re)) return {copysign(T(1), z.re), isfinite(z.im) ? copysign(T(0), sin(z.im) * cos(z.im)) : T(0)};
  if (abs(z.re) > 20 && isfinite(z.im)) return {copysign(T(1), z.re), 4 * sin(z.im) * cos(z.im) * exp(-2 * abs(z.re))};
  const T t = tan(z.im);
  const T s = sinh(z.re);
  const T stretch = 1 + t * t;
  const T divisor = 1 + stretch * s * s;
  return {z.re == 0 ? z.re : stretch * sqrt(1 + s * s) * s / divisor, t / divisor};
}
// @when asinh+Complex
template <class T>
KILN_FN Complex<T> asinh(Complex<T> z) {
  const Complex<T> up = sqrt(Complex<T>(1 + z.im, -z.re));
  const Complex<T> down = sqrt(Complex<T>(1 - z.im, z.re));
  return {asinh(up.re * down.im - up.im * down.re), atan2(z.im, up.re * down.re - up.im * down.im)};
}
// @when acosh+Complex
template <class T>
KILN_FN Complex<T> acosh(Complex<T> z) {
  const Complex<T> below = sqrt(Complex<T>(z.re - 1, z.im));
  const Complex<T> above = sqrt(Complex<T>(z.re + 1, z.im));
  return {asinh(below.re * above.re + below.im * above.im), 2 * atan2(below.im, above.re)};
}
// @when acos+Complex
template <class T>
KILN_FN Complex<T> acos(Complex<T> z) {
  const Complex<T> turned = acosh(z);
  return {abs(turned.im), -copysign(turned.re, z.im)};
}
// @when atanh+Complex
template <class T>
KILN_FN Complex<T> atanh(Complex<T> z) {
  const T re = abs(z.re);
  const T from_one = hypot(1 - re, z.im);
  return {copysign(log1p(4 * (re / from_one) / from_one) / 4, z.re),
          atan2(2 * z.im, (1 - re) * (1 + re) - z.im * z.im) / 2};
}
// @when KILN_TURNED
// f(z) is -i g(iz).
#define KILN_TURNED(f, g)                                 \
  template <class T>                                      \
  KILN_FN Complex<T> f(Complex<T> z) {                    \
    const Complex<T> turned = g(Complex<T>(-z.im, z.re)); \
    return {turned.im, -turned.re};                       \
  }
// @when sin+Complex
KILN_TURNED(sin, sinh)
// @when tan+Complex
KILN_TURNED(tan, tanh)
// @when asin+Complex
KILN_TURNED(asin, asinh)
// @when atan+Complex
KILN_TURNED(atan, atanh)
// @when cos+Complex
template <class T>
KILN_FN Complex<T> cos(Complex<T> z) {
  return cosh(Complex<T>(-z.im, z.re));
}
// @when KILN_ON_MIXED_TYPES+arg
template <class T>
KILN_FN auto arg(T x) {
  return angle(x);
}
// @when KILN_ON_MIXED_TYPES+norm
template <class T>
KILN_FN auto norm(T x) {
  return real(x) * real(x) + imag(x) * imag(x);
}
// @when KILN_ON_MIXED_TYPES+polar
template <class T>
KILN_FN Complex<T> polar(T modulus, T turn = 0) {
  return {modulus * cos(turn), modulus * sin(turn)};
}
// @when KILN_ON_MIXED_TYPES+proj
template <class T>
KILN_FN Complex<T> proj(Complex<T> z) {
  return isinf(z) ? Complex<T>(infinity<T>(), copysign(T(0), z.im)) : z;
}
// @end

}  // namespace kiln::device::op
