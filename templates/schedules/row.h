// Runs a row body: the passes of its reductions, one that stores, and one more run for the row's own outputs.
#pragma once

#include "templates/rows/accumulate.h"
#include "templates/rows/audit.h"
#include "templates/rows/batch.h"
#include "templates/rows/groups.h"
#include "templates/rows/own_reducer.h"
#include "templates/rows/pass.h"
#include "templates/rows/prefetch.h"
#include "templates/rows/running.h"
#include "templates/rows/search.h"
#include "templates/rows/segments.h"
#include "templates/rows/shares.h"
#include "templates/rows/survey.h"

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
#define KILN_CLUSTER(blocks) __cluster_dims__(blocks)
#define KILN_HAS_CLUSTERS true
#else
#define KILN_CLUSTER(blocks)
#define KILN_HAS_CLUSTERS false
#endif

namespace kiln::device {

struct Ignore {
  template <int K, class Reducer>
  KILN_FN void meet(const Reducer& /*reducer*/, const typename Reducer::Value& /*value*/) const {}
};

// Only a body with tables has more to do: see tables/thread_state.h.
template <class Body>
KILN_FN void end_chunk(const Body& /*body*/) {}
template <class Body, class RunChunk, class... First>
KILN_FN void run_by_outcome(const Body& /*body*/, const RunChunk& run_chunk, First&&... /*first*/) {
  run_chunk();
}

// R is its Reductions. Audit is Unaudited, or one of rows/audit.h.
template <class S, class Sharing, class R, class Audit, class Arguments, class... Ops>
class RowKernel {
 public:
  template <class... Limits>
  KILN_FN RowKernel(const Arguments& args, Piece piece, const Limits&... limits)
      : args_(args), place_(args.space, piece, limits...) {
    // @when Prefetching
    if constexpr (S::prefetches) prefetch_later_rows<S, Ops...>(args.space, piece.group);
    // @end
    if constexpr (S::held) held_.load(place_, place_.begin);
    if constexpr (S::has_edges) {
      if (!S::limits_columns || place_.has_edge) edge_.template load<Taken::elements, false>(place_, place_.edge, 0);
    }
    sample_.template load<Taken::per_row>(place_, 0, 0);
    // Past the end, a segment takes the row's first, unless that may have been overwritten.
    const bool is_idle = place_.is_past_end() && args.space.share.phase == R::pass_of(reductions);
    if (S::held || (S::adjacent_rows && !S::limits_columns) || (place_.length() > 0 && !is_idle)) {
      sample_.template load<Taken::elements, false>(place_, place_.begin, 0);
    } else {
      (sample_.template make_up<Ops>(place_), ...);
    }
  }

  template <bool HasEffects>
  KILN_FN void run() {
    if (!reduce_from<0>()) return;
    if constexpr (R::pass_of(R::count) < Sharing::passes) finish<HasEffects>();
  }

 private:
  friend Audit;
  template <class, class, int, class>
  friend struct Accumulate;
  template <class, class...>
  friend class ColumnSums;
  template <class, class, class, int, int, class>
  friend struct AfterScans;
  template <class, int, class>
  friend struct Groups;
  template <class, int, class>
  friend struct OwnReducer;
  using Index = typename S::Index;
  using Passes = R;
  using Body = decltype(Arguments::body);
  using Reduced = decltype(survey<Body, R, Index, Ops...>());
  enum : int { reductions = R::count };
  using Place = decltype(place_in<S>(unevaluated<const Arguments&>().space));
  enum : int { step = S::lanes * S::cluster * S::width };
  enum : bool { is_staged = (Ops::is_staged || ...) };
  enum : bool { stores_elements = ((Ops::is_written && !Ops::is_per_row) || ...) };
  // Only that pass has the results of scans.
  enum : bool { audits_last_pass = Audit::is_on && R::scans_before(reductions) > 0 };
  // A streamed last pass loads a row again, which only its own team may do. Most other teams can leave the pass out.
  enum : bool { skips_spare_rows = !S::held && (is_staged || (S::depth > 1 && !S::adjacent_rows)) };

