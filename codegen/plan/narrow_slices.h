// Slices that fill sectors only in part are slow to scatter once those sectors outgrow L2. It helps to ask for each
// sector just before the store. Many slices that are narrower than a sector touch most sectors anyway, so it may be
// faster still to go through the whole target in order, with a table that has an entry for each slice.
#pragma once

#include <cstddef>
#include <cstdint>

#include "codegen/plan/view.h"

namespace kiln::detail {

enum class SliceWriting : std::uint8_t { scattered, primed, in_order };

// Each for `count` indices into dimension `dim` of `target`.
SliceWriting fastest_fill(const View& target, std::size_t dim, std::int64_t count);
SliceWriting fastest_copy(const View& target, std::size_t dim, std::int64_t count);

}  // namespace kiln::detail
