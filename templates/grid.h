// Which of a call's blocks this one is. A launch may serve several calls.
#pragma once

#include "templates/types.h"

namespace kiln::device {

struct Grid {
  u32 block, blocks;
};

KILN_FN Grid whole_grid() { return {blockIdx.x, gridDim.x}; }

// @when Listed
// The parameter of a kernel that runs over lists. Each member has the blocks from its start to the next one's.
template <class Arguments, u32 Capacity>
struct Listed {
  Arguments member[Capacity];
  u32 start[Capacity + 1];

  KILN_FN u32 own_member() const {
    u32 own = 0;
    KILN_UNROLL
    for (u32 left = Capacity; left > 1; left -= left / 2) own += start[own + left / 2] <= blockIdx.x ? left / 2 : 0;
    return own;
  }
  KILN_FN Grid grid_of(u32 own) const { return {blockIdx.x - start[own], start[own + 1] - start[own]}; }
};
// @end

}  // namespace kiln::device
