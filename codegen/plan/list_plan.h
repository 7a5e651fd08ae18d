// Plans a kernel over lists. Each member is planned by itself, so it gets the bits that a plain call would. Launches of
// one kernel are then joined.
#pragma once

#include "codegen/plan/plan.h"

namespace kiln::detail {

// As make_plan().
Plan make_list_plan(const Call& list, const Target& target, PlanMode mode, const IrObserver& observe);

}  // namespace kiln::detail
