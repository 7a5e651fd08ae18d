// Atomic updates for every dtype. Each returns the old value.
#pragma once

#include "templates/combine.h"
#include "templates/pack.h"

namespace kiln::device {

template <class T>
KILN_FN auto widened(T value) {
  if constexpr (kind_of<T> == Kind::encoded) {
    return value.widen();
  } else {
    return value;
  }
}

// Stores `desired` if the element still holds `expected`, and returns what it held.
template <class Bits>
KILN_FN Bits compare_and_swap(Bits* at, Bits expected, Bits desired) {
#ifdef __CUDACC__
  if constexpr (sizeof(Bits) == 8) {
    return atomicCAS(reinterpret_cast<unsigned long long*>(at), expected, desired);
  } else if constexpr (sizeof(Bits) == 4) {
    return atomicCAS(at, expected, desired);
  } else {
    // The GPU swaps whole words, so the neighbours are put back as they are.
    const u32 skew = u32(reinterpret_cast<u64>(at)) & 3;
    auto* word = reinterpret_cast<u32*>(reinterpret_cast<u8*>(at) - skew);
    u32 seen = *static_cast<volatile u32*>(word);
    while (Bits(seen >> skew * 8) == expected) {
      const u32 before = seen;
      seen = atomicCAS(word, before, before ^ u32(expected ^ desired) << skew * 8);
      if (seen == before) break;
    }
    return Bits(seen >> skew * 8);
  }
#else
  __atomic_compare_exchange_n(at, &expected, desired, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  return expected;
#endif
}

// @when c128
// Few GPUs can swap 16 bytes, so such elements share these locks.
static __device__ u32 element_locks[1024];

template <class Update>
KILN_FN c128 update_atomically(c128* at, const Update& update) {
  u32* lock = &element_locks[reinterpret_cast<u64>(at) / 16 % 1024];
  auto* part = reinterpret_cast<volatile double*>(at);
  while (true) {
    if (atomicCAS(lock, 0U, 1U) != 0) continue;
    __threadfence();
    const c128 old(part[0], part[1]);
    const c128 next = update(old);
    part[0] = next.re;
    part[1] = next.im;
    __threadfence();
    atomicCAS(lock, 1U, 0U);
    return old;
  }
}
// @end

template <class T, class Update>
KILN_FN T update_atomically(T* at, const Update& update) {
  using Bits = Unsigned<sizeof(T)>;
  auto* bits = reinterpret_cast<Bits*>(at);
  Bits seen = *static_cast<volatile Bits*>(bits);
  while (true) {
    const Bits before = seen;
    seen = compare_and_swap(bits, before, bit_cast<Bits>(update(bit_cast<T>(before))));
    if (seen == before) return bit_cast<T>(before);
  }
}

template <Combine How, class T>
KILN_FN T combine_atomically(T* at, T value) {
  if constexpr (How == Combine::sum && is_complex<T>) {
    return {combine_atomically<How>(&at->re, value.re), combine_atomically<How>(&at->im, value.im)};
  }
#ifdef __CUDA_ARCH__
  else if constexpr (How == Combine::sum && is_floating<T>) {
    return atomicAdd(at, value);
  } else if constexpr (How == Combine::sum && is_integer<T> && sizeof(T) >= 4) {
    using Native = If<sizeof(T) == 4, unsigned, unsigned long long>;
    return T(atomicAdd(reinterpret_cast<Native*>(at), Native(value)));
  } else if constexpr (How != Combine::prod && is_integer<T> && sizeof(T) >= 4) {
    using Native = If<sizeof(T) == 4, T, If<is_signed<T>, long long, unsigned long long>>;
    auto* native = reinterpret_cast<Native*>(at);
    return T(How == Combine::amax ? atomicMax(native, Native(value)) : atomicMin(native, Native(value)));
  } else if constexpr (How == Combine::sum && sizeof(T) == 2 && kind_of<T> == Kind::encoded && __CUDA_ARCH__ >= 900) {
    T old;
    if constexpr (T::bias == 15)
      asm volatile("atom.add.noftz.f16 %0, [%1], %2;" : "=h"(old.bits) : "l"(at), "h"(value.bits) : "memory");
    if constexpr (T::bias == 127)
      asm volatile("atom.add.noftz.bf16 %0, [%1], %2;" : "=h"(old.bits) : "l"(at), "h"(value.bits) : "memory");
    return old;
  }
#endif
  else {
    return update_atomically(at, [&](T old) { return convert<T>(combine<How>(widened(old), widened(value))); });
  }
}

// Adds to an f16 or bf16 whose word is all its tensor's. The GPU adds only pairs without a loop, so the neighbour gets
// -0, which keeps every bit of it but a NaN's sign and payload. The result is for restore_neighbour.
template <class T>
KILN_FN u32 add_within_word(T* at, T value) {
  u32 before = 0;
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  const u64 address = __cvta_generic_to_global(at);
  const u32 pair = (address & 2) != 0 ? u32(value.bits) << 16 | 0x8000 : value.bits | 0x80000000;
  if constexpr (T::bias == 15)
    asm volatile("atom.global.add.noftz.f16x2 %0, [%1], %2;" : "=r"(before) : "l"(address & ~3ULL), "r"(pair));
  if constexpr (T::bias == 127)
    asm volatile("atom.global.add.noftz.bf16x2 %0, [%1], %2;" : "=r"(before) : "l"(address & ~3ULL), "r"(pair));
#else
  combine_atomically<Combine::sum>(at, value);
#endif
  return before;
}

// Any addition leaves a NaN canonical, so only the thread that changed it has seen its bits. Reading the neighbour
// beforehand instead would be a second trip to memory for every element.
template <class T>
KILN_FN void restore_neighbour(T* at, u32 word_before) {
  const bool is_high = (reinterpret_cast<u64>(at) & 2) != 0;
  const auto bits = u16(is_high ? word_before : word_before >> 16);
  if ((bits & T::nan) > T::first_special && bits != T::nan)
    compare_and_swap(&at[is_high ? -1 : 1].bits, u16(T::nan), bits);
}

// Adds consecutive, aligned elements. sm_90 does that in one instruction for f32, f16 and bf16.
template <class T, int Count>
KILN_FN void add_atomically(T* at, const Pack<T, Count>& pack) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  constexpr int words = Pack<T, Count>::words;
  const u32* w = pack.held.word;
  const u64 address = __cvta_generic_to_global(at);
#define KILN_ADD_WORDS(mode, type)                                                                                     \
  if constexpr (words == 1)                                                                                            \
    asm volatile("red.global.add" mode type " [%0], %1;" ::"l"(address), "r"(w[0]) : "memory");                        \
  if constexpr (words == 2)                                                                                            \
    asm volatile("red.global.add" mode ".v2" type " [%0], {%1, %2};" ::"l"(address), "r"(w[0]), "r"(w[1]) : "memory"); \
  if constexpr (words == 4)                                                                                            \
    asm volatile("red.global.add" mode ".v4" type " [%0], {%1, %2, %3, %4};" ::"l"(address), "r"(w[0]), "r"(w[1]),     \
                 "r"(w[2]), "r"(w[3])                                                                                  \
                 : "memory");                                                                                          \
  return
  static_assert(Count > 1 && words <= 4);
  if constexpr (is_same<T, float>) {
    KILN_ADD_WORDS("", ".f32");
  } else if constexpr (sizeof(T) == 2 && kind_of<T> == Kind::encoded) {
    if constexpr (T::bias == 15) {
      KILN_ADD_WORDS(".noftz", ".f16x2");
    } else {
      KILN_ADD_WORDS(".noftz", ".bf16x2");
    }
  }
#undef KILN_ADD_WORDS
#endif
  KILN_UNROLL
  for (int k = 0; k < Count; ++k) combine_atomically<Combine::sum>(at + k, pack.get(k));
}

}  // namespace kiln::device
