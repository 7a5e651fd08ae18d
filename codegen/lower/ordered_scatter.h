// Makes a scatter repeat exactly, by sorting its index first.
#pragma once

#include "codegen/lower/selection.h"

namespace kiln::detail {

// Adds the kernels that find its KernelIndex::runs.
View find_runs(const Node& node, const IrKernel& scatter, bool is_general, SelectionLowering& sorting);

}  // namespace kiln::detail
