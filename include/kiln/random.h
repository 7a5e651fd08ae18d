#pragma once

// Random numbers. They have no state: each is a function of a seed, an offset and its element's row-major place. The
// seed and the offset are integer numbers or tensors, so a replayed graph can draw afresh.

#include "kiln/api.h"
#include "kiln/dims.h"
#include "kiln/expr.h"

namespace kiln {

/// f32, uniform from 0 up to 1, and standard normal.
KILN_API Expr rand(const Dims& shape, const Expr& seed, const Expr& offset = 0);
KILN_API Expr randn(const Dims& shape, const Expr& seed, const Expr& offset = 0);

/// `input / (1 - p)` where `rand` is at least `p`, and 0 elsewhere. Throws ValueError for a number `p` outside 0 to 1.
KILN_API Expr dropout(const Expr& input, const Expr& p, const Expr& seed, const Expr& offset = 0);

/// A token for each row of the last dimension, as i64. Each option is a number, or has one value for each row. The
/// filters apply in this order, and ties at their edges stay. Throws ValueError for a number that is out of range.
KILN_API Expr sample(const Expr& logits, const Expr& seed, const Expr& offset = 0, const Expr& temperature = 1,
                     const Expr& top_k = 0, const Expr& top_p = 1, const Expr& min_p = 0);

}  // namespace kiln
