// What planning needs to know of gather and scatter nodes.
#pragma once

#include "codegen/graph/node.h"

namespace kiln::detail {

// An index op's shapes. A 0-dim tensor counts as one of shape [1] here.
struct IndexShapes {
  Dims target;  // Of the tensor that is indexed.
  Dims space;   // What the op iterates over: one element for each read or write.
  std::size_t dim = 0;
};

// Throws ShapeError.
IndexShapes index_shapes(const Op& op, const Node& target, const Node& index, const Options& options);

// A scatter's source may be larger than its index. Returns the shape that the source broadcasts to, before it is cut
// down to `space`. Throws ShapeError.
Dims source_shape(const Op& op, const Node& source, const Dims& space);

}  // namespace kiln::detail
