// The work of a pass that reduces: it runs the body on each element, and hands the values to the reducers.
#pragma once

#include "templates/body_scope.h"

namespace kiln::device {

template <class Value>
struct KeepValue {
  Value* kept;
  template <int K, class Reducer>
  KILN_FN void meet(const Reducer& /*reducer*/, const Value& value) const {
    *kept = value;
  }
};

// Adds each batch that it is given to the states of reduction K. Kernel is a RowKernel.
template <class S, class Kernel, int K, class Reducer>
struct Accumulate {
  using Value = typename Reducer::Value;
  enum : bool { is_last_pass = false };
  Kernel& kernel;
  const Reducer& reducer;
  typename Reducer::State (&states)[S::depth];

  // Hands the reducer the elements of Count chunks at a time.
  template <int Count, class Batch>
  KILN_FN void add(Batch& batch, int from, int to) const {
    KILN_UNROLL
    for (int c = from; c < to; c += Count) {
      // Without a branch, a chunk's load can't sink behind the work on the one before. But it must have real values.
      if ((Reducer::prefers_groups || S::scans > 0 || (!S::held && Batch::certain == 0)) && !batch.has(c)) return;
      KILN_UNROLL
      for (int n = 0; n < Count; ++n) batch.reload(kernel.place_, c + n);
      constexpr int known = Count == 1 ? Kernel::Passes::first_in_pass_of(K) : 0;
      kernel.template by_last_search<known - 1>(batch.chunk[c], [&] { add_group<Count>(batch, c); });
    }
  }

  template <int Count, class Batch>
  KILN_FN void add_group(Batch& batch, int c) const {
    KILN_UNROLL
    for (int d = 0; d < S::depth; ++d) {
      Value values[Count * S::width] = {};
      KILN_UNROLL
      for (int n = 0; n < Count * S::width; ++n) {
        kernel.template run_body<K>(batch.chunk[c + n / S::width], d, n % S::width, Effects::held_back,
                                    KeepValue<Value>{values + n});
      }
      constexpr int step = Kernel::step;
      const typename S::Index first = batch.first + c * step;
      const auto added =
          reducer.add(states[d], values, [=](int n) { return first + u32(n) / S::width * step + u32(n) % S::width; });
      if (batch.has(c)) states[d] = added;
    }
  }

  template <class Batch>
  KILN_FN void operator()(Batch& batch) const {
    // A kernel that only streams and reduces has the registers for larger groups, unless it locates wide chunks.
    constexpr bool has_room = !S::held && !S::adjacent_rows && !Kernel::stores_elements && sizeof(Value) <= 4 &&
                              (S::width < 8 || Kernel::Place::columns_rank == 1);
    constexpr int group = Reducer::prefers_groups && has_room && S::chunks * S::width >= 16 ? 16 : 8;
    constexpr int at_once = S::width < group && (S::held || S::tested == 0) ? group / S::width : 1;
    constexpr int grouped = Batch::certain / at_once * at_once;
    if constexpr (grouped > 0) add<at_once>(batch, 0, grouped);
    if constexpr (Batch::certain > grouped) add<Batch::certain - grouped>(batch, grouped, Batch::certain);
    constexpr int tested_grouped = Batch::certain + (S::chunks - Batch::certain) / at_once * at_once;
    if constexpr (at_once > 1 && Reducer::prefers_groups && tested_grouped > Batch::certain) {
      KILN_UNROLL
      for (int c = Batch::certain; c < tested_grouped && batch.has(c); c += at_once) {
        batch.has(c + at_once - 1) ? add<at_once>(batch, c, c + at_once) : add<1>(batch, c, c + at_once - 1);
      }
      add<1>(batch, tested_grouped, S::chunks);
    } else if constexpr (Batch::certain < S::chunks) {
      add<1>(batch, Batch::certain, S::chunks);
    }
  }

  KILN_FN void add_edge() const {
    if (!kernel.place_.has_edge) return;
    Value value[1] = {};
    kernel.template run_body<K>(kernel.edge_, 0, 0, Effects::held_back, KeepValue<Value>{value});
    const auto at = [&](int /*n*/) { return kernel.place_.edge; };
    states[0] = reducer.merge(states[0], reducer.add(reducer.identity(), value, at));
  }
};

// The accumulation of two reductions in one pass.
template <class First, class Second>
struct Together {
  enum : bool { is_last_pass = false };
  First first;
  Second second;

  template <class Batch>
  KILN_FN void operator()(Batch& batch) const {
    first(batch), second(batch);
  }
  KILN_FN void add_edge() const { first.add_edge(), second.add_edge(); }
  // @when InSegments
  template <class Team>
  KILN_FN void end_segment(Team& team, u32 number, bool is_last) const {
    first.end_segment(team, number, is_last), second.end_segment(team, number, is_last);
  }
  // @end
};

template <class First, class Second>
KILN_FN auto together(const First& first, const Second& second) {
  if constexpr (is_same<First, Nothing>) {
    return second;
  } else {
    return Together<First, Second>{first, second};
  }
}

}  // namespace kiln::device
