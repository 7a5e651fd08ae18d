// How gathers and scatters use L2. The tensor that an index selects from is reached at random, so it needs it most.
#pragma once

#include <vector>

#include "codegen/plan/space.h"

namespace kiln::detail {

// Marks the large inputs that are read once, or an index of slices that is read twice, as the first to leave the cache.
void let_inputs_pass(Space& space);

// Where an index picks each element from a column of its own, and the columns together outgrow the cache: a space that
// takes them a strip at a time, and then one for the columns that are left, if any. Otherwise nothing.
std::vector<Space> split_into_strips(const Space& space);

// Whether a scatter should fetch its target in order as it goes, since a store to part of a sector that isn't cached is
// slow. The target has no gaps, and so many elements.
bool gains_from_fetching_target(const Space& space, std::int64_t elements);

}  // namespace kiln::detail
