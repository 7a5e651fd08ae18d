// Which rows and elements a thread of a row or scan kernel takes.
#pragma once

#include "templates/rows/team.h"
#include "templates/schedules/walk.h"

namespace kiln::device {

enum class Teams {
  along,    // A team's lanes are neighbouring threads.
  across,   // Neighbouring threads take neighbouring rows.
  abreast,  // Across, and a thread's rows are neighbours too, so one access serves them all.
  woven,    // Along, and a thread takes all of the few rows whose elements alternate in memory.
};

enum class Span {
  held,      // One batch covers the row, and stays in registers.
  streamed,  // Every pass loads the row again, a batch at a time.
  split,     // Streamed, and each block takes only a segment.
};

// A team of Lanes threads in each of Cluster blocks takes Depth rows. A batch is Chunks chunks of Width elements for
// each thread and row. In a held row, only the last Tested chunks may lie past the end. If Peeled names an
// operand, chunks are laid on its alignment in each row, and the elements left at both ends are taken one by one.
// So are those at the end of a Ragged row, whose chunks start at column 0, so that its bits don't depend on where it
// lies.
template <class IndexType, int Threads, int Lanes, int Cluster, int Depth, int Chunks, int Width, int Tested,
          Teams TheTeams, Span TheSpan, int Peeled = -1, bool Ragged = false>
struct RowLayout {
  using Index = IndexType;
  using WithoutClusters =
      RowLayout<Index, Threads, Lanes, 1, Depth, (Width > 1 ? 2 : 8), Width, 0, TheTeams, Span::streamed, Peeled>;
  enum : int {
    threads = Threads,
    lanes = Lanes,
    cluster = Cluster,
    depth = Depth,
    chunks = Chunks,
    width = Width,
    tested = Tested,
  };
  enum : bool {
    across = TheTeams == Teams::across || TheTeams == Teams::abreast,
    abreast = TheTeams == Teams::abreast || TheTeams == Teams::woven,
  };
  enum : int { peeled = Peeled };
  enum : bool {
    held = TheSpan == Span::held,
    split = TheSpan == Span::split,
    ragged = Ragged,
    has_edges = Ragged || Peeled >= 0,
  };
  enum : int { batch = Lanes * Cluster * Chunks * Width };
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
  enum : int { runs = S::abreast ? 1 : S::depth };

  const RowArguments<Operands, RowsRank, ColumnsRank>& args;
  u32 segment = 0;
  Index block_row, first_row, end_row, begin = 0, end;
  Index edge = 0;  // The column of this thread's peeled element, if it has one.
  bool has_edge = false;
  Location<Index, Operands> start[runs];

  KILN_FN RowPlace(const RowArguments<Operands, RowsRank, ColumnsRank>& args, u32 block) : args(args), end(length()) {
    Index group = block;
    if constexpr (S::split) {
      segment = block;
      group = peel(segment, args.share.groups);
    }
    block_row = group * (Team<S>::teams * S::depth);
    end_row = rows();
    if constexpr (!S::held && S::across) {
      auto line = u32(group);
      const Index in_line = peel(line, args.share.line_groups);
      block_row = line * Index(args.share.line_rows) + in_line * (Team<S>::teams * S::depth);
      end_row = (line + 1) * Index(args.share.line_rows);
    }
    first_row = block_row + Team<S>::index() * (S::abreast ? S::depth : 1);
    KILN_UNROLL
    for (int d = 0; d < runs; ++d) start[d] = locate(args.rows, row(d));
    if constexpr (S::peeled >= 0) begin = (Index(args.share.head) - start[0].offset[S::peeled]) % S::width;
    if constexpr (S::has_edges) {
      end -= (end - begin) % S::width;
      const Index column = Team<S>::lane() < begin ? Team<S>::lane() : end + Team<S>::lane() - begin;
      // A split row has launches that take no elements.
      has_edge = column < length() && (!S::split || (segment == 0 && args.share.segment > 0));
      edge = has_edge ? column : 0;
    }
    if constexpr (S::split) {
      begin += segment * Index(args.share.segment);
      if (segment + 1 < args.share.segments) end = begin + Index(args.share.segment);
    }
  }

  KILN_FN Index length() const { return Index(args.columns.extent.count); }
  KILN_FN Index rows() const { return Index(args.rows.extent.count); }
  KILN_FN bool has_row(int d) const { return first_row + (S::abreast ? 0 : d * Team<S>::teams) < end_row; }
  KILN_FN bool block_has_spare_teams() const { return end_row - block_row < Team<S>::teams * S::depth; }
  KILN_FN Index row(int d) const {
    if constexpr (S::abreast) return (has_row(0) ? first_row : end_row - S::depth) + d;
    return has_row(d) ? first_row + d * Team<S>::teams : end_row - 1;
  }

  // `ahead` is a constant, which a row of one dimension folds into the access.
  template <class Op>
  KILN_FN RowRun<Op, Index> run(int d, Index column, int ahead) const {
    constexpr bool contiguous = Op::access() == Access::packed || Op::access() == Access::shifted;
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
    u8* all = static_cast<u8*>(args.partials) + reduction * segments * rows() * args.share.slot_bytes;
    return reinterpret_cast<Words<sizeof(State)>*>(
        all)[S::across ? of_segment * u64(rows()) + row(d) : row(d) * segments + of_segment];
  }

  // Merges into `states` the one at `from`, and then one in every `step` below `count`.
  template <class Reducer, class State>
  KILN_FN void merge_partials(const Reducer& reducer, int reduction, State (&states)[S::depth], u32 from, u32 step,
                              u32 count) const {
    constexpr int at_once = S::depth > 2 ? 2 : 4;
    KILN_NO_UNROLL
    for (u32 first = from; first < count; first += at_once * step) {
      KILN_UNROLL
      for (int n = 0; n < at_once * S::depth; ++n) {
        State& state = states[n % S::depth];
        const u32 nth = first + n / S::depth * step;
        const State merged =
            reducer.merge(state, partial<State>(reduction, n % S::depth, nth < count ? nth : first).as(state));
        if (nth < count) state = merged;
      }
    }
  }
};

}  // namespace kiln::device
