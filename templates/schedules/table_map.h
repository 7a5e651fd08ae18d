// A map kernel with tables, on a walk. A table's load can't be moved ahead of a store or a branch, so the body runs for
// all of a thread's elements before its outputs are stored.
#pragma once

#include "templates/schedules/walk.h"
#include "templates/tables/thread_state.h"

namespace kiln::device {

// A body with no effects runs again on the thread's first element or chunk, in place of one that isn't there.
template <bool HasEffects, class Arguments, class... Ops>
struct TableWork {
  const Arguments& args;

  template <class At, int Chunks>
  KILN_FN void operator()(const At (&cursors)[Chunks]) const {
    if (!cursors[0].active || !cursors[0].has(0)) return;
    using W = typename At::Layout;
    if constexpr (W::rows() == Rows::parted) {
      static_assert(Chunks == 1);
      if (cursors[0].start.column + W::width > typename W::Index(args.space.size[0].size))
        return run_singly<W, /*Stores=*/true>(cursors[0].flat);
    }
    constexpr bool flags = !HasEffects && At::width * Chunks > 1;
    u32 has_fault = 0;
    constexpr RunKind kind = flags ? RunKind::flagging : RunKind::full;
    const auto body = args.body.template as<kind>(has_fault);
    Fragments<At::width, Ops...> chunk[Chunks];
    KILN_UNROLL
    for (int c = 0; c < Chunks; ++c) {
      const auto flat = cursors[c].active ? cursors[c].flat : cursors[0].flat;
      const At cursor{&args.space, flat, true, locate(args.space, flat)};
      (chunk[c].template of<Ops>().load(cursor.template run<Ops>()), ...);
    }
    KILN_UNROLL
    for (int c = 0; c < Chunks; ++c) {
      if (HasEffects && !cursors[c].active) break;
      const auto run_chunk = [&] {
        KILN_UNROLL
        for (int k = 0; k < At::width; ++k) {
          if (!HasEffects || k == 0 || cursors[c].has(k)) body(args.faults, chunk[c].template of<Ops>().argument(k)...);
        }
        end_chunk(body);
      };
      if constexpr (At::width == 1) {
        run_chunk();
      } else {
        run_by_outcome(body, run_chunk, args.faults, chunk[c].template of<Ops>().argument(0)...);
      }
    }
    if constexpr (flags) {
      // A fault's details would take most of a gather's instructions, so they are found by running again.
      if (has_fault != 0) run_singly<W, /*Stores=*/false>(cursors[0].flat);
    }
    KILN_UNROLL
    for (int c = 0; c < Chunks; ++c) {
      if (cursors[c].active) (chunk[c].template of<Ops>().store(cursors[c].template run<Ops, /*Stores=*/true>()), ...);
    }
  }

  template <class W, bool Stores>
  KILN_FN void run_singly(typename W::Index first) const {
    KILN_NO_UNROLL
    for (int n = 0; n < W::chunks * W::width; ++n) {
      const auto start = first + n / W::width * (W::threads * W::width);
      const Cursor<W, sizeof...(Ops)> whole{&args.space, start, true, locate(args.space, start)};
      if (start >= typename W::Index(args.space.extent.bulk_end) || !whole.has(n % W::width)) return;
      const auto flat = start + n % W::width * W::spacing;
      const Cursor<typename W::Edge, sizeof...(Ops)> one{&args.space, flat, true, locate(args.space, flat)};
      Fragments<1, Ops...> element;
      (element.template of<Ops>().load(one.template run<Ops>()), ...);
      args.body(args.faults, element.template of<Ops>().argument(0)...);
      end_chunk(args.body);
      if constexpr (Stores) (element.template of<Ops>().store(one.template run<Ops>()), ...);
    }
  }
};

template <class W, bool HasEffects, class Arguments, class... Ops, class Part = Grid>
KILN_FN void run_table_map(const Arguments& args, List<Ops...> /*operands*/, const Part& grid = whole_grid()) {
  walk<W>(args.space, grid, TableWork<HasEffects, Arguments, Ops...>{args});
}

}  // namespace kiln::device
