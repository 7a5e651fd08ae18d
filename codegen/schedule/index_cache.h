// How gathers and scatters use L2. The tensor that an index selects from is reached at random, so it needs it most.
#pragma once

#include <vector>

#include "codegen/schedule/space.h"
#include "codegen/schedule/target.h"

namespace kiln::detail {

// Marks the large inputs that are read once, or an index of slices that is read twice, as the first to leave the cache.
Space evicting_inputs_first(Space space, const Target& target);

// Where an index picks each element from a column of its own, and the columns together outgrow the cache: a space that
// takes them a strip at a time, and then one for the columns that are left, if any. Otherwise nothing.
std::vector<Space> split_into_strips(const Space& space, const Target& target);

}  // namespace kiln::detail
