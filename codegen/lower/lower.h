// From a graph to the IR: a kernel for each node that is not pointwise, with the pointwise nodes that it reads.
#pragma once

#include "codegen/graph/call.h"
#include "codegen/ir/kernel.h"

namespace kiln::detail {

// Throws ShapeError, TypeError or ValueError for a call that is wrong.
Pipeline lower(const Call& call);

}  // namespace kiln::detail
