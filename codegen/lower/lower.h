// From a graph to the IR: a kernel for each of its cuts and outputs, with the pointwise nodes that only it reads.
#pragma once

#include "codegen/graph/call.h"
#include "codegen/ir/kernel.h"

namespace kiln::detail {

// Throws ShapeError, TypeError or ValueError for a call that is wrong.
Pipeline lower(const Call& call, bool is_general);

}  // namespace kiln::detail
