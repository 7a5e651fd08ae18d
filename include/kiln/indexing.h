#pragma once

// Ops that take an index tensor, with PyTorch's names and argument order.
//
// An index may have any integer dtype, and is checked at its full width. Given no Bounds, an op takes its context's.
// Each throws ShapeError for a bad dim or shape, and TypeError for an index that is no integer. In-place ops also throw
// as Context::assign does. A bad index is reported later, by Context::synchronize(), download() or check().

#include <cstdint>
#include <optional>
#include <string_view>

#include "kiln/api.h"
#include "kiln/bounds.h"
#include "kiln/context.h"
#include "kiln/expr.h"

namespace kiln {

/// The slices of `input` along `dim` that the 1-D `index` names.
KILN_API Expr index_select(const Expr& input, std::int64_t dim, const Expr& index, std::optional<Bounds> bounds = {});

/// out[i][j] = input[index[i][j]][j] for dim 0, and likewise for others. The result has the shape of `index`.
KILN_API Expr gather(const Expr& input, std::int64_t dim, const Expr& index, std::optional<Bounds> bounds = {});

/// Elements of `input` by row-major place. Under Bounds::check, a negative index counts from the end.
KILN_API Expr take(const Expr& input, const Expr& index, std::optional<Bounds> bounds = {});

/// Sets the slices of `self` that the 1-D `index` names to the 0-dim `value`. Under Bounds::check, a negative index
/// counts from the end.
KILN_API void index_fill_(const Context& context, const Tensor& self, std::int64_t dim, const Expr& index,
                          const Expr& value, std::optional<Bounds> bounds = {});

/// Copies slice i of `source` to slice index[i] of `self`. `source` broadcasts. With duplicate indices, each element
/// gets one of the values.
KILN_API void index_copy_(const Context& context, const Tensor& self, std::int64_t dim, const Expr& index,
                          const Expr& source, std::optional<Bounds> bounds = {});

/// Adds slice i of `source` to slice index[i] of `self`, atomically and in no fixed order.
KILN_API void index_add_(const Context& context, const Tensor& self, std::int64_t dim, const Expr& index,
                         const Expr& source, std::optional<Bounds> bounds = {});

/// self[index[i][j]][j] = source[i][j] for dim 0, and likewise for others. `source` is at least as large as `index`,
/// or broadcasts to it. With duplicate indices, each element gets one of the values.
KILN_API void scatter_(const Context& context, const Tensor& self, std::int64_t dim, const Expr& index,
                       const Expr& source, std::optional<Bounds> bounds = {});

/// Like scatter_, but adds, atomically and in no fixed order.
KILN_API void scatter_add_(const Context& context, const Tensor& self, std::int64_t dim, const Expr& index,
                           const Expr& source, std::optional<Bounds> bounds = {});

/// Like scatter_, but merges with the old value. `reduce` is "sum", "prod", "amax" or "amin"; else it is a ValueError.
KILN_API void scatter_reduce_(const Context& context, const Tensor& self, std::int64_t dim, const Expr& index,
                              const Expr& source, std::string_view reduce, std::optional<Bounds> bounds = {});

}  // namespace kiln
