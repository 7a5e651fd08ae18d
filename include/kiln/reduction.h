#pragma once

// Reductions, ops on whole rows, and scans, with PyTorch's names and result dtypes. They build an Expr and run nothing.
// Results repeat bit for bit from run to run.
//
// A reduction without `dims` reduces everything, and one with an empty list nothing. Each op throws ShapeError for a
// dimension that isn't there or is named twice, and TypeError for a dtype that it doesn't have.

#include <cstdint>
#include <optional>

#include "kiln/api.h"
#include "kiln/dims.h"
#include "kiln/expr.h"

namespace kiln {

/// Integers and bools give i64, and mean() refuses them.
KILN_API Expr sum(const Expr& input);
KILN_API Expr sum(const Expr& input, const Dims& dims, bool keepdim = false);
KILN_API Expr prod(const Expr& input);
KILN_API Expr prod(const Expr& input, const Dims& dims, bool keepdim = false);
KILN_API Expr mean(const Expr& input);
KILN_API Expr mean(const Expr& input, const Dims& dims, bool keepdim = false);

/// A NaN wins. These throw ShapeError if a reduced dimension is empty.
KILN_API Expr amax(const Expr& input);
KILN_API Expr amax(const Expr& input, const Dims& dims, bool keepdim = false);
KILN_API Expr amin(const Expr& input);
KILN_API Expr amin(const Expr& input, const Dims& dims, bool keepdim = false);

/// The row-major place, within `dims`, of the first NaN or else the first extreme. They throw as amax() does.
KILN_API Expr argmax(const Expr& input);
KILN_API Expr argmax(const Expr& input, const Dims& dims, bool keepdim = false);
KILN_API Expr argmin(const Expr& input);
KILN_API Expr argmin(const Expr& input, const Dims& dims, bool keepdim = false);

/// Tests against zero. any() and all() give bool, or u8 for u8.
KILN_API Expr any(const Expr& input);
KILN_API Expr any(const Expr& input, const Dims& dims, bool keepdim = false);
KILN_API Expr all(const Expr& input);
KILN_API Expr all(const Expr& input, const Dims& dims, bool keepdim = false);
KILN_API Expr count_nonzero(const Expr& input);
KILN_API Expr count_nonzero(const Expr& input, const Dims& dims, bool keepdim = false);

/// Integers and bools give f32.
KILN_API Expr logsumexp(const Expr& input);
KILN_API Expr logsumexp(const Expr& input, const Dims& dims, bool keepdim = false);

/// The sum of squares is divided by the count less `correction`. kiln::none in place of `dims` reduces everything.
KILN_API Expr var(const Expr& input, std::nullopt_t dims = none, double correction = 1, bool keepdim = false);
KILN_API Expr var(const Expr& input, const Dims& dims, double correction = 1, bool keepdim = false);
KILN_API Expr std(const Expr& input, std::nullopt_t dims = none, double correction = 1, bool keepdim = false);
KILN_API Expr std(const Expr& input, const Dims& dims, double correction = 1, bool keepdim = false);

KILN_API Expr softmax(const Expr& input, std::int64_t dim);
KILN_API Expr log_softmax(const Expr& input, std::int64_t dim);

/// Along the last dimension. `weight` and `bias` broadcast to `input`, whose dtype the result has. By default
/// rms_norm() takes the epsilon of the type that it computes in.
KILN_API Expr layer_norm(const Expr& input, const OptionalExpr& weight = none, const OptionalExpr& bias = none,
                         double eps = 1e-5);
KILN_API Expr rms_norm(const Expr& input, const OptionalExpr& weight = none, std::optional<double> eps = {});

/// Running sums and products. Integers and bools give i64.
KILN_API Expr cumsum(const Expr& input, std::int64_t dim);
KILN_API Expr cumprod(const Expr& input, std::int64_t dim);

}  // namespace kiln
