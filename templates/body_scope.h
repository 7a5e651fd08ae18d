// What the body of a user's kernel can name, beside ops, tables and CUDA's own functions.
#pragma once

#include "templates/convert.h"
#include "templates/divide.h"

#ifndef INFINITY
#define INFINITY (::kiln::device::bit_cast<float>(0x7f800000U))
#endif
#ifndef NAN
#define NAN (::kiln::device::bit_cast<float>(0x7fc00000U))
#endif

// @when FLT_MAX FLT_MIN FLT_EPSILON DBL_MAX DBL_MIN DBL_EPSILON
#ifndef FLT_MAX
#define FLT_MAX 0x1.fffffep127F
#define FLT_MIN 0x1p-126F
#define FLT_EPSILON 0x1p-23F
#define DBL_MAX 0x1.fffffffffffffp1023
#define DBL_MIN 0x1p-1022
#define DBL_EPSILON 0x1p-52
#endif
// @when INT_MAX INT_MIN UINT_MAX
#ifndef INT_MAX
#define INT_MAX 0x7fffffff
#define INT_MIN (-INT_MAX - 1)
#define UINT_MAX 0xffffffffU
#endif
// @when INT32_MAX INT32_MIN UINT32_MAX INT64_MAX INT64_MIN UINT64_MAX
#ifndef INT64_MAX
#define INT32_MAX 0x7fffffff
#define INT32_MIN (-INT32_MAX - 1)
#define UINT32_MAX 0xffffffffU
#define INT64_MAX 0x7fffffffffffffffL
#define INT64_MIN (-INT64_MAX - 1)
#define UINT64_MAX 0xffffffffffffffffUL
#endif
// @when M_PI M_E M_LN2 M_LOG2E M_SQRT2 M_SQRT1_2 M_2_SQRTPI
#ifndef M_PI
#define M_PI 3.14159265358979323846
#define M_E 2.7182818284590452354
#define M_LN2 0.69314718055994530942
#define M_LOG2E 1.4426950408889634074
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.70710678118654752440
#define M_2_SQRTPI 1.12837916709551257390
#endif
// @end

#define dtype_of(parameter) kiln_dtype_of_##parameter
#define given(parameter) bool(kiln_given_##parameter)

namespace kiln::device {

using int8_t = i8;
using int16_t = i16;
using int32_t = i32;
using int64_t = i64;
using uint8_t = u8;
using uint16_t = u16;
using uint32_t = u32;
using uint64_t = u64;
using size_t = u64;

// A row body runs several times for an element. Only the real run writes tables, prints and reports faults.
enum class Effects {
  real,
  held_back,
  made_up,  // Held back too, and the element may not exist.
};

// The type of the value that a T stands for: a table's element is a reference to one.
template <class T>
struct Unwrapped {
  using Type = T;
};
template <class T>
using Plain = typename Unwrapped<T>::Type;

// Rounds to a dtype, and returns that dtype's compute type.
template <class To, class From>
KILN_FN auto cast(const From& value) {
  const To rounded = convert<To>(Plain<From>(value));
  if constexpr (kind_of<To> == Kind::encoded) {
    return rounded.widen();
  } else {
    return rounded;
  }
}

// @when min max
// CUDA's own have no overloads for a float and an integer, or for integers of two sizes.
template <class A, class B, class Both = decltype(Plain<A>{} + Plain<B>{})>
KILN_FN Both min(const A& a, const B& b) {
  return ::min(Both(Plain<A>(a)), Both(Plain<B>(b)));
}
template <class A, class B, class Both = decltype(Plain<A>{} + Plain<B>{})>
KILN_FN Both max(const A& a, const B& b) {
  return ::max(Both(Plain<A>(a)), Both(Plain<B>(b)));
}

// @when Frame
// coord() and size() of the element at a row-major position. A dimension that isn't there has size 1.
template <class Index>
struct Coordinates {
  const Frame& kiln_frame;
  i64 kiln_position;

  KILN_FN i64 size(int dim) const {
    const FrameDim* found = kiln_find(dim);
    return found != nullptr ? i64(found->size.size) : 1;
  }
  KILN_FN i64 coord(int dim) const {
    const FrameDim* found = kiln_find(dim);
    if (found == nullptr) return 0;
    Index steps = divide(Index(kiln_position), found->step);
    return i64(peel(steps, found->size));
  }

 private:
  KILN_FN const FrameDim* kiln_find(int dim) const {
    const i64 d = dim < 0 ? dim + kiln_frame.rank : dim;
    return d >= 0 && d < kiln_frame.rank ? &kiln_frame.dim[d] : nullptr;
  }
};
// @end

}  // namespace kiln::device

// A parameter hides a function of its name, which is still there as kiln::name.
namespace kiln {
using namespace device;
}
