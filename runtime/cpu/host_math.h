// The math that kernels on the cpu device ask of the library.
#pragma once

#include "templates/cpu/link.h"

namespace kiln::detail {

// With CUDA's results for arguments that are out of range.
double special_function(device::Special function, double x);

// For the calling thread.
void set_rounding(device::Rounding mode);

}  // namespace kiln::detail
