// Loads from a table that is only read. To the compiler each is a pure function of its address, so equal ones become
// one, across stores and barriers too, and a vector stays whole. ld.global.nc would do that as well, but may be moved
// ahead of the wait for the kernel that writes the table.
#pragma once

#include "templates/nibble_access.h"

namespace kiln::device {

// Made after the wait for earlier kernels. A load takes it, and so can't go sooner.
struct AfterWait {
  u32 token = 0;

  KILN_FN AfterWait() {
#ifdef __CUDA_ARCH__
    asm volatile("mov.b32 %0, 0;" : "=r"(token) : : "memory");
#endif
  }
};

// They are no array, which a choice among them would put in local memory.
struct FourWords {
  u32 a = 0, b = 0, c = 0, d = 0;

  KILN_FN u32 at(u32 n) const { return pick(n & 2, pick(n & 1, a, b), pick(n & 1, c, d)); }
  static KILN_FN u32 pick(u32 second, u32 one, u32 other) { return second != 0 ? other : one; }
};

template <int Bytes>
KILN_FN FourWords load_shared(const void* from, [[maybe_unused]] AfterWait after) {
  FourWords w;
#ifdef __CUDA_ARCH__
  const u64 at = __cvta_generic_to_global(from);
  if constexpr (Bytes == 1) asm("ld.global.u8 %0, [%1];" : "=r"(w.a) : "l"(at), "r"(after.token));
  if constexpr (Bytes == 2) asm("ld.global.u16 %0, [%1];" : "=r"(w.a) : "l"(at), "r"(after.token));
  if constexpr (Bytes == 4) asm("ld.global.u32 %0, [%1];" : "=r"(w.a) : "l"(at), "r"(after.token));
  if constexpr (Bytes == 8) asm("ld.global.v2.u32 {%0, %1}, [%2];" : "=r"(w.a), "=r"(w.b) : "l"(at), "r"(after.token));
  if constexpr (Bytes == 16) {
    asm("ld.global.v4.u32 {%0, %1, %2, %3}, [%4];"
        : "=r"(w.a), "=r"(w.b), "=r"(w.c), "=r"(w.d)
        : "l"(at), "r"(after.token));
  }
#else
  // Through its type, so that a sanitizer checks the alignment.
  struct alignas(Bytes) Piece {
    u8 byte[Bytes];
  };
  const Piece piece = *static_cast<const Piece*>(from);
  KILN_MEMCPY(&w, &piece, Bytes);
#endif
  return w;
}

// Loads the aligned Count elements around one, so that those who want its neighbours share the load.
template <int Count, class T, class Offset>
KILN_FN T load_whole_among(const T* aligned, Offset place, bool usable, AfterWait after) {
  const FourWords words = load_shared<Count * sizeof(T)>(aligned + place / Count * Count, after);
  const u32 byte = u32(place % Count * sizeof(T));
  u32 mask = usable ? ~0U : 0;
#ifdef __CUDA_ARCH__
  // Or each of a word's elements is zeroed by itself.
  if constexpr (sizeof(T) < 4 && Count > 1) asm("" : "+r"(mask));
#endif
  Pack<T, 1> element;
  KILN_UNROLL
  for (int w = 0; w < element.words; ++w) element.held.word[w] = (words.at(byte / 4 + w) & mask) >> byte % 4 * 8;
  return element.get(0);
}

template <int Count, class T, class Offset>
KILN_FN T load_among(const T* aligned, Offset place, bool usable, AfterWait after) {
  if constexpr (!is_nibble<T>) {
    return load_whole_among<Count>(aligned, place, usable, after);
  } else if constexpr (Count == 1) {
    return {u8(load_whole_among<1>(byte_of(aligned + place), 0U, usable, after) >> shift_of(aligned + place) & 15)};
  } else {
    return {u8(load_whole_among<Count / 2>(byte_of(aligned), place / 2, usable, after) >> place % 2 * 4 & 15)};
  }
}

}  // namespace kiln::device
