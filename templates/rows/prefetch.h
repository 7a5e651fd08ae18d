// A kernel that computes much between a row's loads and its stores has too few loads in flight. So each block first
// asks L2 for the rows that a later one will take.
#pragma once

#include "templates/rows/layout.h"

// @when Prefetching
namespace kiln::device {

template <class S>
struct Prefetching : S {
  enum : bool { prefetches = true };
};

template <class S, class Op, class Place>
KILN_FN void prefetch_rows_of([[maybe_unused]] const Place& place) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  using T = typename Op::Stored;
  if constexpr (Op::is_read && !Op::is_per_row && Op::access() == Access::packed && !Op::is_reversed && !is_nibble<T> &&
                S::width * sizeof(T) % 16 == 0) {
    if (place.args.rows.operand[Op::slot].stride[0] == 0) return;
    KILN_UNROLL
    for (int d = 0; d < S::depth; ++d) {
      asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;"
                   :
                   : "l"(__cvta_generic_to_global(place.template run<Op>(d, 0, 0).data)),
                     "r"(u32(place.length() * sizeof(T))));
    }
  }
#endif
}

// Rows have one dimension, and whole chunks.
template <class S, class... Ops, class Arguments>
KILN_FN void prefetch_later_rows(const Arguments& space, u32 group) {
  if (space.share.groups.size - group <= space.share.lag || Team<S>::lane() != 0) return;
  const RowPlace<S, Arguments> later(space, Piece{group + space.share.lag, 0});
  (prefetch_rows_of<S, Ops>(later), ...);
}

}  // namespace kiln::device
// @end
