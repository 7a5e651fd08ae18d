// Writing many slices that are narrower than a sector touches most sectors anyway, each in part. Going through the
// whole target in order, with a table that has an entry for each slice, may then be faster than a scatter.
#pragma once

#include <cstddef>
#include <cstdint>

#include "codegen/plan/view.h"

namespace kiln::detail {

// Each for `count` indices into dimension `dim` of `target`.
bool fills_faster_in_order(const View& target, std::size_t dim, std::int64_t count);
bool copies_faster_in_order(const View& target, std::size_t dim, std::int64_t count);

}  // namespace kiln::detail
