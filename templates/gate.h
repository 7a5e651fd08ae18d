// Stops the writes of an in-place op that has met a bad index.
#pragma once

#include "templates/arguments.h"

namespace kiln::device {

// Made before a thread's loads and asked after them, so that waiting for the verdict costs no time of its own.
template <bool Gated>
struct Gate {
  Verdict verdict{};

  KILN_FN explicit Gate(const FaultSink& sink) {
    if constexpr (Gated) {
#ifdef __CUDA_ARCH__
      // The compiler would move a plain load down to its use.
      asm volatile("ld.global.v2.u64 {%0, %1}, [%2];" : "=l"(verdict.low), "=l"(verdict.high) : "l"(sink.verdict));
#else
      verdict = *sink.verdict;
#endif
    }
  }
  KILN_FN bool closed() const { return (verdict.low | verdict.high) != 0; }
};

}  // namespace kiln::device
