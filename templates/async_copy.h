// Copies 16 aligned bytes from global to shared memory. From sm_80 that takes no registers and doesn't wait.
#pragma once

#include "templates/pack.h"

namespace kiln::device {

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
KILN_FN void start_copy_to_shared(void* to, const void* from) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(u32(__cvta_generic_to_shared(to))),
               "l"(__cvta_generic_to_global(from)));
}
// Those of this thread.
KILN_FN void finish_copies_to_shared() { asm volatile("cp.async.wait_all;" ::: "memory"); }
#else
KILN_FN void start_copy_to_shared(void* to, const void* from) {
  Pack<u32, 4> pack;
  pack.read(static_cast<const u32*>(from));
  pack.write(static_cast<u32*>(to));
}
KILN_FN void finish_copies_to_shared() {}
#endif

}  // namespace kiln::device
