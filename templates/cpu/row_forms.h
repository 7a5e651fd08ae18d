// What each form of row in cuda_functions.h defines. None uses <cmath>, which is slow to compile.
#pragma once

#include "templates/cpu/keywords.h"

// @when KILN_FROM_LIBM KILN_REAL
#define KILN_FOR_EACH_WIDTH(name, Result, parameters, for_double, for_float) \
  namespace kiln_doubles {                                                   \
  using T = double;                                                          \
  Result name parameters for_double                                          \
  }                                                                          \
  namespace kiln_floats {                                                    \
  using T = float;                                                           \
  Result name parameters for_float Result name##f parameters for_float       \
  }                                                                          \
  using kiln_doubles::name;                                                  \
  using kiln_floats::name;                                                   \
  using kiln_floats::name##f;

#define KILN_FROM_LIBM(name, Result, parameters) \
  KILN_FOR_EACH_WIDTH(name, Result, parameters, noexcept asm(#name);, noexcept asm(#name "f");)

#define KILN_REAL(name, Result, parameters, formula)                             \
  KILN_FOR_EACH_WIDTH(                                                           \
      name, inline Result, parameters, { return static_cast<Result>(formula); }, \
      { return static_cast<Result>(formula); })

// @when KILN_PLAIN KILN_ROUNDED KILN_ON_LANES KILN_OF_THREE
#define KILN_PLAIN(name, Result, parameters, formula) \
  inline Result name parameters { return static_cast<Result>(formula); }

// @when KILN_ROUNDED
struct KilnRounding {
  explicit KilnRounding(kiln::device::Rounding mode) { kiln_cpu_thread.set_rounding(mode); }
  ~KilnRounding() { kiln_cpu_thread.set_rounding(kiln::device::Rounding::rn); }
};
#define KILN_ROUNDED_BY(mode, name, Result, parameters, formula) \
  inline Result name##_##mode parameters {                       \
    const KilnRounding rounding(kiln::device::Rounding::mode);   \
    const volatile Result result = static_cast<Result>(formula); \
    return result;                                               \
  }
#define KILN_ROUNDED(...)          \
  KILN_ROUNDED_BY(rn, __VA_ARGS__) \
  KILN_ROUNDED_BY(rz, __VA_ARGS__) KILN_ROUNDED_BY(ru, __VA_ARGS__) KILN_ROUNDED_BY(rd, __VA_ARGS__)

// @when KILN_ON_LANES KILN_OF_THREE kiln_lanes
// The lanes of three words as integers, to a word of results. The formula also gets the ends of a lane's range.
template <int Bits, bool IsSigned, class Formula>
unsigned kiln_lanes(unsigned x, unsigned y, unsigned z, Formula formula) {
  constexpr long count = 1L << Bits;
  constexpr long low = IsSigned ? -count / 2 : 0;
  unsigned result = 0;
  for (int at = 0; at < 32; at += Bits) {
    const auto lane = [&](long word) { return ((word >> at) - low) % count + low; };
    result |= unsigned(long(formula(lane(x), lane(y), lane(z), low, low + count - 1)) & (count - 1)) << at;
  }
  return result;
}
#define KILN_LANES(Bits, IsSigned, x, y, z, formula) \
  kiln_lanes<Bits, IsSigned>(x, y, z, [](long a, long b, long c, long low, long high) { return formula; })

#define KILN_ON_LANES(name, IsSigned, operands, formula)                                                     \
  inline unsigned name##2(unsigned x, unsigned y = 0) { return KILN_LANES(16, IsSigned, x, y, 0, formula); } \
  inline unsigned name##4(unsigned x, unsigned y = 0) { return KILN_LANES(8, IsSigned, x, y, 0, formula); }

#define KILN_OF_THREE_AS(name, Word, Bits, IsSigned, formula) \
  inline Word name(Word x, Word y, Word z) { return KILN_LANES(Bits, IsSigned, x, y, z, formula); }
#define KILN_OF_THREE(name, formula)                                \
  KILN_OF_THREE_AS(name##_s32, int, 32, true, formula)              \
  KILN_OF_THREE_AS(name##_u32, unsigned, 32, false, formula)        \
  KILN_OF_THREE_AS(name##_s16x2, unsigned, 16, true, formula)       \
  KILN_OF_THREE_AS(name##_u16x2, unsigned, 16, false, formula)      \
  KILN_OF_THREE_AS(name##_s32_relu, int, 32, true, max(formula, 0)) \
  KILN_OF_THREE_AS(name##_s16x2_relu, unsigned, 16, true, max(formula, 0))

// @when min max KILN_OF_THREE
// Like CUDA's, these take mixed types and pass over a NaN.
template <class A, class B>
auto min(A a, B b) -> decltype(a + b) {
  return decltype(a + b)(a) < decltype(a + b)(b) || b != b ? a : b;
}
template <class A, class B>
auto max(A a, B b) -> decltype(a + b) {
  return decltype(a + b)(a) > decltype(a + b)(b) || b != b ? a : b;
}

// @when kiln_special
#define kiln_special(name, x) kiln_cpu_thread.special(kiln::device::Special::name, x)

// @when kiln_same_bits
template <class To, class From>
To kiln_same_bits(From from) {
  To to;
  __builtin_memcpy(&to, &from, sizeof to);
  return to;
}

// @when kiln_whole
// A GPU saturates. It gives 0 for a NaN only between two types of 32 bits.
template <class To, class From>
To kiln_whole(From x) {
  constexpr To top_bit = To(1UL << (8 * sizeof(To) - 1));
  constexpr To lowest = top_bit < 0 ? top_bit : 0;
  if (x != x) return sizeof(To) + sizeof(From) == 8 ? 0 : top_bit;
  const long double whole = __builtin_nearbyint(x);
  return whole <= lowest ? lowest : whole >= To(~lowest) ? To(~lowest) : To(whole);
}

// @when kiln_length
template <class T>
double kiln_length(int count, const T* parts) {
  double length = 0;
  for (int i = 0; i < count; ++i) length = __builtin_hypot(length, parts[i]);
  return length;
}

// @when kiln_mirrored
inline unsigned long kiln_mirrored(unsigned long x) {
  unsigned long mirrored = 0;
  for (int bit = 0; bit < 64; ++bit) mirrored |= (x >> bit & 1) << (63 - bit);
  return mirrored;
}

// @when kiln_picked
inline unsigned kiln_picked(unsigned long bytes, unsigned selectors) {
  unsigned picked = 0;
  for (int k = 0; k < 4; ++k) picked |= unsigned(bytes >> (selectors >> 4 * k & 7) * 8 & 255) << 8 * k;
  return picked;
}

// @when kiln_chosen
// Says which halves of the result are those of `first`.
inline unsigned kiln_chosen(unsigned result, unsigned first, bool* high, bool* low) {
  *high = (result ^ first) >> 16 == 0;
  *low = (result ^ first) << 16 == 0;
  return result;
}

// @when kiln_dot
// Adds the products of a's lanes and b's bytes, from byte `first` on.
template <class Lane, class Byte>
unsigned kiln_dot(unsigned a, unsigned b, unsigned total, int first) {
  for (int i = 0; i < int(4 / sizeof(Lane)); ++i) total += Lane(a >> 8 * sizeof(Lane) * i) * Byte(b >> 8 * (first + i));
  return total;
}
// @end
