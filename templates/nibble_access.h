// Memory of the dtypes of four bits. A pointer to one counts half bytes, and so is twice its address: layouts and
// alignment then work as for bytes, and only what is here follows such a pointer.
#pragma once

#include "templates/pack.h"

// @when i4 u4 f4e2m1
namespace kiln::device {

template <class T>
KILN_FN u8* byte_of(const T* nibble) {
#ifdef __CUDA_ARCH__
  return static_cast<u8*>(__cvta_global_to_generic(reinterpret_cast<u64>(nibble) / 2));
#else
  return reinterpret_cast<u8*>(reinterpret_cast<u64>(nibble) / 2);
#endif
}
template <class T>
KILN_FN u32 shift_of(const T* nibble) {
  return u32(reinterpret_cast<u64>(nibble)) % 2 * 4;
}

template <class T>
KILN_FN T read_nibble(const T* from) {
  return {u8(*byte_of(from) >> shift_of(from) & 15)};
}

// Another thread may be writing the other half.
template <class T>
KILN_FN void write_nibble(T* to, T value) {
#ifdef __CUDA_ARCH__
  const u32 shift = u32(reinterpret_cast<u64>(to)) % 8 * 4;
  auto* word = reinterpret_cast<u32*>(byte_of(to) - shift / 8);
  atomicAnd(word, ~(15U << shift));
  atomicOr(word, u32(value.bits) << shift);
#else
  __atomic_fetch_and(byte_of(to), u8(~(15U << shift_of(to))), __ATOMIC_RELAXED);
  __atomic_fetch_or(byte_of(to), u8(value.bits << shift_of(to)), __ATOMIC_RELAXED);
#endif
}

// An even count of them, from an aligned place.
template <class T, int Count>
struct Nibbles {
  Pack<u8, Count / 2> bytes;

  KILN_FN T get(int k) const { return {u8(bytes.held.word[k / 8] >> k % 8 * 4 & 15)}; }

  // An integer is masked into a float where it lies, with the exponent that makes its last bit a 1.
  KILN_FN float get_as_float(int k) const {
    if constexpr (is_same<T, f4e2m1>) {
      return get(k).widen();
    } else {
      const int shift = k % 4 * 4;
      const u32 zero = (150U - shift) << 23 | (is_same<T, i4> ? 8U : 0) << shift;
      const u32 word = bytes.held.word[k / 8] >> k % 8 / 4 * 16;
      u32 bits = (word & 15U << shift) ^ zero;
#ifdef __CUDA_ARCH__
      // With two constants, the compiler would take two instructions.
      asm("lop3.b32 %0, %1, %2, %3, 0x6a;" : "=r"(bits) : "r"(word), "r"(15U << shift), "r"(zero));
#endif
      return bit_cast<float>(bits) - bit_cast<float>(zero);
    }
  }

  template <class Value>
  static KILN_FN Nibbles of(const Value (&values)[Count]) {
    Nibbles all{};
    KILN_UNROLL
    for (int k = 0; k < Count; ++k) {
      u32& word = all.bytes.held.word[k / 8];
      if constexpr (!is_same<T, f4e2m1> || !is_same<Value, float>) {
        word |= u32(convert<T>(values[k]).bits) << k % 8 * 4;
      } else if (k % 8 == 0) {
        word = T::template round_all<(Count < 8 ? Count : 8)>(values + k);
      }
    }
    return all;
  }
};

}  // namespace kiln::device
// @end
