// Signs, infinities and NaN.
#pragma once

#include "templates/types.h"

namespace kiln::device::op {

// @when infinity
template <class T>
KILN_FN T infinity() {
  return T(bit_cast<float>(0x7f800000U));
}
// @when isnan
template <class T>
KILN_FN bool isnan(T x) {
  return x != x;
}
// @when isinf
template <class T>
KILN_FN bool isinf(T x) {
  if constexpr (is_complex<T>) {
    return isinf(x.re) || isinf(x.im);
  } else if constexpr (is_floating<T>) {
    return x == infinity<T>() || x == -infinity<T>();
  } else {
    return false;
  }
}
// @when isfinite
template <class T>
KILN_FN bool isfinite(T x) {
  return !isnan(x) && !isinf(x);
}
// @when signbit
template <class T>
KILN_FN bool signbit(T x) {
  if constexpr (is_floating<T>) {
    return bit_cast<Unsigned<sizeof(T)>>(x) >> (8 * sizeof(T) - 1);
  } else {
    return is_signed<T> && i64(x) < 0;
  }
}
// @when sign
template <class T>
KILN_FN T sign(T x) {
  return x > T(0) ? T(1) : signbit(x) && x < T(0) ? T(-1) : T(0);
}
// @when nan_to_num
template <class T>
KILN_FN T largest_finite() {
  return sizeof(T) == 8 ? T(0x1.fffffffffffffp1023) : T(0x1.fffffep127);
}
template <class T>
KILN_FN T nan_to_num(T x) {
  if constexpr (is_floating<T>)
    return isnan(x) ? T(0) : !isinf(x) ? x : x > 0 ? largest_finite<T>() : -largest_finite<T>();
  return x;
}
template <class T>
KILN_FN T nan_to_num(T x, T nan) {
  return isnan(x) ? nan : nan_to_num(x);
}
template <class T>
KILN_FN T nan_to_num(T x, T nan, T posinf) {
  return isinf(x) && x > T(0) ? posinf : nan_to_num(x, nan);
}
template <class T>
KILN_FN T nan_to_num(T x, T nan, T posinf, T neginf) {
  return isinf(x) && signbit(x) ? neginf : nan_to_num(x, nan, posinf);
}
// @end

}  // namespace kiln::device::op
