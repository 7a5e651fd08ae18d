// Running sums and products along rows.
#pragma once

#include "templates/rows/batch.h"
#include "templates/rows/reducers.h"
#include "templates/rows/shares.h"

namespace kiln::device {

// A block's work on its segment of some rows.
template <class S, Combine How, bool InOneRun, class Out, class Arguments, class... Ops>
class SegmentScan {
 public:
  using T = typename Out::Value;
  using Place = decltype(place_in<S>(unevaluated<const Arguments&>().space));

  KILN_FN SegmentScan(const Arguments& args, Piece piece) : place(args.space, piece), args_(args) {
    KILN_UNROLL
    for (int d = 0; d < S::depth; ++d) carried[d] = identity_of<How, T>();
  }

  KILN_FN void take_total() {
    stream_batches<S, step, Nothing, Ops...>(place, Totalling{*this});
    if constexpr (How == Combine::sum) team.merge_each(Fold<How, T>{}, carried);
  }

  // Goes on from what is carried, which start() may set while the first batch is on its way.
  template <class Start>
  KILN_FN void store(const Start& start) {
    stream_batches<S, step, Nothing, Ops...>(place, Storing<Start>{*this, start});
  }
  KILN_FN void store() {
    store([] {});
  }

  const Place place;
  Team<S> team;
  T carried[S::depth];

 private:
  // A thread scans runs of consecutive elements by itself. Either all its chunks make one, or each does.
  enum : int {
    runs = InOneRun ? 1 : S::chunks,
    run_length = S::chunks / runs * S::width,
    step = runs == 1 ? S::width : S::lanes * S::width,
  };

  // A mere sum is taken as a reduction takes it. A product is not: that of every nth factor overflows too easily.
  struct Totalling {
    enum : bool { is_last_pass = false };
    SegmentScan& segment;

    template <class Batch>
    KILN_FN void operator()(Batch& batch) const {
      if constexpr (How == Combine::sum) {
        segment.add(batch);
      } else {
        segment.template scan<false>(batch);
      }
    }
  };

  template <class Start>
  struct Storing {
    enum : bool { is_last_pass = true };
    SegmentScan& segment;
    const Start& start;
    mutable bool has_started = false;

    template <class Batch>
    KILN_FN void operator()(Batch& batch) const {
      if (!has_started) start();
      has_started = true;
      segment.template scan<true>(batch);
    }
  };

  template <class Batch>
  static KILN_FN T& element(Batch& batch, int d, int n) {
    auto& chunk = batch.chunk[n / S::width];
    return chunk.template of<Out>(d).result[chunk.place_of(d, n % S::width)];
  }

  template <class Batch>
  KILN_FN T& compute(Batch& batch, int d, int n) const {
    // @when checked_place
    // What isn't there must report no bad index.
    if (!batch.has(n / S::width)) return element(batch, d, n) = identity_of<How, T>();
    // @end
    args_.body(args_.faults, batch.chunk[n / S::width].template argument<Ops>(d, n % S::width)...);
    T& value = element(batch, d, n);
    if (!batch.has(n / S::width)) value = identity_of<How, T>();
    return value;
  }

  template <class Batch>
  KILN_FN void add(Batch& batch) {
    KILN_UNROLL
    for (int d = 0; d < S::depth; ++d) {
      T values[S::chunks * S::width];
      KILN_UNROLL
      for (int n = 0; n < S::chunks * S::width; ++n) values[n] = compute(batch, d, n);
      carried[d] = Fold<How, T>{}.add(carried[d], values, 0);
    }
  }

  template <bool Stores, class Batch>
  KILN_FN void scan(Batch& batch) {
    T before[S::depth * runs];
    T totals[S::depth * runs];
    KILN_UNROLL
    for (int d = 0; d < S::depth; ++d) {
      KILN_UNROLL
      for (int n = 0; n < S::chunks * S::width; ++n) {
        T& value = compute(batch, d, n);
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
    if constexpr (Stores) {
      KILN_UNROLL
      for (int c = 0; c < S::chunks; ++c) {
        // A store tests its row too, but then each has a branch of its own, and shares nothing with the last.
        if (!place.has_row(0) || !batch.has(c)) break;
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
  }

  const Arguments& args_;
};

// @when run_scan
template <class S, Combine How, bool InOneRun, class Out, class Arguments, class... Ins>
KILN_FN void run_scan(const Arguments& args, List<Ins...> /*inputs*/) {
  SegmentScan<S, How, InOneRun, Out, Arguments, Ins..., Out>(args, Piece{blockIdx.x, 0}).store();
}

// @when run_split_scan
// The first of two launches only leaves each segment's total.
template <class S, Combine How, bool InOneRun, class Out, class Arguments, class... Ins>
KILN_FN void run_split_scan(const Arguments& args, List<Ins...> /*inputs*/) {
  SegmentScan<S, How, InOneRun, Out, Arguments, Ins..., Out> scan(args, piece_of_block(args.space.share, whole_grid()));
  if (args.space.share.phase == 0) {
    scan.take_total();
    return leave_shares<S>(scan.place, 0, scan.carried);
  }
  // Each lane takes consecutive segments, since the product of every nth one may overflow.
  const Fold<How, typename Out::Value> fold;
  const u32 segment = scan.place.segment;
  const u32 each = (segment + S::lanes - 1) / S::lanes;
  const u32 end = (scan.team.lane() + 1) * each;
  merge_shares(fold, scan.place, 0, scan.carried, end - each, 1, end < segment ? end : segment);
  scan.team.merge_each(fold, scan.carried);
  scan.store();
}
// @end

}  // namespace kiln::device
