// A map kernel on a walk: all of a thread's loads, then the body and the stores.
#pragma once

#include "templates/schedules/walk.h"

namespace kiln::device {

template <class Body, class... Ops>
struct MapWork {
  const FaultSink& faults;
  const Body& body;

  // Of an output's element in memory, or 0 if it has gaps.
  template <class Op, class At>
  static KILN_FN u32 place_of(const At& cursor) {
    const auto run = cursor.template run<Op>();
    const auto place = u32(reinterpret_cast<u64>(run.data + run.offset(0)) / sizeof(*run.data));
    return cursor.args->operand[Op::slot].stride[0] == 1 ? place : 0;
  }
  // With spaced chunks, the lanes before a boundary go one element ahead, so that a warp's stores cover whole sectors.
  template <class At>
  static KILN_FN void align(At& cursor) {
    if constexpr (At::spacing > 1 && At::Layout::rows() != Rows::padded &&
                  ((Ops::access() != Access::counter) && ...)) {
      u32 place = 0;
      ((place = Ops::is_written ? place_of<Ops>(cursor) : place), ...);
      if (place % At::spacing > threadIdx.x % At::spacing) cursor.lag = At::spacing;
    }
  }

  template <class At, int Chunks>
  KILN_FN void operator()(const At (&given)[Chunks]) const {
    Fragments<At::width, Ops...> chunk[Chunks];
    At cursors[Chunks];
    if (At::spacing > 1 && !given[0].active) return;
    KILN_UNROLL
    for (int c = 0; c < Chunks; ++c) {
      // Under a condition, single loads would be waited for before the next chunk's start.
      cursors[c] = given[c];
      if (At::spacing > 1 && !given[c].active) cursors[c].flat = cursors[0].flat, cursors[c].start = cursors[0].start;
      align(cursors[c]);
      if (At::spacing > 1 || given[c].active) (chunk[c].template of<Ops>().load(cursors[c].template run<Ops>()), ...);
    }
    KILN_UNROLL
    for (int c = 0; c < Chunks; ++c) {
      if (!given[c].active) return;
      KILN_UNROLL
      for (int k = 0; k < At::width; ++k) body(faults, chunk[c].template of<Ops>().argument(k)...);
      (chunk[c].template of<Ops>().store(cursors[c].template run<Ops>()), ...);
    }
  }
};

template <class W, class Arguments, class... Ops, class Part = Grid>
KILN_FN void run_map(const Arguments& args, List<Ops...> /*operands*/, const Part& grid = whole_grid()) {
  walk<W>(args.space, grid, MapWork<decltype(args.body), Ops...>{args.faults, args.body});
}

}  // namespace kiln::device
