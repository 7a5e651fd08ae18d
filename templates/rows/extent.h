// Where a search starts: the ends of a row's order, and a guess at how far down it has to look.
#pragma once

#include "templates/rows/selection.h"

// @when Selection
namespace kiln::device {

struct OneWarp {
  enum : int { threads = 32, lanes = 32, cluster = 1, depth = 1 };
  enum : bool { across = false };
};
using Warp = Team<OneWarp>;

template <class Key>
KILN_FN Key largest_in_warp(Key key) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  if constexpr (sizeof(Key) == 4) return __reduce_max_sync(~0U, key);
#endif
  return Warp::merge_in_warp<32>(Fold<Combine::amax, Key>{}, key);
}

template <class S, class Goal>
struct Extent {
  using Key = typename Goal::Key;
  Key largest, least, guess;
  u64 total;  // As a key.

  // `own` is what this thread met in the first pass.
  static KILN_FN Extent of_row(Team<S>& team, const typename Selection<Goal>::State& own) {
    const Key largest = Goal::key_of(own.largest);
    const Key guess = guess_in_block(largest, own.total_ones);
    return team.merge(Widest{}, Extent{largest, Goal::key_of(own.least), guess, own.total_ones});
  }

 private:
  enum : u32 { warps = S::threads / 32 };

  struct Widest {
    enum : bool { is_symmetric = true };
    KILN_FN Extent merge(Extent a, Extent b) const {
      return {combine<Combine::amax>(a.largest, b.largest), combine<Combine::amin>(a.least, b.least),
              combine<Combine::amin>(a.guess, b.guess), Goal::ranks ? 0 : a.total | b.total};
    }
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    KILN_FN Extent merge_warp(Extent own) const {
      const u64 total =
          Goal::ranks ? 0
                      : u64(__reduce_or_sync(~0U, u32(own.total >> 32))) << 32 | __reduce_or_sync(~0U, u32(own.total));
      return {largest_in_warp(own.largest), ~largest_in_warp(~own.least), ~largest_in_warp(~own.guess), total};
    }
#endif
  };

  // Down to this key, the block has its share of the elements that are wanted: some of its warps each have some lanes
  // whose largest reaches it. Real weights most often lie with the first few dozen. A wrong guess costs a round.
  static KILN_FN Key guess_in_block(Key largest, u64 total) {
    float wanted = 64;
    if constexpr (Goal::ranks) wanted = Goal::wanted;
    if constexpr (!Goal::ranks && Goal::counts)
      wanted = bit_cast<float>(__shfl_sync(~0U, bit_cast<u32>(float(from_order_key<double>(total))), 0));
    const float of_lanes = ::ceilf(wanted * (1.0F / (warps * S::cluster)));
    Key of_warp = of_lanes <= 32 ? largest_in_warp(largest) : 0;
    KILN_NO_UNROLL
    for (float reached = 1; reached < of_lanes && of_warp != 0; ++reached) {
      const Key next = largest_in_warp(largest < of_warp ? largest : 0);
      if (next == 0) break;
      of_warp = next;
    }
    if constexpr (warps == 1) return of_warp;
    __shared__ __align__(16) Key of_warps[warps];
    if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = of_warp;
    __syncthreads();
    const Key own = of_warps[threadIdx.x % warps];
    u32 reached = 0;
    KILN_UNROLL
    for (const Key other : of_warps) reached += other >= own ? 1 : 0;
    return largest_in_warp(float(reached) * of_lanes * S::cluster >= wanted ? own : 0);
  }
};

}  // namespace kiln::device
// @end
