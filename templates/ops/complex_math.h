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
KILN_FN auto imag(T z) {
  return z.im;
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
// @end

}  // namespace kiln::device::op
