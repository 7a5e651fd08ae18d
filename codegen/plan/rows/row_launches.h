// The launches of a row or scan kernel, whether a user's or built in.
#pragma once

#include <functional>

#include "codegen/plan/planner.h"
#include "codegen/plan/rows/row_space.h"
#include "codegen/plan/rows/row_work.h"

namespace kiln::detail {

// `launch` has its spec but for the schedule and operands. `append_body` appends the arguments that follow the spaces.
void add_row_launches(Planner& planner, Launch launch, const RowSpace& space, const RowWork& work,
                      const std::function<void(Launch&)>& append_body);

}  // namespace kiln::detail
