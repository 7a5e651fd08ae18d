// What the code outside a row body learns of its reductions, by compiling one run of it that is never made.
#pragma once

#include "templates/rows/pass.h"

namespace kiln::device {

// Only the body knows a reduction's types, but all threads must merge together, whether or not they reach it. So
// compiling the body defines this function, whose return type then names the reducer outside. It is a
// template, or NVRTC 12.4 would fail to read it.
template <class Body, int K>
struct ReductionOf {
  template <class Unused>
  friend __device__ auto reducer_of(ReductionOf, Unused);
};
template <class Reduction, class Reducer>
struct Announcement {
  template <class Unused>
  friend __device__ auto reducer_of(Reduction, Unused) {
    return static_cast<Reducer*>(nullptr);
  }
};

// @when Selection
// Their return type is the goal of a reduction that is a search, and else void.
template <class Goal>
KILN_FN Goal goal_of(Selection<Goal>* reducer);
template <class Reduction>
KILN_FN auto goal_of(Reduction which, int) -> decltype(goal_of(reducer_of(which, 0)));
template <class Reduction>
KILN_FN void goal_of(Reduction which, long);
// @end

// The Use of a run that is only compiled, to announce its reducers.
template <class Body>
struct Survey {
  template <int K, class Reducer>
  KILN_FN auto meet(const Reducer& /*reducer*/, const typename Reducer::Value& /*value*/) const {
    return sizeof(Announcement<ReductionOf<Body, K>, typename Outside<Reducer>::Type>);
  }
};

// The room that a reduction's result takes. A scan also carries its state there.
template <bool IsScan, class Reducer, class State = typename Reducer::State>
KILN_FN constexpr int result_bytes_of(Reducer* /*announced*/) {
  constexpr int bytes = sizeof(unevaluated<Reducer>().result(unevaluated<State>(), 0));
  return IsScan && sizeof(State) > bytes ? sizeof(State) : bytes;
}
// @when reduce
template <bool IsScan, int Bytes>
KILN_FN constexpr int result_bytes_of(Words<Bytes>* /*announced*/) {
  return Bytes;
}
// @end

template <bool IsScan, class Reduction, class Announced = decltype(reducer_of(Reduction{}, 0))>
KILN_FN constexpr int result_bytes_if_announced(Reduction /*which*/, int /*preferred*/) {
  return result_bytes_of<IsScan>(Announced{});
}
template <bool IsScan, class Reduction>
KILN_FN constexpr int result_bytes_if_announced(Reduction /*which*/, long /*otherwise*/) {
  return 1;
}

template <class Body, class R, int K = 0>
KILN_FN constexpr int largest_result_bytes() {
  if constexpr (K == R::count) {
    return 1;
  } else {
    constexpr int own = result_bytes_if_announced<R::is_scan(K)>(ReductionOf<Body, K>{}, 0);
    constexpr int later = largest_result_bytes<Body, R, K + 1>();
    return own > later ? own : later;
  }
}

// Compiles the body, which defines reducer_of(). Its return type has room for any of the results, and no more, since a
// scan keeps one for each element: see OnlyIf.
template <class Body, class R, class Index, class... Ops>
KILN_FN auto survey() {
  if constexpr (R::count > 0) {
    using Surveying = Pass<R, R::count, Index, Words<max_state_bytes>, Survey<Body>>;
    using Surveyed [[maybe_unused]] = decltype(unevaluated<const Body&>()(
        unevaluated<Surveying>(), unevaluated<const FaultSink&>(), unevaluated<Fragment<Ops, 1>>().argument(0)...));
  }
  return Words<largest_result_bytes<Body, R>()>{};
}

}  // namespace kiln::device
