// Whether a map is faster if one input is first copied into the order of the rest.
#pragma once

#include <optional>

#include "codegen/plan/space.h"

namespace kiln::detail {

// A box in shared memory can give long runs to two or three orders of dimensions. With more, every run is a few bytes,
// and a second pass over one input is the smaller cost. This is that input, given the cost of the space's own box.
std::optional<std::size_t> input_to_reorder(const Space& space, double direct_cost);

// Strides that sort as the space's dimensions do.
IntList dimension_order(const Space& space);

}  // namespace kiln::detail
