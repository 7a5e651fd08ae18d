// Makes one stage of a kernel into a launch.
#pragma once

#include "codegen/plan/plan.h"
#include "codegen/schedule/choose.h"

namespace kiln::detail {

// Throws ValueError if its arguments are too large.
Launch make_launch(const IrKernel& kernel, const Stage& stage, const Pipeline& pipeline);

}  // namespace kiln::detail
