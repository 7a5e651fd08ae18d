// f16, bf16 and the two fp8s: by the GPU's own instructions where it has them, else by bit arithmetic.
#pragma once

#include "templates/types.h"

// @when f16 bf16 f8e4m3 f8e5m2
namespace kiln::device {

template <int Exponent, int Mantissa>
struct SmallFloat {
  enum : int {
    width = 1 + Exponent + Mantissa,
    bias = (1 << (Exponent - 1)) - 1,
    dropped = 23 - Mantissa,
  };
  enum : u32 { nan = (1U << (width - 1)) - 1 };
  // e4m3 spends its top exponent on numbers, and has no infinity.
  enum : u32 { first_special = Exponent == 4 ? nan : ((1U << Exponent) - 1) << Mantissa };
  // fp8 saturates; the others overflow to infinity.
  enum : u32 { overflow = width == 8 ? first_special - 1 : first_special };
  using Bits = Unsigned<width / 8>;

  Bits bits;

  KILN_FN float widen_in_software() const {
    const u32 magnitude = bits & nan;
    u32 wide = (magnitude << dropped) + ((127U - bias) << 23);
    if constexpr (Exponent < 8) {
      if (magnitude >= first_special) wide = (magnitude << dropped) | 0x7f800000U;
      if (magnitude < (1U << Mantissa)) wide = bit_cast<u32>(float(magnitude) * power_of_two(1 - bias - Mantissa));
    }
    return bit_cast<float>(wide | u32(bits >> (width - 1)) << 31);
  }

  static KILN_FN SmallFloat round_in_software(float value) {
    const u32 sign = bit_cast<u32>(value) >> 31;
    const u32 magnitude = bit_cast<u32>(value) & 0x7fffffffU;
    if (magnitude > 0x7f800000U) return {Bits(nan)};
    const u32 to_even = (1U << (dropped - 1)) - 1 + (magnitude >> dropped & 1);
    u32 code = (magnitude - ((127U - bias) << 23) + to_even) >> dropped;
    if constexpr (Exponent < 8) {
      // Adding this leaves a subnormal's code, rounded, in the low bits.
      const float aligner = power_of_two(24 - bias - Mantissa);
      if (magnitude < (128U - bias) << 23) {
        code = bit_cast<u32>(bit_cast<float>(magnitude) + aligner) - bit_cast<u32>(aligner);
      }
    }
    return {Bits((code < overflow ? code : overflow) | sign << (width - 1))};
  }

  // Branches are exclusive, so that only the one that is taken costs compile time.
  KILN_FN float widen() const {
    if constexpr (Exponent == 8) {
      return bit_cast<float>(u32(bits) << 16);
    }
#ifdef __CUDA_ARCH__
    else if constexpr (Exponent == 5) {
      float wide;
      asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(u16(bits << (16 - width))));
      return wide;
    } else if constexpr (Exponent == 4 && __CUDA_ARCH__ >= 890) {
      u32 halves;
      asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(u16(bits)));
      return SmallFloat<5, 10>{u16(halves)}.widen();
    }
#endif
    else {
      return widen_in_software();
    }
  }

  // Two at once, which costs the GPU no more than one. The first is in the low bits.
  static KILN_FN u32 round_pair(float low, float high) {
#ifdef __CUDA_ARCH__
    if constexpr (width == 16 && __CUDA_ARCH__ >= 800) {
      u32 pair;
      if constexpr (Exponent == 5) asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
      if constexpr (Exponent == 8) asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
      return pair;
    } else if constexpr (Mantissa == 10) {
      u16 first, second;
      asm("cvt.rn.f16.f32 %0, %1;" : "=h"(first) : "f"(low));
      asm("cvt.rn.f16.f32 %0, %1;" : "=h"(second) : "f"(high));
      return first | u32(second) << 16;
    } else if constexpr (width == 8 && __CUDA_ARCH__ >= 890) {
      u16 pair;
      if constexpr (Exponent == 4) asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
      if constexpr (Exponent == 5) asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
      return pair;
    } else
#endif
    {
      return round_in_software(low).bits | u32(round_in_software(high).bits) << width;
    }
  }

  static KILN_FN SmallFloat round(float value) { return {Bits(round_pair(value, 0))}; }

  // @when InGroups+SmallFloat
  // For fp8, round(value).widen() with neither assembly nor a branch.
  static KILN_FN float nearest(float value) {
    const u32 magnitude = bit_cast<u32>(value) & 0x7fffffffU;
    const u32 largest = (overflow << dropped) + ((127U - bias) << 23), least_normal = (128U - bias) << 23;
    const u32 size = magnitude < largest ? magnitude : largest;
    const float aligner =
        bit_cast<float>(((size > least_normal ? size : least_normal) & 0x7f800000U) + (dropped << 23));
    const u32 rounded = bit_cast<u32>(bit_cast<float>(size) + aligner - aligner) | (bit_cast<u32>(value) ^ magnitude);
    return magnitude > 0x7f800000U ? value : bit_cast<float>(rounded);
  }
  // @when f16 bf16 f8e4m3 f8e5m2

 private:
  static KILN_FN float power_of_two(int exponent) { return bit_cast<float>(u32(127 + exponent) << 23); }
};

using f8e4m3 = SmallFloat<4, 3>;
using f8e5m2 = SmallFloat<5, 2>;
using f16 = SmallFloat<5, 10>;
using bf16 = SmallFloat<8, 7>;

template <int Exponent, int Mantissa>
constexpr Kind kind_of<SmallFloat<Exponent, Mantissa>> = Kind::encoded;

}  // namespace kiln::device
// @end
