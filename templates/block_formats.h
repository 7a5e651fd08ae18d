// The dtypes of block-scaled formats: three of four bits, and the power of two that scales them.
#pragma once

#include "templates/small_floats.h"
#include "templates/truncate.h"

// @when i4 u4 f4e2m1
namespace kiln::device {

// Each is held in the low half of a byte. In memory they go two to a byte: see nibble_access.h.
template <bool IsSigned>
struct SmallInteger {
  using Wide = If<IsSigned, i8, u8>;
  u8 bits;

  KILN_FN Wide widen() const { return Wide(IsSigned ? (bits ^ 8) - 8 : bits); }

  // As for wider integers: a float is cut off and saturates, and an integer wraps.
  template <class From>
  static KILN_FN SmallInteger round(From value) {
    if constexpr (is_floating<From>) {
      constexpr int least = IsSigned ? -8 : 0, largest = least + 15;
      const int whole = truncated<int>(value);
      return round(whole < least ? least : whole > largest ? largest : whole);
    } else {
      return {u8(value & 15)};
    }
  }
};
using i4 = SmallInteger<true>;
using u4 = SmallInteger<false>;

// 0, 0.5, 1, 1.5, 2, 3, 4 and 6, with a sign.
struct f4e2m1 {
  u8 bits;

  // Its bits are those of a half that is 2^14 times as small.
  KILN_FN float widen() const { return f16{u16((bits & 7) << 9 | (bits & 8) << 12)}.widen() * 0x1p14F; }

  // It saturates, and a NaN gives the zero of its sign.
  static KILN_FN f4e2m1 round(float value) { return {u8(round_all<1>(&value))}; }

  // The codes of up to eight values, the first lowest.
  template <int Count>
  static KILN_FN u32 round_all(const float* values) {
    u32 signs = 0, codes = 0;
    KILN_UNROLL
    for (int k = Count - 1; k >= 0; --k) signs = signs << 4 | bit_cast<u32>(values[k]) >> 28;
    KILN_UNROLL
    for (int k = 0; k < Count; k += 4) codes |= magnitudes<(Count < 4 ? Count : 4)>(values + k) << 4 * k;
    return (signs & 0x88888888) | codes;
  }

 private:
  template <int Count>
  static KILN_FN u32 magnitudes(const float* values) {
#if defined(__CUDA_ARCH_SPECIFIC__) && __CUDA_ARCH_SPECIFIC__ >= 1000
    // The instruction would make a NaN the largest value.
    const auto size = [=](int k) { return k < Count ? ::fmaxf(::fabsf(values[k]), 0) : 0; };
    u16 codes;
    asm("{ .reg .b8 a, b; cvt.rn.satfinite.e2m1x2.f32 a, %2, %1; cvt.rn.satfinite.e2m1x2.f32 b, %4, %3;"
        "mov.b16 %0, {a, b}; }"
        : "=h"(codes)
        : "f"(size(0)), "f"(size(1)), "f"(size(2)), "f"(size(3)));
    return codes;
#else
    // A code rises evenly from 0 to 2, from 2 to 4, and from 4 to 6, and only the last stretch that is reached rounds.
    // They are added up in the low bits of a float whose last bit is a 1.
    float codes = 0x1p23F;
    KILN_UNROLL
    for (int k = Count - 1; k >= 0; --k) {
      if (k < Count - 1) codes = multiply_add(codes, 16, -15 * 0x1p23F);
      KILN_UNROLL
      for (int stretch = 0; stretch < 3; ++stretch)
        codes = multiply_add(part_of_stretch(values[k], stretch), float(4 >> stretch), codes);
    }
    return bit_cast<u32>(codes) & 0xffff;
#endif
  }

  // Each product is exact, so the two agree.
#ifdef __CUDA_ARCH__
  static KILN_FN float multiply_add(float a, float b, float c) { return ::fmaf(a, b, c); }
  static KILN_FN float part_of_stretch(float value, int stretch) {
    return __saturatef(::fmaf(::fabsf(value), 0.5F, float(-stretch)));
  }
#else
  static KILN_FN float multiply_add(float a, float b, float c) { return a * b + c; }
  static KILN_FN float part_of_stretch(float value, int stretch) {
    const float part = (value < 0 ? -value : value) * 0.5F - float(stretch);
    return part > 0 ? part < 1 ? part : 1 : 0;
  }
#endif
};

template <bool IsSigned>
constexpr Kind kind_of<SmallInteger<IsSigned>> = Kind::encoded;
template <>
inline constexpr Kind kind_of<f4e2m1> = Kind::encoded;
template <bool IsSigned>
constexpr bool is_nibble<SmallInteger<IsSigned>> = true;
template <>
inline constexpr bool is_nibble<f4e2m1> = true;

}  // namespace kiln::device

// @when f8e8m0
namespace kiln::device {

// 2^-127 to 2^127, or a NaN.
struct f8e8m0 {
  u8 bits;

  KILN_FN float widen() const { return bit_cast<float>(u32(bits) << 23 | (bits == 0 || bits == 255 ? 1U << 22 : 0)); }

  // The magnitude rounds up, and saturates.
  static KILN_FN f8e8m0 round(float value) {
    const u32 size = bit_cast<u32>(value) & 0x7fffffff, code = (size + 0x7fffff) >> 23;
    return {u8(size > 0x7f800000 ? 255 : size <= 1U << 22 ? 0 : code < 254 ? code : 254)};
  }
  static KILN_FN u32 round_pair(float low, float high) { return round(low).bits | u32(round(high).bits) << 8; }
};

template <>
inline constexpr Kind kind_of<f8e8m0> = Kind::encoded;

}  // namespace kiln::device
// @end
