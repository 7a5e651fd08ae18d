// Random numbers with no state: each is a function of a seed, an offset and a place.
#pragma once

#include "templates/body_scope.h"

// @when random_bits uniform normal gumbel dropout
namespace kiln::device::op {

struct PhiloxWords {
  u32 a, b, c, d;
};

// A compiler would multiply by a 64-bit constant, which takes a second instruction.
KILN_FN u64 wide_product(u32 a, u32 b) {
#ifdef __CUDA_ARCH__
  u64 product;
  asm("mul.wide.u32 %0, %1, %2;" : "=l"(product) : "r"(a), "r"(b));
  return product;
#else
  return u64(a) * b;
#endif
}

// Philox4x32-10, of Salmon, Moraes, Dror and Shaw.
KILN_FN PhiloxWords philox(u64 key, u64 offset, u64 block) {
  PhiloxWords words{u32(block), u32(block >> 32), u32(offset), u32(offset >> 32)};
  u32 low = u32(key), high = u32(key >> 32);
  KILN_UNROLL
  for (int round = 0; round < 10; ++round, low += 0x9e3779b9, high += 0xbb67ae85) {
    const u64 first = wide_product(words.a, 0xd2511f53), second = wide_product(words.c, 0xcd9e8d57);
    words = {u32(second >> 32) ^ words.b ^ low, u32(second), u32(first >> 32) ^ words.d ^ high, u32(first)};
  }
  return words;
}

// The anchor is any multiple of four, and doesn't change the result. If neighbours are each a constant ahead of one,
// the compiler sees that four of them ask for the same block.
KILN_FN PhiloxWords words_around(u64 seed, u64 offset, u64& place, u64 anchor) {
  place -= anchor;
  return philox(seed, offset, (anchor / 4 + place / 4) & ~u64(0) / 4);
}

KILN_FN u32 random_bits(u64 seed, u64 offset, u64 place, u64 anchor = 0) {
  const PhiloxWords words = words_around(seed, offset, place, anchor);
  return (place & 2) == 0 ? ((place & 1) == 0 ? words.a : words.b) : ((place & 1) == 0 ? words.c : words.d);
}

KILN_FN float uniform(u64 seed, u64 offset, u64 place, u64 anchor = 0) {
  return float(random_bits(seed, offset, place, anchor) >> 8) * 0x1p-24F;
}

// @when normal gumbel
// Strictly between 0 and 1, and near 0 with all 32 bits.
KILN_FN float share_of(u32 bits) { return ::fmaf(float(bits), 0x1.fffffep-33F, 0x1p-33F); }

// These take only normal numbers, and are one instruction each.
KILN_FN float rough_log2(float x) {
#ifdef __CUDA_ARCH__
  asm("lg2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return ::log2f(x);
#endif
}
KILN_FN float rough_sqrt(float x) {
#ifdef __CUDA_ARCH__
  asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return ::sqrtf(x);
#endif
}

// -log2(share), given 1 - share too. Near 1 the instruction's error would be all there is, so that takes a series.
KILN_FN float halvings_to(float share, float rest) {
  const float series = rest * ::fmaf(rest, ::fmaf(rest, 0.48089835F, 0.72134752F), 1.44269504F);
  const float rough = -rough_log2(share);
  return rest < 0x1p-6F ? series : rough;
}

// @when normal
// Box and Muller's transform: two neighbours share a radius and an angle.
KILN_FN float normal(u64 seed, u64 offset, u64 place, u64 anchor = 0) {
  const PhiloxWords words = words_around(seed, offset, place, anchor);
  const float share = share_of((place & 2) == 0 ? words.a : words.c);
  const float angle = float(i32((place & 2) == 0 ? words.b : words.d)) * (3.14159265F * 0x1p-31F);
  return rough_sqrt(1.38629436F * halvings_to(share, 1 - share)) * ((place & 1) == 0 ? __cosf(angle) : __sinf(angle));
}

// @when gumbel
// -log(-log(1 - u)). The largest decide a draw, so they are the most exact.
KILN_FN float gumbel(u64 seed, u64 offset, u64 place, u64 anchor = 0) {
  const float u = share_of(random_bits(seed, offset, place, anchor));
  return ::fmaf(rough_log2(halvings_to(1 - u, u)), -0.69314718F, 0.36651292F);
}

// @when dropout
template <class T>
KILN_FN T dropout(T x, T p, float drawn) {
  const T scale = 1 / (p < 0 ? T(1) : 1 - p);
  return drawn >= p ? x * scale : T(0);
}

// @when random_bits uniform normal gumbel dropout
}  // namespace kiln::device::op

// @when KILN_DRAW
#define KILN_DRAW(name)                                                                                          \
  template <class Seed, class Offset, class Place>                                                               \
  KILN_FN auto name(const Seed& seed, const Offset& offset, const Place& place, Anchor anchor = {}) {            \
    static_assert(is_integer<Plain<Seed>> && is_integer<Plain<Offset>> && is_integer<Plain<Place>>,              \
                  "a seed, an offset and a place are integers");                                                 \
    return op::name(u64(Plain<Seed>(seed)), u64(Plain<Offset>(offset)), u64(Plain<Place>(place)), anchor.place); \
  }

namespace kiln::device {
struct Anchor {
  i64 place = 0;
};
}  // namespace kiln::device

// A member of a body's element, which knows its own place. One that is given most often follows the column.
#define KILN_DRAW_HERE(member, name)                                                                                 \
  template <class KilnSeed, class KilnOffset>                                                                        \
  KILN_FN auto member(const KilnSeed& kiln_seed, const KilnOffset& kiln_offset) const {                              \
    return ::kiln::device::name(kiln_seed, kiln_offset, kiln_watched(kiln_position, true), kiln_anchors[0]);         \
  }                                                                                                                  \
  template <class KilnSeed, class KilnOffset, class KilnPlace>                                                       \
  KILN_FN auto member(const KilnSeed& kiln_seed, const KilnOffset& kiln_offset, const KilnPlace& kiln_place) const { \
    return ::kiln::device::name(kiln_seed, kiln_offset, kiln_place, kiln_anchors[1]);                                \
  }
// @end
