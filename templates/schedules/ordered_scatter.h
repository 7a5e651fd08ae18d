// A scatter that repeats exactly. Its index has been sorted, so equal ones form a run, and one thread takes all of
// that.
//
// Each place of the sorted index has two i64s. The first is the index, or -1 unless a thread starts there. The second
// is twice the place that it came from, plus 1 if the run goes on.
#pragma once

#include "templates/schedules/indexed.h"

namespace kiln::device {

template <class X, Combine How, bool Gated, class Out, class Arguments, class... Ops>
struct OrderedWork : IndexedWork<X, How, false, Gate<Gated>, Arguments, Ops...> {
  template <class At>
  KILN_FN void operator()(const At (&cursors)[1]) const {
    using Value = typename Out::Value;
    const At& cursor = cursors[0];
    if (!cursor.active) return;
    const auto sorted = cursor.template run<typename X::Op>();
    const i64* entry = sorted.data + sorted.offset(0);
    const CheckedIndex index[1] = {{entry[0], true, false}};
    i64 link = entry[1];
    if (index[0].value < 0 || this->gate.closed()) return;

    const auto target = this->template moved<Out>(cursor, index);
    Fragment<Out, At::width> total;
    if constexpr (How != Combine::replace) total.loaded.load(target);
    for (bool is_first = true;; is_first = false, entry += 2) {
      const bool goes_on = How != Combine::replace && link % 2 != 0;
      const CheckedIndex place[1] = {{link / 2, true, false}};
      if (goes_on) link = entry[3];
      Fragments<At::width, Ops...> chunk;
      (this->load_moved(chunk.template of<Ops>(), cursor, place), ...);
      KILN_UNROLL
      for (int k = 0; k < At::width; ++k) {
        this->args.body(this->args.faults, chunk.template of<Ops>().argument(k)...);
        const Value value = chunk.template of<Out>().result[k];
        if constexpr (How == Combine::replace) {
          total.result[k] = value;
        } else {
          total.result[k] = combine<How>(is_first ? total.get(k) : total.result[k], value);
        }
      }
      if (!goes_on) break;
    }
    total.store(target);
  }
};

template <class W, class X, Combine How, bool Gated, class Out, class Arguments, class... Ops>
KILN_FN void run_ordered_scatter(const Arguments& args, List<Ops...> /*operands*/) {
  const Gate<Gated> gate(args);
  walk<W>(args.space, whole_grid(), OrderedWork<X, How, Gated, Out, Arguments, Ops...>{{args, gate}});
}

}  // namespace kiln::device
