// Copies between global and shared memory. From sm_80, a copy into shared memory takes no registers and doesn't wait.
#pragma once

#include "templates/pack.h"

namespace kiln::device {

// Both addresses are aligned to Bytes.
template <int Bytes>
KILN_FN void copy_piece(void* to, const void* from) {
  Pack<u8, Bytes> pack;
  pack.read(static_cast<const u8*>(from));
  pack.write(static_cast<u8*>(to));
}

template <int Bytes>
KILN_FN void start_copy_to_shared(void* to, const void* from) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  const auto shared = u32(__cvta_generic_to_shared(to));
  if constexpr (Bytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared), "l"(from));
  } else if constexpr (Bytes >= 4) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(shared), "l"(from), "n"(Bytes));
  } else {
    copy_piece<Bytes>(to, from);
  }
#else
  copy_piece<Bytes>(to, from);
#endif
}

// Those of this thread.
KILN_FN void finish_copies_to_shared() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

}  // namespace kiln::device
