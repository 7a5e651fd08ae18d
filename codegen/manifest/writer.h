// From a call to the manifest line that plans the same kernels.
#pragma once

#include <string>

#include "codegen/graph/call.h"

namespace kiln::detail {

// Without the newline.
std::string manifest_line(const Call& call);

}  // namespace kiln::detail
