// Comparing and choosing.
#pragma once

#include "templates/types.h"

namespace kiln::device::op {

// @when eq
template <class T>
KILN_FN bool eq(T a, T b) {
  return a == b;
}
// @when ne
template <class T>
KILN_FN bool ne(T a, T b) {
  return a != b;
}
// @when lt
template <class T>
KILN_FN bool lt(T a, T b) {
  return a < b;
}
// @when le
template <class T>
KILN_FN bool le(T a, T b) {
  return a <= b;
}
// @when gt
template <class T>
KILN_FN bool gt(T a, T b) {
  return a > b;
}
// @when ge
template <class T>
KILN_FN bool ge(T a, T b) {
  return a >= b;
}
// @when excess_over
// Has the sign of x - number, exactly, so comparing it with zero compares x with the number.
template <class T>
KILN_FN float excess_over(T x, const Threshold<T>& number) {
  return (x < number.nearest ? -2.0F : x > number.nearest ? 2.0F : 0.0F) - number.excess;
}
// @when where
template <class T>
KILN_FN T where(bool condition, T a, T b) {
  return condition ? a : b;
}
// @when maximum
template <class T>
KILN_FN T maximum(T a, T b) {
  return a > b || a != a ? a : b;
}
// @when minimum
template <class T>
KILN_FN T minimum(T a, T b) {
  return a < b || a != a ? a : b;
}
// @when fmax
template <class T>
KILN_FN T fmax(T a, T b) {
  return a > b || b != b ? a : b;
}
// @when fmin
template <class T>
KILN_FN T fmin(T a, T b) {
  return a < b || b != b ? a : b;
}
// @when clamp
template <class T>
KILN_FN T clamp(T x, T low, T high) {
  return minimum(maximum(x, low), high);
}
// @end

}  // namespace kiln::device::op
