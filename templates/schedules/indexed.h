// Gathers and scatters on a walk. An index moves the inputs of a gather, and the output of a scatter.
#pragma once

#include "templates/atomics.h"
#include "templates/gate.h"
#include "templates/schedules/indexing.h"
#include "templates/schedules/own_check.h"

namespace kiln::device {

// A chunk whose elements have each been moved by an index.
template <class T, class Index, int Width, int Count>
struct IndexedRun {
  T* data;
  const CheckedIndex (&index)[Count];
  // Worked out together, or what they share would be repeated under each element's test.
  Index offsets[Width];

  KILN_FN bool has(int k) const { return index[k % Count].usable; }
  KILN_FN auto offset(int k) const { return to_signed(offsets[k]); }
};

template <class X, Combine How, bool InPairs, class Guard, class Arguments, class... Ops>
struct IndexedWork {
  const Arguments& args;
  const Guard& gate;

  template <class Op, class At, int Count>
  KILN_FN auto moved(const At& cursor, const CheckedIndex (&index)[Count]) const {
    using Index = typename At::Index;
    const auto unmoved = cursor.template run<Op>();
    IndexedRun<typename Op::Stored, Index, At::width, Count> run{unmoved.data, index, {}};
    KILN_UNROLL
    for (int k = 0; k < At::width; ++k)
      run.offsets[k] = Index(unmoved.offset(k)) + offset_of_index(args.index, Op::slot, Index(index[k % Count].value));
    return run;
  }

  template <class Op, int Width, class At>
  KILN_FN void load_unmoved(Fragment<Op, Width>& fragment, const At& cursor) const {
    if constexpr (!Op::is_indexed) fragment.load(cursor.template run<Op>());
  }

  template <class Op, int Width, class At, int Count>
  KILN_FN void load_moved(Fragment<Op, Width>& fragment, const At& cursor, const CheckedIndex (&index)[Count]) const {
    if constexpr (Op::is_indexed) {
      fragment.loaded = {};
      if (Count > 1 || index[0].usable) fragment.load(moved<Op>(cursor, index));
    }
  }

  template <class T, class Run, class Value, int Width>
  static KILN_FN void combine_each(const Run& run, const Value (&values)[Width]) {
    KILN_UNROLL
    for (int k = 0; k < Width; ++k) {
      if (run.has(k)) combine_atomically<How>(run.data + run.offset(k), convert<T>(values[k]));
    }
  }

  template <class T, class Run, class Value, int Width>
  KILN_FN void add_halves(const Run& run, const Value (&values)[Width]) const {
    using Index = Unsigned<sizeof(run.offset(0))>;
    const WholeWords& words = args.index.words;
    bool is_inside = true;
    KILN_UNROLL
    for (int k = 0; k < Width; ++k) is_inside &= Index(run.offset(k)) - Index(words.first) < Index(words.count);
    if (!is_inside) return combine_each<T>(run, values);
    // Two loops, so that all are in flight before the first answer is needed.
    u32 before[Width] = {};
    KILN_UNROLL
    for (int k = 0; k < Width; ++k) {
      if (run.has(k)) before[k] = add_within_word(run.data + run.offset(k), convert<T>(values[k]));
    }
    KILN_UNROLL
    for (int k = 0; k < Width; ++k) {
      if (run.has(k)) restore_neighbour(run.data + run.offset(k), before[k]);
    }
  }

  template <class Op, int Width, class At, int Count>
  KILN_FN void store(Fragment<Op, Width>& fragment, const At& cursor, const CheckedIndex (&index)[Count]) const {
    using T = typename Op::Stored;
    if constexpr (Op::is_written && !Op::is_indexed) {
      KILN_UNROLL
      for (int k = 0; k < Width; ++k) {
        if (!index[k % Count].usable) fragment.result[k] = typename Op::Value{};
      }
      fragment.store(cursor.template run<Op>());
    } else if constexpr (Op::is_written) {
      if (Count == 1 && !index[0].usable) return;
      const auto run = moved<Op>(cursor, index);
      if constexpr (How == Combine::replace) {
        fragment.store(run);
      } else if constexpr (How == Combine::sum && Op::access() == Access::packed && Width > 1) {
        add_atomically(run.data + run.offset(0), Pack<T, Width>::of(fragment.result));
      } else if constexpr (InPairs) {
        add_halves<T>(run, fragment.result);
      } else {
        combine_each<T>(run, fragment.result);
      }
    }
  }

  template <class At, int Chunks>
  KILN_FN void operator()(const At (&cursors)[Chunks]) const {
    constexpr int count = X::uniform ? 1 : At::width;
    Loaded<typename X::Op, count> given[Chunks];
    CheckedIndex index[Chunks][count];
    Fragments<At::width, Ops...> chunk[Chunks];
    KILN_UNROLL
    for (int c = 0; c < Chunks; ++c) {
      if (!cursors[c].active) continue;
      given[c].load(cursors[c].template run<typename X::Op>());
      (load_unmoved(chunk[c].template of<Ops>(), cursors[c]), ...);
    }
    typename At::Index bad = 0;
    KILN_UNROLL
    for (int c = 0; c < Chunks; ++c) {
      if (!cursors[c].active) continue;
      X::follow_all(args, given[c], cursors[c], index[c], bad);
      (load_moved(chunk[c].template of<Ops>(), cursors[c], index[c]), ...);
    }
    X::report_any(args, bad);
    if (gate.closed()) return;
    KILN_UNROLL
    for (int c = 0; c < Chunks; ++c) {
      if (!cursors[c].active) return;
      KILN_UNROLL
      for (int k = 0; k < At::width; ++k) args.body(args.faults, chunk[c].template of<Ops>().argument(k)...);
      (store(chunk[c].template of<Ops>(), cursors[c], index[c]), ...);
    }
  }
};

// InPairs means that halves may be added with their neighbours: see add_within_word(). Guard is a Gate or an OwnCheck.
template <class W, class X, Combine How, bool InPairs, class Guard, class Arguments, class... Ops>
KILN_FN void run_indexed(const Arguments& args, List<Ops...> /*operands*/) {
  const Guard gate(args);
  walk<W>(args.space, whole_grid(), IndexedWork<X, How, InPairs, Guard, Arguments, Ops...>{args, gate});
  gate.report();
}

}  // namespace kiln::device
