// What a search keeps in shared memory: the weights of its bins, and its candidates.
#pragma once

#include "templates/combine.h"

// @when Selection
namespace kiln::device {

// Weights as integers, of which the total has from 2^40 to 2^41. A negative weight or a NaN has none.
struct Quanta {
  // Two factors take the total to between 1/2 and 1. One alone could be out of range.
  double wide[2];
  float narrow[2];

  static KILN_FN Quanta of(double total) {
    const int exponent = 1022 - int(bit_cast<u64>(total) >> 52 & 0x7ff);
    const int first = exponent / 2, second = exponent - first;
    const auto power = [](int of) { return bit_cast<double>(u64(1023 + of) << 52); };
    const auto in_range = [](int of) {
      return bit_cast<float>(u32(127 + (of < -126 ? -126 : of > 126 ? 126 : of)) << 23);
    };
    return {{power(first), power(second)}, {in_range(first), in_range(second)}};
  }
  KILN_FN u64 in(float weight, bool counts = true) const {
    return __float2ull_ru(__saturatef(weight * narrow[0] * narrow[1]) * (counts ? 0x1p41F : 0));
  }
  KILN_FN u64 in(double weight, bool counts = true) const {
    const u64 quanta = __double2ull_ru(::fmin(::fmax(weight * wide[0] * wide[1], 0.0), 1.0) * 0x1p41);
    return counts ? quanta : 0;
  }
};

template <u32 Bins>
struct Tally {
  u32 halves[2][Bins];
  u32 candidates, gathered;
  u32 found_bin;
  u64 before_found, in_found;

  // A block's searches take turns with two.
  static KILN_FN Tally& shared(u32 round) {
    __shared__ Tally tallies[2];
#ifdef __CUDA_ARCH__
    // Or the assembler would work the address out again at each use, from a register that is slow to read. It would
    // also pool a warp's atomics, which costs more than it saves where one lane has any.
    const u32 address = __shfl_xor_sync(~0U, u32(__cvta_generic_to_shared(tallies + round % 2)), 1);
    return *static_cast<Tally*>(__cvta_shared_to_generic(address));
#else
    return tallies[round % 2];
#endif
  }

  // Shared memory adds only 32 bits at once. The low halves go first, so that they wait together. A bin that is far
  // past any total stays there.
  template <int Count>
  KILN_FN void add(const u32 (&places)[Count], const u64 (&weights)[Count]) {
    u32 highs[Count], any_high = 0;
    KILN_UNROLL
    for (int n = 0; n < Count; ++n) {
      const u32 before = atomicAdd(&halves[0][places[n]], u32(weights[n]));
      any_high |= highs[n] = u32((weights[n] + before) >> 32);
    }
    if (any_high == 0) return;
    KILN_UNROLL
    for (int n = 0; n < Count; ++n) {
      if (highs[n] != 0 && atomicAdd(&halves[1][places[n]], highs[n]) > 1U << 30)
        atomicAdd(&halves[1][places[n]], 0 - highs[n]);
    }
  }
  KILN_FN u64 weight_in(u32 bin) const {
    return u64(combine<Combine::amin>(halves[1][bin], 1U << 12)) << 32 | halves[0][bin];
  }
};

template <class Key, u32 Capacity>
struct Candidates {
  u64 payload[Capacity];  // The bits of a weight, or for a ranking a column.
  Key key[Capacity];

  static KILN_FN Candidates& shared() {
    __shared__ Candidates candidates;
    return candidates;
  }
};

}  // namespace kiln::device
// @end
