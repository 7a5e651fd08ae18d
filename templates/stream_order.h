// Programmatic dependent launch.
#pragma once

#include "templates/types.h"

namespace kiln::device {

// From sm_90 a kernel may start before the one ahead of it has finished, so every thread calls this first. Releasing
// the next kernel only after the wait keeps it from overtaking two. A grid that may fill the GPU releases it as it
// ends: on an H200, calls of a few microseconds then follow each other up to a tenth faster.
KILN_FN void wait_for_earlier_kernels() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  if (gridDim.x < 128) asm volatile("griddepcontrol.launch_dependents;");
#endif
}

}  // namespace kiln::device
