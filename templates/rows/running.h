// The scans of a row kernel that has other work too. Each element gets its running total before a pass runs on it.
#pragma once

#include "templates/rows/accumulate.h"
#include "templates/rows/groups.h"
#include "templates/rows/own_reducer.h"
#include "templates/rows/survey.h"

// @when WithScans
namespace kiln::device {

// Does the scans among reductions First to End on each batch, and then the work. Kernel is a RowKernel, and a scan's
// place among its results carries the total from batch to batch.
template <class S, class R, class Kernel, int First, int End, class Work>
struct AfterScans {
  enum : bool { is_last_pass = Work::is_last_pass };
  Kernel& kernel;
  const Work& work;
  mutable bool has_started = false;

  template <class Batch>
  KILN_FN void operator()(Batch& batch) const {
    scan_from<First>(batch);
    has_started = true;
    work(batch);
  }

 private:
  template <int K, class Batch>
  KILN_FN void scan_from(Batch& batch) const {
    if constexpr (K < End) {
      if constexpr (R::is_scan(K)) scan_if_announced<K>(ReductionOf<typename Kernel::Body, K>{}, batch, 0);
      scan_from<K + 1>(batch);
    }
  }

  template <int K, class Reduction, class Batch, class Announced = decltype(reducer_of(Reduction{}, 0))>
  KILN_FN void scan_if_announced(Reduction /*which*/, Batch& batch, int /*preferred*/) const {
    // @when InGroups
    if constexpr (R::group_of(K) > 0) {
      Groups<S, R::group_of(K), Kernel>{kernel}.template reduce_each<K>(reducer_for<K>(Announced{}), batch);
    } else
      // @when WithScans
      scan<K>(Announced{}, batch);
  }
  template <int K, class Reduction, class Batch>
  KILN_FN void scan_if_announced(Reduction /*which*/, Batch& /*batch*/, long /*otherwise*/) const {}

  // @when InGroups
  template <int K, class Reducer>
  KILN_FN Reducer reducer_for(Reducer* /*announced*/) const {
    return {};
  }
  // @when InGroups+reduce
  template <int K, int Bytes>
  KILN_FN auto reducer_for(Words<Bytes>* /*announced*/) const {
    return OwnReducer<Kernel, K, Words<Bytes>>{kernel};
  }
  // @when WithScans

  template <int K, class Reducer, class Batch>
  KILN_FN void scan(Reducer* /*announced*/, Batch& batch) const {
    using State = typename Reducer::State;
    const Reducer reducer{};
    State in_chunk[S::chunks * S::depth][S::width], before[S::chunks * S::depth], totals[S::chunks * S::depth];
    KILN_UNROLL
    for (int n = 0; n < S::chunks * S::depth; ++n) {
      const int c = n / S::depth;
      if (n % S::depth == 0) batch.reload(kernel.place_, c);
      before[n] = reducer.identity();
      KILN_UNROLL
      for (int k = 0; k < S::width; ++k) {
        typename Reducer::Value value[1] = {};
        if (S::held || batch.has(c)) {
          kernel.template run_body<K>(batch.chunk[c], n % S::depth, k, Effects::held_back,
                                      KeepValue<typename Reducer::Value>{value});
        }
        if (batch.has(c)) before[n] = reducer.add(before[n], value, 0);
        in_chunk[n][k] = before[n];
      }
    }
    kernel.team_.scan(reducer, before, totals);
    KILN_UNROLL
    for (int n = 0; n < S::chunks * S::depth; ++n) {
      auto& carried = kernel.reduced_[n % S::depth][K];
      const State so_far = has_started || n >= S::depth ? carried.as(reducer.identity()) : reducer.identity();
      const State start = reducer.merge(so_far, before[n]);
      carried.set(reducer.merge(so_far, totals[n]));
      KILN_UNROLL
      for (int k = 0; k < S::width; ++k) {
        batch.chunk[n / S::depth].running_totals[n % S::depth][k][R::scans_before(K)].set(
            reducer.result(reducer.merge(start, in_chunk[n][k]), 0));
      }
    }
  }
};

struct NoWork {
  enum : bool { is_last_pass = false };
  template <class Batch>
  KILN_FN void operator()(Batch& /*batch*/) const {}
};

}  // namespace kiln::device
// @end