  template <bool HasEffects>
  KILN_FN void finish() {
    // The last pass of a row that isn't held scans it again.
    constexpr bool merges_to_the_end = !S::held && R::scans_before(reductions) > 0;
    if constexpr (!merges_to_the_end) team_.announce_last_merge();
    const bool audits_elements = Audit::template check_rows<S, HasEffects, Ops...>(*this);
#ifndef __CUDACC__
    // Every lane must have run the body on the sample before that is overwritten.
    if constexpr (S::split && HasEffects) __syncthreads();
#endif
    // A team past the last row must have read that row before its own team overwrites it.
    if constexpr (Team<S>::teams > 1 && (HasEffects || ((Ops::is_written && Ops::is_read) || ...))) {
      if (place_.block_has_spare_teams()) __syncthreads();
    }
    if constexpr (HasEffects || audits_last_pass) {
      constexpr bool takes_all_threads = S::held || is_staged || Team<S>::teams == 1 || R::scans_before(reductions) > 0;
      if ((HasEffects || audits_elements) && (takes_all_threads || place_.has_row(0)))
        for_each_batch<reductions>(LastPass{*this});
    }
    if constexpr (HasEffects && S::has_edges) store_edge();
    if constexpr (((Ops::is_per_row && Ops::is_written) || ...)) write_rows();
    // @when Grouped
    if (varying_group_ >= 0) report_fault(args_.faults, varying_group_, 0, int(Misuse::varying_output), 0, 0);
    // @when row_at
    bad_column_.report(args_.faults, i64(place_.length()));
    // @end
    if constexpr (merges_to_the_end) team_.announce_last_merge();
    team_.wait_for_last_merges();
  }

  template <int Number, class Chunk, class Use>
  KILN_FN auto pass([[maybe_unused]] Chunk& chunk, int d, [[maybe_unused]] int k, Effects effects, const Use& use,
                    Trace* trace = nullptr) const {
    Pass<R, Number, Index, Reduced, Use> its{reduced_[d], i64(place_.length()), effects, use, trace};
    // @when WithScans
    if constexpr (Chunk::has_running_totals) its.running_totals = chunk.running_totals[d][k];
    // @when kept_value
    its.kept_values = chunk.kept_values[d][k];
    // @when own_column
    its.column = chunk.first_column + k;
    // @when row_at
    its.bad_column = &bad_column_;
    // @end
    return its;
  }

  template <int Number, class Chunk, class Use>
  KILN_FN auto run_body(Chunk& chunk, int d, int k, Effects effects, const Use& use) {
    return args_.body(pass<Number>(chunk, d, k, effects, use), args_.faults, argument<Ops>(chunk, d, k)...);
  }

  template <class Op, class Chunk>
  KILN_FN decltype(auto) argument(Chunk& chunk, int d, int k) {
    if constexpr (Op::is_per_row) {
      return sample_.template argument<Op>(d, 0);
    } else {
      return chunk.template argument<Op>(d, k);
    }
  }

  // Calls work(), in one of two copies if reduction K or an earlier one is a search. Most of a long row lies below what
  // that found, and the copy that knows so for its whole chunk most often has nothing left to do.
  template <int K, class Chunk, class Work>
  KILN_FN void by_last_search([[maybe_unused]] Chunk& chunk, const Work& work) {
    // @when Selection
    if constexpr (K >= 0 && !S::held) {
      using Goal = decltype(goal_of(ReductionOf<Body, K>{}, 0));
      if constexpr (is_same<Goal, void>) {
        return by_last_search<K - 1>(chunk, work);
      } else {
        const auto least = Goal::at_key(Goal::least_key(reduced_[0][K].as(typename Goal::Result{})));
        typename Goal::Comparable values[S::width];
        KILN_UNROLL
        for (int k = 0; k < S::width; ++k) {
          Weighed weighed{};
          run_body<K>(chunk, 0, k, Effects::held_back, KeepValue<Weighed>{&weighed});
          values[k] = Goal::of(weighed);
        }
        return by_whether_below(values, least, work);
      }
    }
    // @end
    work();
  }

  // So many reductions are known. The running totals of a row that isn't held are found again.
  template <int Known, class Work>
  KILN_FN void for_each_batch(const Work& work) {
    if constexpr (S::held) {
      work(held_);
      // @when WithScans
    } else if constexpr (R::scans_before(Known) > 0) {
      stream_batches<S, step, Reduced, Ops...>(place_, AfterScans<S, R, RowKernel, 0, Known, Work>{*this, work});
      // @end
    } else {
      stream_batches<S, step, Reduced, Ops...>(place_, work);
    }
  }

  // @when reduce
  template <int K, int Bytes, class Earlier>
  KILN_FN void reduce_by(Words<Bytes>* /*announced*/, const Earlier& earlier) {
    reduce<K>(OwnReducer<RowKernel, K, Words<Bytes>>{*this}, earlier);
  }
  // @when Selection
  template <int K>
  struct Sweep {
    RowKernel& kernel;

    template <class Reducer>
    KILN_FN void operator()(const Reducer& reducer) const {
      typename Reducer::State state[1] = {};
      kernel.template for_each_batch<R::first_in_pass_of(K)>(
          Accumulate<S, RowKernel, K, Reducer>{kernel, reducer, state});
    }
  };

