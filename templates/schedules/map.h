// A map kernel on a walk: all of a thread's loads, then the body and the stores.
#pragma once

#include "templates/schedules/walk.h"

namespace kiln::device {

template <class Body, class... Ops>
struct MapWork {
  const FaultSink& faults;
  const Body& body;

  template <class At, int Chunks>
  KILN_FN void operator()(const At (&cursors)[Chunks]) const {
    Fragments<At::width, Ops...> chunk[Chunks];
    KILN_UNROLL
    for (int c = 0; c < Chunks; ++c) {
      if (cursors[c].active) (chunk[c].template of<Ops>().load(cursors[c].template run<Ops>()), ...);
    }
    KILN_UNROLL
    for (int c = 0; c < Chunks; ++c) {
      if (!cursors[c].active) return;
      KILN_UNROLL
      for (int k = 0; k < At::width; ++k) body(faults, chunk[c].template of<Ops>().argument(k)...);
      (chunk[c].template of<Ops>().store(cursors[c].template run<Ops>()), ...);
    }
  }
};

template <class W, class Arguments, class... Ops>
KILN_FN void run_map(const Arguments& args, List<Ops...> /*operands*/) {
  walk<W>(args.space, blockIdx.x, MapWork<decltype(args.body), Ops...>{args.faults, args.body});
}

}  // namespace kiln::device
