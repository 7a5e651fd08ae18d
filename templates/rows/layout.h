// Which rows and elements a thread of a row or scan kernel takes.
#pragma once

#include "templates/rows/team.h"
#include "templates/schedules/walk.h"

namespace kiln::device {

enum class Teams {
  along,              // A team's lanes are neighbouring threads.
  across,             // Neighbouring threads take neighbouring rows.
  across_in_vectors,  // Across, and a thread's rows are neighbours too, so one access serves them all.
  interleaved,        // Along, and a thread takes all of the few rows whose elements alternate in memory.
};

enum class Span {
  held,      // One batch covers the row, and stays in registers.
  streamed,  // Every pass loads the row again, a batch at a time.
  split,     // Streamed, and each block takes only a segment.
  relayed,   // Split, with all passes in one launch.
};

// A team of Lanes threads in each of Cluster blocks takes Depth rows. A batch is Chunks chunks of Width elements for
// each thread and row. In a held row, only the last Tested chunks may lie past the end. A streamed row may test
// all but its first: it then needs no code for a last batch, and compiles in half the time, but can't scan. If Peeled
// names an operand, chunks are laid on its alignment in each row, and the elements left at both ends are taken one by
// one. So are those at the end of a Ragged row, whose chunks start at column 0, so that its bits don't depend on where
// it lies.
template <class IndexType, int Threads, int Lanes, int Cluster, int Depth, int Chunks, int Width, int Tested,
          Teams TheTeams, Span TheSpan, int Peeled = -1, bool Ragged = false, int Scans = 0>
struct RowLayout {
  using Index = IndexType;
  using WithoutClusters = RowLayout<Index, Threads, Lanes, 1, Depth, (Width > 1 ? 2 : 8), Width, 0, TheTeams,
                                    Span::streamed, Peeled, false, Scans>;
  enum : int {
    threads = Threads,
    lanes = Lanes,
    cluster = Cluster,
    depth = Depth,
    chunks = Chunks,
    width = Width,
    tested = Tested,
    scans = Scans,
    segment_in_turn = 0,  // See segments.h.
  };
  enum : bool {
    across = TheTeams == Teams::across || TheTeams == Teams::across_in_vectors,
    adjacent_rows = TheTeams == Teams::across_in_vectors || TheTeams == Teams::interleaved,
  };
  enum : int { peeled = Peeled };
  enum : bool {
    held = TheSpan == Span::held,
    split = TheSpan == Span::split || TheSpan == Span::relayed,
    has_edges = Ragged || Peeled >= 0,
    has_lengths = false,  // See lengths.h.
    limits_columns = false,
    prefetches = false,  // See prefetch.h.
  };
  enum : int { batch = Lanes * Cluster * Chunks * Width, block_rows = Threads / Lanes * Depth };
  // A block's only row is always there. With no branch between passes, the last repeats less of the others, but keeps
  // more in registers. So a row that is loaded again, or has many chunks, is tested anyway.
  enum : bool { tests_rows = block_rows > 1 || ((!held || Chunks > 4) && Scans == 0) };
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

// @when i4 u4 f4e2m1
// Halving each chunk's pointer would hide that their bytes are a constant apart.
template <class Op, class Index>
struct NibbleRun : RowRun<Op, Index> {
  u8* bytes;
};

// @when Grouped
// A chunk starts a group, or lies within one.
template <class Op, class Index>
struct GroupRun {
  typename Op::Stored* data;
  const GroupDims& dims;
  Index origin, first_group;

  KILN_FN bool has(int /*k*/) const { return true; }
  KILN_FN auto offset(int k) const {
    Index group = first_group + k / Op::group, offset = origin;
    KILN_UNROLL
    for (int d = 0; d + 1 < Op::group_rank; ++d) offset += peel(group, dims.size[d]) * Index(dims.stride[d]);
    return to_signed(offset + group * Index(dims.stride[Op::group_rank - 1]));
  }
};
// @end

// What a block takes: a group of rows, and a segment of each.
struct Piece {
  u32 group, segment;
};

// Every other pass goes backwards, so that it starts on what the last one left in L2.
KILN_FN Piece piece_of_block(const RowShare& share, Grid grid) {
  u32 segment = share.phase % 2 == 0 ? grid.block : grid.blocks - 1 - grid.block;
  const u32 group = peel(segment, share.groups);
  return {group, segment + share.first_segment};
}

template <class S, class Arguments>
KILN_FN Piece piece_in(const Arguments& space, Grid grid) {
  return S::split ? piece_of_block(space.share, grid) : Piece{grid.block / S::cluster, 0};
}

template <class S, class Arguments>
struct RowPlace;
template <class S, class Arguments>
KILN_FN RowPlace<S, Arguments> place_in(const Arguments& space);

// A thread's rows, and its block's segment of them. Past the last row it takes that one again, and stores nothing: so
// loads need no test, and a body only ever sees real values.
template <class S, int Operands, int RowsRank, int ColumnsRank, int GroupOperands>
struct RowPlace<S, RowArguments<Operands, RowsRank, ColumnsRank, GroupOperands>> {
  using Arguments = RowArguments<Operands, RowsRank, ColumnsRank, GroupOperands>;
  using Index = typename S::Index;
  enum : int {
    runs = S::adjacent_rows ? 1 : S::depth,
    columns_rank = ColumnsRank,
    depth = S::depth,
  };

