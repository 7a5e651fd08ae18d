// A body's reduce(), with its author's own identity and merge.
#pragma once

#include "templates/rows/pass.h"

// @when reduce
namespace kiln::device {

// The merge is reached through a run of the body on the sample. Kernel is a RowKernel.
template <class Kernel, int K, class Held>
struct OwnReducer {
  using Value = Held;
  using State = Held;
  enum : bool {
    prefers_groups = false,
    is_symmetric = false,
  };
  Kernel& kernel;

  // Sets `state` to its merge with `other`, or to the identity if there is none.
  struct Errand {
    State& state;
    const State* other;
    template <int, class Reducer>
    KILN_FN void meet(const Reducer& reducer, const Value& /*sample*/) const {
      state = other != nullptr ? reducer.merge(state, *other) : reducer.identity();
    }
  };

  KILN_FN State run(State state, const State* other) const {
    kernel.template run_body<K>(kernel.sample_, 0, 0, Effects::made_up, Errand{state, other});
    return state;
  }
  KILN_FN State identity() const { return run({}, nullptr); }
  KILN_FN State merge(State a, State b) const { return run(a, &b); }
  KILN_FN State result(State state, i64 /*length*/) const { return state; }
  template <int Count, class At>
  KILN_FN State add(State state, const Value (&values)[Count], const At& /*at*/) const {
    KILN_UNROLL
    for (const Value& value : values) state = merge(state, value);
    return state;
  }
};

}  // namespace kiln::device
// @end
