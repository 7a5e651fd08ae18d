// Whether views share a byte. The question is hard in general, so work is bounded, and "maybe" counts as yes.
#pragma once

#include "codegen/ir/view.h"

namespace kiln::detail {

// Both lie in tensors.
bool may_overlap(const View& a, const View& b);

// Whether two elements of the view may be one.
bool may_overlap_itself(const View& view);

// Whether each element of `a` lies exactly on the same element of `b`. They have one shape.
bool coincide(const View& a, const View& b);

// Whether it has both halves of each byte that it has one of.
bool covers_whole_bytes(const View& view);

}  // namespace kiln::detail
