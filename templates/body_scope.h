// What the body of a user's kernel can name, beside ops, tables and CUDA's own functions.
#pragma once

#include "templates/convert.h"
#include "templates/divide.h"
#include "templates/rows/trace.h"

#ifndef INFINITY
#define INFINITY (::kiln::device::bit_cast<float>(0x7f800000U))
#endif
#ifndef NAN
#define NAN (::kiln::device::bit_cast<float>(0x7fc00000U))
#endif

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
// @when ptrdiff_t ssize_t intptr_t uintptr_t uint ushort uchar ulong
using ptrdiff_t = i64;
using ssize_t = i64;
using intptr_t = i64;
using uintptr_t = u64;
using uchar = u8;
using ushort = u16;
using uint = u32;
using ulong = u64;
// @when complex
template <class T>
using complex = Complex<T>;
// @end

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

template <class T>
constexpr bool is_number = !__is_class(T) || is_complex<T>;
template <class T>
constexpr bool is_number<T*> = false;

// Rounds to a dtype, and returns that dtype's compute type.
template <class To, class From>
KILN_FN auto cast(const From& value) {
  // @when InGroups+f8e4m3 InGroups+f8e5m2
  // It is most often a group's scale, and the compiler shares nothing that depends on inline assembly.
  if constexpr (is_same<Plain<From>, float> && (is_same<To, f8e4m3> || is_same<To, f8e5m2>)) return To::nearest(value);
  // @end
  const To rounded = convert<To>(Plain<From>(value));
  if constexpr (kind_of<To> == Kind::encoded) {
    return rounded.widen();
  } else {
    return rounded;
  }
}

// @when Frame
// coord(), size() and flat_index() of an element. A dimension that isn't there has size 1. The loops count the
// coordinates along Counted, and any other is divided out of the row-major position.
template <class Index, int... Counted>
struct Coordinates {
  const Frame& kiln_frame;
  i64 kiln_position;
  i64 kiln_counted[sizeof...(Counted) + 1];
  const Trace* kiln_trace = nullptr;

  KILN_FN i64 size(int dim) const {
    if (dim == -1) return kiln_frame.last_size;
    const FrameDim* found = kiln_find(dim);
    return found != nullptr ? i64(found->size.size) : 1;
  }
  KILN_FN i64 coord(int dim) const {
    const FrameDim* found = kiln_find(dim);
    const bool varies_in_row = found != nullptr && (kiln_frame.row_dims >> (found - kiln_frame.dim) & 1) != 0;
    i64 place = 0;
    int n = 0;
    ((place = dim == Counted ? kiln_counted[n] : place, ++n), ...);
    if (((dim != Counted) && ...) && found != nullptr && found->size.size > 0) {
      Index steps = divide(Index(kiln_position), found->step);
      place = i64(peel(steps, found->size));
    }
    return kiln_watched(place, varies_in_row);
  }
  KILN_FN i64 kiln_watched(i64 place, bool varies_in_row) const {
    return kiln_trace != nullptr ? kiln_trace->watch.mark(place, varies_in_row) : place;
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
