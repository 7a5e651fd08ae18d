// What planning needs to know of reductions, row ops and scans.
#pragma once

#include <bitset>

#include "codegen/graph/node.h"
#include "core/shapes.h"

namespace kiln::detail {

using DimSet = std::bitset<Dims::max_size>;

// A 0-dim tensor takes dims 0 and -1, and has none. Throws ShapeError.
DimSet dim_set(Ints dims, std::size_t rank, std::string_view op);

// The dimensions that a built-in op's rows run along.
DimSet row_dims(const Node& node);

// `shape` with those dimensions left out, or kept with size 1.
Dims reduced_shape(Ints shape, DimSet dims, bool keep);

}  // namespace kiln::detail