  template <int K, class Goal, class Earlier>
  KILN_FN void reduce_by(Selection<Goal>* /*announced*/, const Earlier& earlier) {
    const Selection<Goal> reducer{};
    typename Selection<Goal>::State own[1] = {reducer.identity()};
    reduce_after<K>(together(earlier, Accumulate<S, RowKernel, K, Selection<Goal>>{*this, reducer, own}));
    Search<S, Goal> search(team_, own[0], place_.length());
    if (!search.has_one_total) report_fault(args_.faults, K, 0, int(Misuse::varying_total), 0, 0);
    reduced_[0][K].set(search.run(Sweep<K>{*this}));
  }
  // @when row_at
  template <int K, int Nth, class T, class Earlier>
  KILN_FN void reduce_by(RowCopy<Nth, T>* /*announced*/, const Earlier& earlier) {
    const RowCopy<Nth, T> copy{};
    T* row[1] = {copy.template memory_for<S>(place_)};
    reduce_after<K>(together(earlier, Accumulate<S, RowKernel, K, RowCopy<Nth, T>>{*this, copy, row}));
    team_.wait_for_all();
    reduced_[0][K].set(row[0]);
  }
  // @end
  template <int K, class Reducer, class Earlier>
  KILN_FN void reduce_by(Reducer* /*announced*/, const Earlier& earlier) {
    reduce<K>(Reducer{}, earlier);
  }

  // Runs the reductions of a pass from number K on. `earlier` accumulates those before it.
  template <int K, class Reduction, class Earlier, class Announced = decltype(reducer_of(Reduction{}, 0))>
  KILN_FN void reduce_if_announced(Reduction /*which*/, const Earlier& earlier, int /*preferred*/) {
    reduce_by<K>(Announced{}, earlier);
  }
  // It stands under an `if constexpr` or an #if that is false.
  template <int K, class Reduction, class Earlier>
  KILN_FN void reduce_if_announced(Reduction /*which*/, const Earlier& earlier, long /*otherwise*/) {
    reduce_after<K>(earlier);
  }

  template <int K, class Reducer, class Earlier>
  KILN_FN void reduce(const Reducer& reducer, const Earlier& earlier) {
    typename Reducer::State states[S::depth];
    KILN_UNROLL
    for (int d = 0; d < S::depth; ++d) states[d] = reducer.identity();
    using Work = Accumulate<S, RowKernel, K, Reducer>;
    // @when InSegments
    if constexpr (S::segment_in_turn > 0) {
      reduce_after<K>(
          together(earlier, WithShares<Work, typename Reducer::State>{{*this, reducer, states}, states[0]}));
    } else
      // @end
      reduce_after<K>(together(earlier, Work{*this, reducer, states}));
    Sharing::template merge<K, R::pass_of(K)>(reducer, place_, team_, states);
    KILN_UNROLL
    for (int d = 0; d < S::depth; ++d) reduced_[d][K].set(reducer.result(states[d], i64(place_.length())));
  }

  template <int K, class Work>
  KILN_FN void reduce_after(const Work& accumulate) {
    if constexpr (!R::starts_pass(K + 1)) {
      reduce_if_announced<K + 1>(ReductionOf<Body, K + 1>{}, accumulate, 0);
    } else if constexpr (!is_same<Work, Nothing>) {
      if (!Sharing::sweeps(place_, R::pass_of(K))) return;
      // @when InSegments
      if constexpr (S::segment_in_turn > 0)
        return sweep_segments(place_, team_, accumulate, [&] { for_each_batch<R::first_in_pass_of(K)>(accumulate); });
      // @end
      for_each_batch<R::first_in_pass_of(K)>(accumulate);
      if constexpr (S::has_edges) accumulate.add_edge();
    }
  }

  // Returns whether this launch goes on to the last pass.
  template <int K>
  KILN_FN bool reduce_from() {
    if constexpr (K == reductions || R::pass_of(K) == Sharing::passes) {
      return true;
    } else if constexpr (!R::starts_pass(K)) {
      return reduce_from<K + 1>();
    } else {
      if constexpr (!R::is_scan(K)) reduce_if_announced<K>(ReductionOf<Body, K>{}, Nothing{}, 0);
      // @when WithScans
      if constexpr (R::is_scan(K) && S::held) AfterScans<S, R, RowKernel, K, K + 1, NoWork>{*this, {}}(held_);
      // @end
      return !Sharing::ends_with(place_, R::pass_of(K)) && reduce_from<K + 1>();
    }
  }