  const Arguments& args;
  u32 segment;
  Index row_count;  // Or the compiler would read it again after each store.
  Index block_row, first_row, begin = 0, end;
  Index edge = 0;  // The column of this thread's peeled element, if it has one.
  bool has_edge = false;
  Location<Index, Operands> start[runs];
  // @when Limited
  Index own_length = room();
  bool is_kept = true;

  KILN_FN Index block_end() const { return rows() - block_row < S::block_rows ? rows() : block_row + S::block_rows; }
  // @end

  template <class... Limits>
  KILN_FN RowPlace(const Arguments& args, Piece piece, const Limits&... limits)
      : args(args), segment(piece.segment), row_count(Index(args.rows.extent.count)) {
    block_row = Index(piece.group) * S::block_rows;
    first_row = block_row + (S::tests_rows ? Team<S>::index() : 0) * (S::adjacent_rows ? S::depth : 1);
    (limits.limit(*this), ...);
    end = length();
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
      auto size = Index(args.share.segment);
      // Across, no order is promised, so all segments share what there is.
      if (S::limits_columns && S::across && size > 0) size = (end / (args.share.segments * S::batch) + 1) * S::batch;
      begin += segment * size;
      if (segment + 1 < args.share.segments && (!S::limits_columns || begin + size < end)) end = begin + size;
      if (S::limits_columns && begin >= end) begin = end = 0;
    }
  }

  KILN_FN Index room() const { return Index(args.columns.extent.count); }
  KILN_FN Index length() const {
    // @when Limited
    if constexpr (S::limits_columns) return own_length;
    // @end
    return room();
  }
  KILN_FN bool is_past_end() const { return S::limits_columns && segment > 0 && begin == end; }
  KILN_FN Index rows() const { return row_count; }
  KILN_FN bool has_row(int d) const {
    // @when Limited
    if constexpr (S::has_lengths) return is_kept;
    // @end
    if constexpr (!S::tests_rows) return true;
    return first_row + (S::adjacent_rows ? 0 : d * Team<S>::teams) < rows();
  }
  KILN_FN bool block_has_spare_teams() const { return S::has_lengths || rows() - block_row < S::block_rows; }
  KILN_FN Index row(int d) const {
    if constexpr (S::has_lengths) return first_row + d;
    if constexpr (S::adjacent_rows) return (has_row(0) ? first_row : rows() - S::depth) + d;
    return has_row(d) ? first_row + d * Team<S>::teams : rows() - 1;
  }

  // `ahead` is a constant, which a row of one dimension folds into the access.
  template <class Op>
  KILN_FN auto run(int d, Index column, int ahead) const {
    // @when Grouped
    if constexpr (Op::group > 0) {
      // Chunks are a multiple of their width apart, so most often `ahead` is whole groups.
      const Index group =
          ahead % Op::group == 0 ? column / Op::group + ahead / Op::group : (column + ahead) / Op::group;
      return GroupRun<Op, Index>{static_cast<typename Op::Stored*>(args.columns.operand[Op::slot].data),
                                 args.groups[Op::group_number], start[d].offset[Op::slot], group};
    } else
      // @when i4 u4 f4e2m1
      if constexpr (is_nibble<typename Op::Stored> && ColumnsRank == 1 && !S::across && !Op::is_reversed) {
        return NibbleRun<Op, Index>{run_of_elements<Op>(d, column, ahead),
                                    byte_of(run_of_elements<Op>(d, column, 0).data) + ahead / 2};
      } else
        // @end
        return run_of_elements<Op>(d, column, ahead);
  }

  template <class Op>
  KILN_FN RowRun<Op, Index> run_of_elements(int d, Index column, int ahead) const {
    constexpr bool contiguous = Op::access() == Access::packed || Op::access() == Access::shifted;
    constexpr Index unit = Index(Op::is_reversed ? -1 : 1);
    const Index step = contiguous && !S::adjacent_rows ? unit : Index(args.columns.operand[Op::slot].stride[0]);
    const Index stride = !S::adjacent_rows ? step : contiguous ? unit : Index(args.rows.operand[Op::slot].stride[0]);
    auto* data = static_cast<typename Op::Stored*>(args.columns.operand[Op::slot].data);
    const Index origin = start[d].offset[Op::slot];
    if constexpr (Op::is_per_row) {
      data += to_signed(origin);
    } else if constexpr (ColumnsRank == 1 && S::across && S::split) {
      // Widening only the sum takes far fewer instructions. Rows that aren't split measure slower with it.
      data += to_signed(origin + column * step + ahead * step);
    } else if constexpr (ColumnsRank == 1) {
      data = data + to_signed(origin + column * step) + to_signed(ahead * step);
    } else {
      data += to_signed(origin + locate(args.columns, column + ahead).offset[Op::slot]);
    }
    return {data, stride, column + ahead >= 4 && column + ahead + S::width + 4 <= length()};
  }

  // One of the row's slots for a reduction. Neighbouring threads take neighbouring ones.
  template <class Slot>
  KILN_FN Slot& slot(void* all, int reduction, int d, u32 number) const {
    const u64 slots = args.share.slots;
    auto* first = reinterpret_cast<Slot*>(static_cast<u8*>(all) + reduction * slots * rows() * args.share.slot_bytes);
    return first[S::across ? number * u64(rows()) + row(d) : row(d) * slots + number];
  }
};

}  // namespace kiln::device
