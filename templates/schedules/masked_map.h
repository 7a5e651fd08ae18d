// A map that changes its output only where a mask is true. A chunk with no such element is neither read nor written.
#pragma once

#include "templates/gate.h"
#include "templates/schedules/walk.h"

namespace kiln::device {

template <bool Gated, class Body, class Mask, class... Others>
struct MaskedWork {
  const FaultSink& faults;
  const Body& body;

  template <class At, int Chunks>
  KILN_FN void operator()(const At (&cursors)[Chunks]) const {
    const Gate<Gated> gate(faults);
    Fragments<At::width, Mask, Others...> chunk[Chunks];
    KILN_UNROLL
    for (int c = 0; c < Chunks; ++c) {
      if (cursors[c].active) chunk[c].template of<Mask>().load(cursors[c].template run<Mask>());
    }
    bool changes[Chunks] = {};
    KILN_UNROLL
    for (int c = 0; c < Chunks; ++c) {
      if (!cursors[c].active) continue;
      KILN_UNROLL
      for (int k = 0; k < At::width; ++k) changes[c] |= chunk[c].template of<Mask>().get(k);
      if (changes[c]) (chunk[c].template of<Others>().load(cursors[c].template run<Others>()), ...);
    }
    if (gate.closed()) return;
    KILN_UNROLL
    for (int c = 0; c < Chunks; ++c) {
      if (!changes[c]) continue;
      KILN_UNROLL
      for (int k = 0; k < At::width; ++k)
        body(faults, chunk[c].template of<Mask>().argument(k), chunk[c].template of<Others>().argument(k)...);
      (chunk[c].template of<Others>().store(cursors[c].template run<Others>()), ...);
    }
  }
};

// The first operand is the mask.
template <class W, bool Gated, class Arguments, class... Ops>
KILN_FN void run_masked_map(const Arguments& args, List<Ops...> /*operands*/) {
  walk<W>(args.space, blockIdx.x, MaskedWork<Gated, decltype(args.body), Ops...>{args.faults, args.body});
}

}  // namespace kiln::device
