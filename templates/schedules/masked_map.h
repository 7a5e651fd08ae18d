// A map whose body says whether each result is stored. Other elements are not written, not even with their own bits:
// another stream may be writing them.
#pragma once

#include "templates/gate.h"
#include "templates/schedules/walk.h"

namespace kiln::device {

template <bool Gated, class Body, class... Ops>
struct MaskedWork {
  const FaultSink& faults;
  const Body& body;
  const Gate<Gated> gate;

  template <class Op, int Width, class Run>
  static KILN_FN void store_element(const Fragment<Op, Width>& fragment, const Run& run, int k) {
    if constexpr (Op::is_written) run.data[run.offset(k)] = convert<typename Op::Stored>(fragment.result[k]);
  }

  template <class At, int Chunks>
  KILN_FN void operator()(const At (&cursors)[Chunks]) const {
    Fragments<At::width, Ops...> chunk[Chunks];
    KILN_UNROLL
    for (int c = 0; c < Chunks; ++c) {
      if (cursors[c].active) (chunk[c].template of<Ops>().load(cursors[c].template run<Ops>()), ...);
    }
    if (gate.closed()) return;
    KILN_UNROLL
    for (int c = 0; c < Chunks; ++c) {
      if (!cursors[c].active) return;
      KILN_UNROLL
      for (int k = 0; k < At::width; ++k) {
        if (body(faults, chunk[c].template of<Ops>().argument(k)...))
          (store_element(chunk[c].template of<Ops>(), cursors[c].template run<Ops>(), k), ...);
      }
    }
  }
};

template <class W, bool Gated, class Arguments, class... Ops>
KILN_FN void run_masked_map(const Arguments& args, List<Ops...> /*operands*/) {
  walk<W>(args.space, whole_grid(),
          MaskedWork<Gated, decltype(args.body), Ops...>{args.faults, args.body, Gate<Gated>(args)});
}

}  // namespace kiln::device
