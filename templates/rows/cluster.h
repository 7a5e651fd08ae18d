// The blocks of a cluster: how they wait for each other, and reach each other's shared memory.
#pragma once

#include "templates/types.h"

namespace kiln::device {

// A block by itself.
template <int Blocks, class = void>
struct Cluster {
  KILN_FN void start(bool /*orders_loads*/) const {}
  KILN_FN void wait_for_shared() const { __syncthreads(); }
  KILN_FN void wait_for_memory() const { __syncthreads(); }
  KILN_FN void announce_last_read() const {}
  KILN_FN void wait_for_last_reads() const {}
  template <class T>
  static KILN_FN T* in_block(T* own, u32 /*block*/) {
    return own;
  }
};

// @when KILN_CLUSTER
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
// The hardware's barrier flushes to L2 and empties L1. So from CUDA 12.8, which has fences for shared memory alone,
// blocks count their arrivals in each other's shared memory.
template <int Blocks>
class Cluster<Blocks, If<(Blocks > 1), void, int>> {
 public:
  // With `orders_loads`, what any block has loaded so far may then be overwritten.
  KILN_FN void start(bool orders_loads) const {
    if (!counts) return;
    if (threadIdx.x == 0) {
      asm volatile("mbarrier.init.shared.b64 [%0], %1; fence.mbarrier_init.release.cluster;" ::"r"(arrivals()),
                   "n"(Blocks)
                   : "memory");
    }
    if (orders_loads) return wait_for_memory();
    asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
  }
  KILN_FN void wait_for_memory() const { announce_last_read(), wait_for_last_reads(); }
  KILN_FN void wait_for_shared() {
    if constexpr (counts) {
      __syncthreads();
      if (threadIdx.x < Blocks) {
        asm volatile(
            "{ .reg .b32 its; mapa.shared::cluster.u32 its, %0, %1;"
            "  fence.release.sync_restrict::shared::cta.cluster;"
            "  mbarrier.arrive.relaxed.cluster.shared::cluster.b64 _, [its]; }" ::"r"(arrivals()),
            "r"(threadIdx.x)
            : "memory");
      }
      while (!has_passed(phase_)) continue;
      asm volatile("fence.acquire.sync_restrict::shared::cluster.cluster;" ::: "memory");
      phase_ ^= 1;
    } else {
      wait_for_memory();
    }
  }

  // A block must stay while others may still reach its shared memory. A relaxed arrival would overtake their reads.
  KILN_FN void announce_last_read() const { asm volatile("barrier.cluster.arrive;" ::: "memory"); }
  KILN_FN void wait_for_last_reads() const { asm volatile("barrier.cluster.wait;" ::: "memory"); }

  // The same place in the shared memory of that block.
  template <class T>
  static KILN_FN T* in_block(T* own, u32 block) {
    asm volatile("mapa.u64 %0, %0, %1;" : "+l"(own) : "r"(block));
    return own;
  }

 private:
  enum : bool { counts = __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208 };

  static KILN_FN u32 arrivals() {
    __shared__ u64 barrier;
    return u32(__cvta_generic_to_shared(&barrier));
  }

  static KILN_FN bool has_passed(u32 phase) {
    u32 has;
    asm volatile(
        "{ .reg .pred p; mbarrier.try_wait.parity.relaxed.cluster.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
        : "=r"(has)
        : "r"(arrivals()), "r"(phase)
        : "memory");
    return has != 0;
  }

  u32 phase_ = 0;
};
#endif
// @end

}  // namespace kiln::device
