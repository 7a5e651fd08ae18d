// Which rows and elements a thread of a row or scan kernel takes, and how it moves them.
#pragma once

#include "templates/rows/team.h"
#include "templates/schedules/walk.h"

namespace kiln::device {

enum class Teams {
  along,    // A team's lanes are neighbouring threads.
  across,   // Neighbouring threads take neighbouring rows.
  abreast,  // Across, and a thread's rows are neighbours too, so one access serves them all.
};

enum class Span {
  held,      // One batch covers the row, and stays in registers.
  streamed,  // Every pass loads the row again, a batch at a time.
  split,     // Streamed, and each block takes only a segment.
};

// A team of Lanes threads in each of Cluster blocks takes Depth rows. A batch is Chunks chunks of Width elements for
// each thread and row. In a held row, only the last Tested chunks may lie past the end.
template <class IndexType, int Threads, int Lanes, int Cluster, int Depth, int Chunks, int Width, int Tested,
          Teams TheTeams, Span TheSpan>
struct RowLayout {
  using Index = IndexType;
  using WithoutClusters =
      RowLayout<Index, Threads, Lanes, 1, Depth, (Width > 1 ? 2 : 8), Width, 0, TheTeams, Span::streamed>;
  static constexpr int threads = Threads;
  static constexpr int lanes = Lanes;
  static constexpr int cluster = Cluster;
  static constexpr int depth = Depth;
  static constexpr int chunks = Chunks;
  static constexpr int width = Width;
  static constexpr int tested = Tested;
  static constexpr bool across = TheTeams != Teams::along;
  static constexpr bool abreast = TheTeams == Teams::abreast;
  static constexpr bool held = TheSpan == Span::held;
  static constexpr bool split = TheSpan == Span::split;
  static constexpr int batch = Lanes * Cluster * Chunks * Width;
};

template <class Op, class Index>
struct RowRun {
  typename Op::Stored* data;
  Index stride;
  bool clear_of_ends;

  KILN_FN bool has(int /*k*/) const { return true; }
  KILN_FN auto offset(int k) const { return to_signed(k * stride); }
  KILN_FN bool surrounded(int /*margin*/) const { return clear_of_ends; }
};

template <class S, class Arguments>
struct RowPlace;

// A thread's rows, and its block's segment of them. Past the last row it takes that one again, and stores nothing: so
// loads need no test, and a body only ever sees real values.
template <class S, int Operands, int RowsRank, int ColumnsRank>
struct RowPlace<S, RowArguments<Operands, RowsRank, ColumnsRank>> {
  using Index = typename S::Index;
  static constexpr int runs = S::abreast ? 1 : S::depth;

  const RowArguments<Operands, RowsRank, ColumnsRank>& args;
  u32 segment = 0;
  Index first_row, begin = 0, end;
  Location<Index, Operands> start[runs];

  KILN_FN RowPlace(const RowArguments<Operands, RowsRank, ColumnsRank>& args, u32 block) : args(args), end(length()) {
    Index group = block;
    if constexpr (S::split) {
      segment = block;
      group = peel(segment, args.share.groups);
      begin = segment * Index(args.share.segment);
      if (end - begin > Index(args.share.segment)) end = begin + Index(args.share.segment);
    }
    first_row = group * (Team<S>::teams * S::depth) + Team<S>::index() * (S::abreast ? S::depth : 1);
    KILN_UNROLL
    for (int d = 0; d < runs; ++d) start[d] = locate(args.rows, row(d));
  }

  KILN_FN Index length() const { return Index(args.columns.extent.count); }
  KILN_FN Index rows() const { return Index(args.rows.extent.count); }
  KILN_FN bool has_row(int d) const { return first_row + (S::abreast ? 0 : d * Team<S>::teams) < rows(); }
  KILN_FN Index row(int d) const {
    if constexpr (S::abreast) return (has_row(0) ? first_row : rows() - S::depth) + d;
    return has_row(d) ? first_row + d * Team<S>::teams : rows() - 1;
  }

  // `ahead` is a constant, which a row of one dimension folds into the access.
  template <class Op>
  KILN_FN RowRun<Op, Index> run(int d, Index column, int ahead) const {
    constexpr bool contiguous = Op::access == Access::packed || Op::access == Access::shifted;
    constexpr Index unit = Index(Op::is_reversed ? -1 : 1);
    const Index step = contiguous && !S::abreast ? unit : Index(args.columns.operand[Op::slot].stride[0]);
    const Index stride = !S::abreast ? step : contiguous ? unit : Index(args.rows.operand[Op::slot].stride[0]);
    auto* data = static_cast<typename Op::Stored*>(args.columns.operand[Op::slot].data);
    const Index origin = start[d].offset[Op::slot];
    if constexpr (Op::is_per_row) {
      data += to_signed(origin);
    } else if constexpr (ColumnsRank == 1) {
      data = data + to_signed(origin + column * step) + to_signed(ahead * step);
    } else {
      data += to_signed(origin + locate(args.columns, column + ahead).offset[Op::slot]);
    }
    return {data, stride, column + ahead >= 4 && column + ahead + S::width + 4 <= length()};
  }

