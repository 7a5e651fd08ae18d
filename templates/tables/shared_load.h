// Loads from a table that is only read. To the compiler each is a pure function of its address, so equal ones become
// one, across stores and barriers too, and a vector stays whole. ld.global.nc would do that as well, but may be moved
// ahead of the wait for the kernel that writes the table.
#pragma once

#include "templates/pack.h"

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

template <class T, int Count>
KILN_FN Pack<T, Count> load_shared(const T* from, [[maybe_unused]] AfterWait after) {
  Pack<T, Count> pack;
#ifdef __CUDA_ARCH__
  constexpr int bytes = Pack<T, Count>::bytes;
  u32* w = pack.held.word;
  const u64 at = __cvta_generic_to_global(from);
  if constexpr (bytes == 1) asm("ld.global.u8 %0, [%1];" : "=r"(w[0]) : "l"(at), "r"(after.token));
  if constexpr (bytes == 2) asm("ld.global.u16 %0, [%1];" : "=r"(w[0]) : "l"(at), "r"(after.token));
  if constexpr (bytes == 4) asm("ld.global.u32 %0, [%1];" : "=r"(w[0]) : "l"(at), "r"(after.token));
  if constexpr (bytes == 8 && alignof(T) * Count >= 8)
    asm("ld.global.v2.u32 {%0, %1}, [%2];" : "=r"(w[0]), "=r"(w[1]) : "l"(at), "r"(after.token));
  if constexpr (bytes == 16 && alignof(T) * Count >= 16) {
    asm("ld.global.v4.u32 {%0, %1, %2, %3}, [%4];"
        : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3])
        : "l"(at), "r"(after.token));
  }
#else
  KILN_MEMCPY(&pack, from, Count * sizeof(T));
#endif
  return pack;
}

// Loads the aligned Count elements around one, so that those who want its neighbours share the load.
template <int Count, class T, class Offset>
KILN_FN T load_among(const T* aligned, Offset place, bool usable, AfterWait after) {
  constexpr int in_word = sizeof(T) < 4 ? 4 / sizeof(T) : 1;
  const Pack<T, Count> pack = load_shared<T, Count>(aligned + place / Count * Count, after);
  if constexpr (in_word == 1 || Count == 1) {
    T element = pack.get(0);
    KILN_UNROLL
    for (int k = 1; k < Count; ++k) element = place % Count == k ? pack.get(k) : element;
    return usable ? element : T{};
  } else {
    u32 word = pack.held.word[0];
    KILN_UNROLL
    for (int w = 1; w < pack.words; ++w) word = place % Count / in_word == w ? pack.held.word[w] : word;
    u32 mask = usable ? ~0U : 0;
#ifdef __CUDA_ARCH__
    // Or each element is zeroed by itself.
    asm("" : "+r"(mask));
#endif
    return Pack<T, 1>{{(word & mask) >> place % Count % in_word * (32 / in_word)}}.get(0);
  }
}

}  // namespace kiln::device
