#pragma once

// Ops that put a row in order. Equal values keep the order of their places, and NaN is the largest.

#include <cstdint>
#include <utility>

#include "kiln/api.h"
#include "kiln/expr.h"

namespace kiln {

/// The first `k` values along `dim` and their i64 indices, in order. Throws ValueError if a row has fewer.
KILN_API std::pair<Expr, Expr> topk(const Expr& input, std::int64_t k, std::int64_t dim = -1, bool largest = true);

/// All of the values and their indices, or only the indices.
KILN_API std::pair<Expr, Expr> sort(const Expr& input, std::int64_t dim = -1, bool descending = false);
KILN_API Expr argsort(const Expr& input, std::int64_t dim = -1, bool descending = false);

}  // namespace kiln