  // Where a block leaves its share of a reduction. Neighbouring threads then read neighbouring ones.
  template <class State>
  KILN_FN Words<sizeof(State)>& partial(int reduction, int d, u32 of_segment) const {
    const u64 segments = args.share.segments;
    u8* all = static_cast<u8*>(args.share.partials) + reduction * segments * rows() * args.share.slot_bytes;
    return reinterpret_cast<Words<sizeof(State)>*>(
        all)[S::across ? of_segment * u64(rows()) + row(d) : row(d) * segments + of_segment];
  }

  // Merges this lane's share of the first `count` of those into `states`.
  template <class Reducer, class State>
  KILN_FN void merge_partials(const Reducer& reducer, int reduction, u32 count, State (&states)[S::depth]) const {
    constexpr int at_once = S::depth > 2 ? 2 : 4;
    KILN_NO_UNROLL
    for (u32 first = Team<S>::lane(); first < count; first += at_once * S::lanes) {
      KILN_UNROLL
      for (int n = 0; n < at_once * S::depth; ++n) {
        State& state = states[n % S::depth];
        const u32 nth = first + n / S::depth * S::lanes;
        const State merged =
            reducer.merge(state, partial<State>(reduction, n % S::depth, nth < count ? nth : first).as(state));
        if (nth < count) state = merged;
      }
    }
  }
};

// Width elements of each of a thread's rows.
template <class S, int Width, class... Ops>
struct RowChunk {
  static constexpr int runs = S::abreast ? 1 : S::depth;
  Fragments<S::abreast ? S::depth : Width, Ops...> fragments[runs];

  template <class Op>
  KILN_FN auto& of(int d) {
    return fragments[d % runs].template of<Op>();
  }
  static KILN_FN int place_of(int d, int k) { return S::abreast ? d : k; }
  template <class Op>
  KILN_FN decltype(auto) argument(int d, int k) {
    return of<Op>(d).argument(place_of(d, k));
  }

  // These take either the operands that have one element for each row, or the others.
  template <bool PerRow, class Place>
  KILN_FN void load(const Place& place, typename S::Index column, int ahead) {
    KILN_UNROLL
    for (int d = 0; d < runs; ++d) {
      ((Ops::is_per_row == PerRow ? of<Ops>(d).load(place.template run<Ops>(d, column, ahead)) : void()), ...);
    }
  }
  template <bool PerRow, class Place>
  KILN_FN void store(const Place& place, typename S::Index column, int ahead) {
    KILN_UNROLL
    for (int d = 0; d < runs; ++d) {
      if (!place.has_row(d)) return;
      ((Ops::is_per_row == PerRow ? of<Ops>(d).store(place.template run<Ops>(d, column, ahead)) : void()), ...);
    }
  }
};

// A thread's chunks, Step elements apart. The last Tested of them may lie past the segment's end, and then hold its
// first chunk instead.
template <class S, int Step, int Tested, class... Ops>
struct RowBatch {
  using Index = typename S::Index;
  static constexpr int certain = S::chunks - Tested;
  RowChunk<S, S::width, Ops...> chunk[S::chunks];
  Index first, end;

  KILN_FN bool has(int c) const { return c < certain || first + c * Step < end; }

  template <class Place>
  KILN_FN void load(const Place& place, Index from) {
    first = from + Team<S>::lane() * (Step == S::width ? S::chunks * S::width : S::width);
    end = place.end;
    KILN_UNROLL
    for (int c = 0; c < S::chunks; ++c) {
      chunk[c].template load<false>(place,
                                    c < certain ? first
                                    : has(c)    ? first + c * Step
                                                : place.begin,
                                    c < certain ? c * Step : 0);
    }
  }
  template <class Place>
  KILN_FN void store(const Place& place, int c) {
    chunk[c].template store<false>(place, first, c * Step);
  }
};

// Calls work(batch) for each batch of the block's segment.
template <class S, int Step, class... Ops, class Place, class Work>
KILN_FN void stream_batches(const Place& place, const Work& work) {
  typename S::Index from = place.begin;
  KILN_NO_UNROLL
  for (; place.end - from >= S::batch; from += S::batch) {
    RowBatch<S, Step, 0, Ops...> batch;
    batch.load(place, from);
    work(batch);
  }
  if (from < place.end) {
    RowBatch<S, Step, S::chunks, Ops...> batch;
    batch.load(place, from);
    work(batch);
  }
}

}  // namespace kiln::device
