// What planning needs to know of reductions, row ops and scans.
#pragma once

#include <bitset>

#include "codegen/call/definition.h"
#include "core/shapes.h"

namespace kiln::detail {

using DimSet = std::bitset<Dims::max_size>;

// A 0-dim tensor takes dims 0 and -1, and has none. Throws ShapeError.
DimSet dim_set(Ints dims, std::size_t rank, std::string_view op);

// The dimensions that a built-in op's rows run along.
DimSet row_dims(const Node& node);

// `shape` with those dimensions left out, or kept with size 1.
Dims reduced_shape(Ints shape, DimSet dims, bool keep);

// The kernel that computes a node of Family::row. Its parameters are the op's and then the output. T is the type of
// them all, but that of a reduction's output is R. A row that is not held in registers may have a body with fewer
// passes.
const std::shared_ptr<const Definition>& definition_of(const Node& node, bool is_streamed = false);

}  // namespace kiln::detail
