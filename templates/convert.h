// Conversion between any two dtypes. It rounds once, and nothing is undefined.
#pragma once

#include "templates/block_formats.h"
#include "templates/complex.h"
#include "templates/truncate.h"
#include "templates/types.h"

namespace kiln::device {

// Rounds toward zero and marks an inexact result in the last bit, so that rounding again, to a small float, is right.
template <class From>
KILN_FN float round_to_odd(From value) {
  if constexpr (is_same<From, double>) {
    const auto nearest = float(value);
    if (double(nearest) == value || value != value) return nearest;
    const bool went_outward = (double(nearest) > value) == (value > 0);
    return bit_cast<float>((bit_cast<u32>(nearest) - went_outward) | 1U);
  } else if constexpr (is_integer<From> && sizeof(From) == 8) {
    // Past 2^53 the low bits only matter as a whole, and a double has no room for them.
    const bool large = value > From(1) << 53 || (is_signed<From> && i64(value) < -(i64(1) << 53));
    return round_to_odd(double(large && (value & 2047) != 0 ? (value & ~From(2047)) | 2048 : value));
  } else if constexpr (is_integer<From> && sizeof(From) == 4) {
    return round_to_odd(double(value));
  } else {
    return float(value);
  }
}

template <class To, class From>
KILN_FN To convert(From value) {
  if constexpr (is_same<To, From>) {
    return value;
  } else if constexpr (kind_of<From> == Kind::encoded) {
    return convert<To>(value.widen());
  } else if constexpr (is_same<To, bool>) {
    return value != From(0);
  } else if constexpr (is_same<To, boolean>) {
    return {u8(convert<bool>(value))};
  } else if constexpr (is_complex<To> && is_complex<From>) {
    return To(value);
  } else if constexpr (is_complex<To>) {
    return To(typename To::Part(value));
  } else if constexpr (is_complex<From>) {
    return convert<To>(value.re);
    // @when i4 u4
  } else if constexpr (is_same<To, i4> || is_same<To, u4>) {
    return To::round(value);
    // @end
  } else if constexpr (kind_of<To> == Kind::encoded) {
    return To::round(round_to_odd(value));
  } else if constexpr (is_integer<To> && is_floating<From>) {
    return truncated<To>(value);
  } else {
    return To(value);
  }
}

}  // namespace kiln::device
