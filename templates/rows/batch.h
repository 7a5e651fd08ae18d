// How a thread of a row or scan kernel moves its elements.
#pragma once

#include "templates/rows/layout.h"
#include "templates/rows/stage.h"

namespace kiln::device {

// Which operands a load or store takes. Elements are either kept in registers or reloaded.
enum class Taken { per_row, elements, kept, reloaded };

template <class Op, Taken Which>
constexpr bool is_taken = Op::is_per_row
                              ? Which == Taken::per_row
                              : Which == Taken::elements || Which == (Op::is_reloaded ? Taken::reloaded : Taken::kept);

template <bool IsLastPass, class Run>
KILN_FN If<IsLastPass, Run, Revisited<Run>> in_pass(const Run& run) {
  return {run};
}

// @when kept_value
struct KeptValue {
  bool is_set;
  Words<8> words;
};
// @end

// Width elements of each of a thread's rows. Total holds an element's result of a scan, or is Nothing.
template <class S, int Width, class Total, class... Ops>
struct RowChunk {
  enum : int { runs = S::adjacent_rows ? 1 : S::depth };
  Fragments<S::adjacent_rows ? S::depth : Width, Ops...> fragments[runs];
  // @when WithScans
  Total running_totals[S::depth][Width][S::scans];
  enum : bool { has_running_totals = !is_same<Total, Nothing> };
  // @when own_column
  typename S::Index first_column;
  // @when kept_value
  KeptValue kept_values[S::depth][Width][most_kept_values];
  // @end

  template <class Op>
  KILN_FN auto& of(int d) {
    return fragments[d % runs].template of<Op>();
  }
  static KILN_FN int place_of(int d, int k) { return S::adjacent_rows ? d : k; }
  template <class Op>
  KILN_FN decltype(auto) argument(int d, int k) {
    return of<Op>(d).argument(place_of(d, k));
  }

  template <Taken Which, bool IsLastPass = true, class Place>
  KILN_FN void load(const Place& place, typename S::Index column, int ahead) {
    // @when own_column
    first_column = column + ahead;
    // @when kept_value
    if constexpr (Which != Taken::reloaded) {
      KILN_UNROLL
      for (int n = 0; n < S::depth * Width * most_kept_values; ++n)
        kept_values[n / most_kept_values / Width][n / most_kept_values % Width][n % most_kept_values].is_set = false;
    }
    // @end
    KILN_UNROLL
    for (int d = 0; d < runs; ++d) {
      ((is_taken<Ops, Which> ? of<Ops>(d).load(in_pass<IsLastPass>(place.template run<Ops>(d, column, ahead)))
                             : void()),
       ...);
    }
  }
  template <Taken Which, class Place>
  KILN_FN void store(const Place& place, typename S::Index column, int ahead) {
    KILN_UNROLL
    for (int d = 0; d < runs; ++d) {
      if (!place.has_row(d)) return;
      ((is_taken<Ops, Which> ? of<Ops>(d).store(place.template run<Ops>(d, column, ahead)) : void()), ...);
    }
  }
};

// It is in no batch, and so is never scanned.
template <class S, class... Ops>
struct LoneElement : RowChunk<S, 1, Nothing, Ops...> {
  // An empty row has no element to run the body on, so it gets ones, and its own coordinates.
  template <class Op, class Place>
  KILN_FN void make_up(const Place& place) {
    if constexpr (!Op::is_per_row && Op::is_read) {
      KILN_UNROLL
      for (int d = 0; d < this->runs; ++d) {
        auto& loaded = this->template of<Op>(d).loaded;
        if constexpr (Op::access() == Access::counter) {
          loaded.load(place.template run<Op>(d, 0, 0));
        } else {
          typename Op::Stored ones[sizeof loaded / sizeof(typename Op::Stored)];
          KILN_UNROLL
          for (auto& one : ones) one = convert<typename Op::Stored>(1);
          KILN_MEMCPY(&loaded, ones, sizeof loaded);
        }
      }
    }
  }
};

// A thread's chunks, Step elements apart. The last Tested of them may lie past the segment's end, and then repeat an
// earlier one, or hold zeros if none is certain.
template <class S, int Step, int Tested, class Total, class... Ops>
struct RowBatch {
  using Index = typename S::Index;
  enum : int { certain = S::chunks - Tested };
  // A compiler may leave a loop of constructors rolled, and all that the kernel holds is then in local memory.
  static_assert(__is_trivially_constructible(RowChunk<S, S::width, Total, Ops...>));
  RowChunk<S, S::width, Total, Ops...> chunk[S::chunks];
  Index first, end;
  RowStage<S, Ops...> stage;

  KILN_FN bool has(int c) const { return c < certain || first + c * Step < end; }

  template <bool IsLastPass = true, class Place>
  KILN_FN void load(const Place& place, Index from) {
    first = from + Team<S>::lane() * (Step == S::width ? S::chunks * S::width : S::width);
    end = place.end;
    stage.fill(place, from);
    KILN_UNROLL
    for (int c = 0; c < S::chunks; ++c) {
      if constexpr (S::held) {
        load_or_repeat<Taken::kept>(stage.template view<true>(place), c, from);
      } else if constexpr (certain > 0) {
        load_or_repeat<Taken::kept, IsLastPass>(stage.template view<true>(place), c, first);
      } else if (has(c)) {
        chunk[c].template load<Taken::kept, IsLastPass>(stage.template view<true>(place), first, c * Step);
      } else {
        chunk[c] = {};
      }
    }
    stage.release();
  }
  // Each pass calls it before it uses a chunk. The compiler drops the loads that the pass has no use for.
  template <class Place>
  KILN_FN void reload(const Place& place, int c) {
    if constexpr ((Ops::is_reloaded || ...)) load_or_repeat<Taken::reloaded>(place, c, place.begin);
  }
  template <class Place>
  KILN_FN void store(const Place& place, int c) {
    chunk[c].template store<Taken::elements>(stage.template view<false>(place), first, c * Step);
  }
  // All of a block's threads call it, after their stores.
  template <class Place>
  KILN_FN void finish(const Place& place) {
    stage.drain(place);
  }

 private:
  template <Taken Which, bool IsLastPass = true, class Place>
  KILN_FN void load_or_repeat(const Place& place, int c, Index from) {
    const Index column = c < certain ? first : has(c) ? first + c * Step : from;
    chunk[c].template load<Which, IsLastPass>(place, column, c < certain ? c * Step : 0);
  }
};

// Calls work(batch) for each batch of the block's segment.
template <class S, int Step, class Total, class... Ops, class Place, class Work>
KILN_FN void stream_batches(const Place& place, const Work& work) {
  constexpr int tested = (Ops::is_staged || ...) ? 0 : S::tested;
  typename S::Index from = place.begin;
  KILN_NO_UNROLL
  for (; tested > 0 ? from + Team<S>::lane() * S::width < place.end : place.end - from >= S::batch; from += S::batch) {
    RowBatch<S, Step, tested, Total, Ops...> batch;
    batch.template load<Work::is_last_pass>(place, from);
    work(batch);
  }
  if constexpr (tested == 0) {
    if (from >= place.end) return;
    RowBatch<S, Step, S::chunks, Total, Ops...> batch;
    batch.template load<Work::is_last_pass>(place, from);
    work(batch);
  }
}

}  // namespace kiln::device
