// Logic and bits.
#pragma once

#include "templates/ops/arithmetic.h"

namespace kiln::device::op {

// @when logical_not
KILN_FN bool logical_not(bool x) { return !x; }
// @when logical_and
KILN_FN bool logical_and(bool a, bool b) { return a && b; }
// @when logical_or
KILN_FN bool logical_or(bool a, bool b) { return a || b; }
// @when logical_xor
KILN_FN bool logical_xor(bool a, bool b) { return a != b; }
// @when bitwise_not
template <class T>
KILN_FN T bitwise_not(T x) {
  return T(~x);
}
KILN_FN bool bitwise_not(bool x) { return !x; }
// @when bitwise_and
template <class T>
KILN_FN T bitwise_and(T a, T b) {
  return T(a & b);
}
// @when bitwise_or
template <class T>
KILN_FN T bitwise_or(T a, T b) {
  return T(a | b);
}
// @when bitwise_xor
template <class T>
KILN_FN T bitwise_xor(T a, T b) {
  return T(a ^ b);
}
// @when bitwise_left_shift
template <class T>
KILN_FN T bitwise_left_shift(T x, T count) {
  return u64(count) < 8 * sizeof(T) ? T(Wrapping<T>(x) << count) : T(0);
}
// @when bitwise_right_shift
template <class T>
KILN_FN T bitwise_right_shift(T x, T count) {
  return u64(count) < 8 * sizeof(T) ? T(x >> count) : signbit(x) ? T(-1) : T(0);
}
// @end

}  // namespace kiln::device::op
