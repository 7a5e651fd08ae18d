// Reads an index tensor ahead of an in-place op, reports a bad index, and sets the call's flag.
#pragma once

#include "templates/schedules/indexing.h"

namespace kiln::device {

template <class X, class Arguments>
struct CheckWork {
  const Arguments& args;

  template <class At, int Chunks>
  KILN_FN void operator()(const At (&cursors)[Chunks]) const {
    Loaded<typename X::Op, At::width> given[Chunks];
    KILN_UNROLL
    for (int c = 0; c < Chunks; ++c) {
      if (cursors[c].active) given[c].load(cursors[c].template run<typename X::Op>());
    }
    typename At::Index bad = 0;
    KILN_UNROLL
    for (int c = 0; c < Chunks; ++c) {
      CheckedIndex checked[At::width];
      if (cursors[c].active) X::follow_all(args, given[c], cursors[c], checked, bad);
    }
    X::report_any(args, bad);
  }
};

// A check of up to BadIndexFlag::bytes blocks can clear the flag itself: each block its own byte.
template <class W, class X, class Arguments>
KILN_FN void run_index_check(const Arguments& args) {
  if (args.index.check.clears_flag) {
    const bool mine = threadIdx.x == blockIdx.x || (blockIdx.x == 0 && threadIdx.x >= gridDim.x);
    if (mine && threadIdx.x < BadIndexFlag::bytes) reinterpret_cast<u8*>(args.faults.flag)[threadIdx.x] = 0;
    __syncthreads();
  }
  const WalkExtent& extent = args.space.extent;
  const u32 blocks = extent.bulk_blocks + extent.edge_blocks;
  // Backwards, so that what is left in the cache is what the writing kernel reads first.
  KILN_NO_UNROLL
  for (u32 block = blockIdx.x; block < blocks; block += gridDim.x) {
    walk<W>(args.space, Grid{blocks - 1 - block, blocks}, CheckWork<X, Arguments>{args});
  }
}

}  // namespace kiln::device