  template <class Chunk>
  KILN_FN void run_last(Chunk& chunk, int d, int k, Effects effects) {
    if constexpr (Audit::watches_tables || audits_last_pass) {
      Audit::template run_last<Ops...>(*this, chunk, d, k, effects);
    } else {
      run_body<reductions>(chunk, d, k, effects, Ignore{});
    }
  }

  template <class Chunk>
  KILN_FN void run_last_on_row(Chunk& chunk, int d, Effects effects) {
    const auto run_chunk = [&] {
      KILN_UNROLL
      for (int k = 0; k < S::width; ++k) run_last(chunk, d, k, effects);
      end_chunk(args_.body);
    };
    by_last_search<reductions - 1>(chunk, [&] {
      run_by_outcome(args_.body, run_chunk, pass<reductions>(chunk, d, 0, Effects::made_up, Ignore{}), args_.faults,
                     argument<Ops>(chunk, d, 0)...);
    });
  }

  struct LastPass {
    enum : bool { is_last_pass = true };
    RowKernel& kernel;

    template <class Batch>
    KILN_FN void operator()(Batch& batch) const {
      batch.reload(kernel.place_, 0);
      KILN_UNROLL
      for (int c = 0; c < S::chunks; ++c) {
        // A break saves registers. But with scans, a compiler may then leave the loop rolled, and all in local memory.
        if (!batch.has(c)) {
          if constexpr (S::scans > 0) continue;
          break;
        }
        // A load can't be moved ahead of a store.
        if (c + 1 < S::chunks) batch.reload(kernel.place_, c + 1);
        KILN_UNROLL
        for (int d = 0; d < S::depth; ++d) {
          const bool is_real = kernel.place_.has_row(d);
          if (skips_spare_rows && !is_real) continue;
          kernel.run_last_on_row(batch.chunk[c], d, is_real ? Effects::real : Effects::made_up);
        }
        batch.store(kernel.place_, c);
      }
      // @when Grouped
      (kernel.template store_groups<Ops>(batch), ...);
      // @end
      batch.finish(kernel.place_);
    }
  };

  // @when Grouped
  template <class Op, class Batch>
  KILN_FN void store_groups(Batch& batch) {
    if constexpr (Op::group > 0 && Op::is_written) Groups<S, Op::group, RowKernel>{*this}.template store<Op>(batch);
  }
  // @end

  KILN_FN void store_edge() {
    if (!place_.has_edge || !place_.has_row(0)) return;
    run_last(edge_, 0, 0, Effects::real);
    end_chunk(args_.body);
    edge_.template store<Taken::elements>(place_, place_.edge, 0);
  }

  KILN_FN void write_rows() {
    // The other lanes must have read the old value.
    if constexpr (S::lanes > 1 && ((Ops::is_per_row && Ops::is_written && Ops::is_read) || ...)) __syncthreads();
    if (team_.lane() != 0 || place_.segment != 0) return;
    KILN_UNROLL
    for (int d = 0; d < S::depth; ++d) run_body<reductions>(sample_, d, 0, Effects::made_up, Ignore{});
    sample_.template store<Taken::per_row>(place_, 0, 0);
  }

  const Arguments& args_;
  Place place_;
  Team<S> team_;
  // The operands that have one element for each row, and the segment's first element of the others.
  LoneElement<S, Ops...> sample_;
  OnlyIf<S::has_edges, LoneElement<S, Ops...>> edge_;
  OnlyIf<S::held, RowBatch<S, step, S::tested, Reduced, Ops...>> held_;
  Reduced reduced_[S::depth][reductions + 1];
  // @when Grouped
  int varying_group_ = -1;  // An output that differs within one.
  // @when row_at
  mutable BadColumn<Index> bad_column_;
  // @end
};

// @when run_row
// HasEffects means that an element's run writes, prints or may report a fault.
template <class S, class Sharing, class R, bool HasEffects, class Audit, class Arguments, class... Ops, class... Limits>
KILN_FN void run_row(const Arguments& args, List<Ops...> /*operands*/, Grid grid = whole_grid(),
                     const Limits&... limits) {
  // Where there are no clusters, the first block of each streams the row alone.
  constexpr bool alone = S::cluster > 1 && !KILN_HAS_CLUSTERS;
  if (alone && grid.block % S::cluster != 0) return;
  RowKernel<If<alone, typename S::WithoutClusters, S>, Sharing, R, Audit, Arguments, Ops...> kernel(
      args, piece_in<S>(args.space, grid), limits...);
  kernel.template run<HasEffects>();
}
// @end

}  // namespace kiln::device
