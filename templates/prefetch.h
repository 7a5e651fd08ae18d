// Starts memory on its way to L2, which takes no registers.
#pragma once

#include "templates/types.h"

namespace kiln::device {

// How far apart to ask.
enum : u32 { prefetch_bytes = 64 };

KILN_FN void prefetch([[maybe_unused]] const void* at) {
#ifdef __CUDA_ARCH__
  asm volatile("prefetch.global.L2 [%0];" ::"l"(at));
#endif
}

}  // namespace kiln::device
