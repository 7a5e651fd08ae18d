// Stops the writes of an in-place op that has met a bad index.
#pragma once

#include "templates/arguments.h"

namespace kiln::device {

// Made before a thread's loads and asked after them, so that waiting for the verdict costs no time of its own.
template <bool Gated>
struct Gate {
  Verdict verdict;

  KILN_FN explicit Gate(const FaultSink& sink) : verdict(Gated ? *sink.verdict : Verdict{}) {}
  KILN_FN bool closed() const { return (verdict.low | verdict.high) != 0; }
};

}  // namespace kiln::device
