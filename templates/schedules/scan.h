// Running sums and products along rows. A split row takes two launches: the first only leaves each segment's total.
#pragma once

#include "templates/rows/batch.h"
#include "templates/rows/reducers.h"

namespace kiln::device {

template <class S, Combine How, bool InOneRun, class Out, class Arguments, class... Ops>
struct ScanWork {
  using T = typename Out::Value;
  // A thread scans runs of consecutive elements by itself. Either all its chunks make one, or each does.
  enum : int {
    runs = InOneRun ? 1 : S::chunks,
    run_length = S::chunks / runs * S::width,
    step = runs == 1 ? S::width : S::lanes * S::width,
  };

  const Arguments& args;
  const RowPlace<S, decltype(Arguments::space)>& place;
  Team<S>& team;
  T (&carried)[S::depth];

  template <class Batch>
  KILN_FN void operator()(Batch& batch) const {
    T before[S::depth * runs];
    T totals[S::depth * runs];
    KILN_UNROLL
    for (int d = 0; d < S::depth; ++d) {
      KILN_UNROLL
      for (int n = 0; n < S::chunks * S::width; ++n) {
        args.body(args.faults, batch.chunk[n / S::width].template argument<Ops>(d, n % S::width)...);
        T& value = element(batch, d, n);
        if (!batch.has(n / S::width)) value = identity_of<How, T>();
        if (n % run_length > 0) value = combine<How>(element(batch, d, n - 1), value);
        before[d * runs + n / run_length] = value;
      }
    }
    team.scan(Fold<How, T>{}, before, totals);
    KILN_UNROLL
    for (int r = 0; r < S::depth * runs; ++r) {
      before[r] = combine<How>(carried[r / runs], before[r]);
      carried[r / runs] = combine<How>(carried[r / runs], totals[r]);
    }
    if (S::split && args.space.share.phase == 0) return;
    KILN_UNROLL
    for (int c = 0; c < S::chunks; ++c) {
      if (!batch.has(c)) break;
      KILN_UNROLL
      for (int i = 0; i < S::depth * S::width; ++i) {
        const int d = i / S::width;
        const int n = c * S::width + i % S::width;
        element(batch, d, n) = combine<How>(before[d * runs + n / run_length], element(batch, d, n));
      }
      batch.store(place, c);
    }
    batch.finish(place);
  }

  template <class Batch>
  static KILN_FN T& element(Batch& batch, int d, int n) {
    auto& chunk = batch.chunk[n / S::width];
    return chunk.template of<Out>(d).result[chunk.place_of(d, n % S::width)];
  }
};

// A segment's sum is taken as a reduction takes it. Its product is not: that of every nth factor overflows too easily.
template <class S, class Out, class Arguments, class... Ops>
struct SumWork {
  const Arguments& args;
  typename Out::Value (&totals)[S::depth];

  template <class Batch>
  KILN_FN void operator()(Batch& batch) const {
    KILN_UNROLL
    for (int d = 0; d < S::depth; ++d) {
      typename Out::Value values[S::chunks * S::width];
      KILN_UNROLL
      for (int n = 0; n < S::chunks * S::width; ++n) {
        auto& chunk = batch.chunk[n / S::width];
        args.body(args.faults, chunk.template argument<Ops>(d, n % S::width)...);
        values[n] = batch.has(n / S::width) ? chunk.template of<Out>(d).result[chunk.place_of(d, n % S::width)]
                                            : typename Out::Value(0);
      }
      totals[d] = Fold<Combine::sum, typename Out::Value>{}.add(totals[d], values, 0);
    }
  }
};

template <class S, Combine How, bool InOneRun, class Out, class Arguments, class... Ins>
KILN_FN void run_scan(const Arguments& args, List<Ins...> /*inputs*/) {
  using Work = ScanWork<S, How, InOneRun, Out, Arguments, Ins..., Out>;
  using T = typename Out::Value;
  const RowPlace<S, decltype(Arguments::space)> place(args.space, blockIdx.x);
  const Fold<How, T> fold;
  Team<S> team;
  T carried[S::depth];
  KILN_UNROLL
  for (T& total : carried) total = fold.identity();
  const bool only_totals = S::split && args.space.share.phase == 0;
  const bool only_sums = only_totals && How == Combine::sum;
  if constexpr (S::split && How == Combine::sum) {
    if (only_sums)
      stream_batches<S, Work::step, Ins..., Out>(place, SumWork<S, Out, Arguments, Ins..., Out>{args, carried});
  }
  if (S::split && !only_totals) {
    // Each lane takes consecutive segments, since the product of every nth one may overflow.
    const u32 each = (place.segment + S::lanes - 1) / S::lanes;
    const u32 end = (team.lane() + 1) * each;
    place.merge_partials(fold, 0, carried, end - each, 1, end < place.segment ? end : place.segment);
  }
  if (S::split && (only_sums || !only_totals)) {
    KILN_UNROLL
    for (T& total : carried) total = team.merge(fold, total);
  }
  if (!only_sums) stream_batches<S, Work::step, Ins..., Out>(place, Work{args, place, team, carried});
  if (only_totals && team.lane() == 0) {
    KILN_UNROLL
    for (int d = 0; d < S::depth; ++d) {
      if (place.has_row(d)) place.template partial<T>(0, d, place.segment).set(carried[d]);
    }
  }
}

}  // namespace kiln::device
