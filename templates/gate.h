// Stops the writes of an in-place op that has met a bad index.
#pragma once

#include "templates/fault_record.h"

namespace kiln::device {

// Made before a thread's loads and asked after them, so that waiting for the flag costs no time of its own.
template <bool Gated>
struct Gate {
  BadIndexFlag flag{};

  template <class Arguments>
  KILN_FN explicit Gate([[maybe_unused]] const Arguments& args) {
    if constexpr (Gated) {
#ifdef __CUDA_ARCH__
      // The compiler would move a plain load down to its use.
      asm volatile("ld.global.v2.u64 {%0, %1}, [%2];" : "=l"(flag.low), "=l"(flag.high) : "l"(args.faults.flag));
#else
      flag = *args.faults.flag;
#endif
    }
  }
  KILN_FN bool closed() const { return (flag.low | flag.high) != 0; }
  // The kernel that set the flag has done so.
  KILN_FN void report() const {}
};

}  // namespace kiln::device
