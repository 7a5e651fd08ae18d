// Converts elements on the host, with the code that kernels use.
#pragma once

#include <cstddef>

#include "kiln/dtype.h"

namespace kiln::detail {

// Reads `count` elements, `from_stride` bytes apart, and writes them one after another. Neither needs to be aligned.
void convert_elements(void* to, DType to_dtype, const void* from, DType from_dtype, std::ptrdiff_t from_stride,
                      std::size_t count);

}  // namespace kiln::detail
