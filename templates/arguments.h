// The records that the host fills and kernels read, each a multiple of 8 bytes. This is their only declaration: the
// host reads it too, through codegen/schedule/records.h.
#pragma once

#include "templates/fault_record.h"

namespace kiln::device {

#ifndef KILN_HOST_RECORDS
template <class T, int Count>
using Array = T[Count];
using Address = void*;
#endif

// Division by multiplication: n / size is (high half of n * magic, plus n) >> shift, for n under 2^31 or 2^63.
struct Divisor {
  u64 size;
  u64 magic;
  u64 shift;
};

template <int Rank = 0>
struct OperandLayout {
  Address data;
  Array<i64, Rank> stride;
};

// A walk visits [head, bulk_end) in chunks, with the first `bulk_blocks` blocks. The other blocks take the elements
// before and after, one at a time.
struct WalkExtent {
  u64 count;
  u64 head;
  u64 bulk_end;
  u32 bulk_blocks;
  u32 edge_blocks;
  u64 rank;
  u64 unpadded_row;
};

// Dimension 0 is the innermost.
template <int Operands = 0, int Rank = 0>
struct WalkArguments {
  WalkExtent extent;
  Array<Divisor, Rank> size;
  Array<OperandLayout<Rank>, Operands> operand;
};

// @when IndexArguments
// The dimension that an index selects from.
struct IndexedDim {
  i64 size;
  i64 dim;
  u64 rank;  // More than 1 only for take(), which selects from all of a tensor's dimensions.
};

// The elements of an output that fill aligned words among themselves.
struct WholeWords {
  i64 first;
  u64 count;
};

enum : int { most_indices_for_each_block = 1024 };
struct IndexCheck {
  u64 clears_flag;  // Of a kernel that only checks.
  // The indices of one whose blocks each check them all.
  i64 count;
  OperandLayout<1> all;
};

template <int Operands = 0, int Rank = 0>
struct IndexArguments {
  IndexedDim target;
  WholeWords words;
  IndexCheck check;
  Array<Divisor, Rank> size;
  Array<Array<i64, Rank>, Operands> stride;
};
// @end

// @when TileArguments
struct TileDim {
  Divisor tiles;
  i64 size;
  i64 extent;
};

// One axis of the order in which a staged operand's tile is copied. Axis 0 is its contiguous run, counted in chunks,
// and may span several dimensions of the box: `scale` elements for each step along `dim`.
struct TileAxis {
  Divisor count;
  i64 stride;
  i32 dim;  // -1 for an axis that is not needed.
  i32 scale;
};

struct TileStaging {
  i64 lowest, highest;  // The offsets of the operand's first and last element in memory.
  u64 pad_shift;        // Shared memory gets one unit of padding for every 2^pad_shift bytes.
};

template <int Rank = 0, int Box = 0>
struct TileOperand {
  OperandLayout<Rank> layout;
  TileStaging staging;
  Array<i64, Box> shared_stride;
  Array<TileAxis, Box> axis;
};

// The first Box dimensions span a tile, and threads compute along the first of them.
template <int Operands = 0, int Rank = 0, int Box = 0>
struct TileArguments {
  Array<TileDim, Rank> dim;
  Array<Divisor, Box> count;
  Array<TileOperand<Rank, Box>, Operands> operand;
};
// @end

// @when ExchangeArguments
struct BoxDim {
  Divisor blocks_apart;
  Divisor boxes;
  i64 size;
  u64 extent;
};

// How an operand lies in a box. A run covers some dimensions whole and part of `dim`, with `scale` elements for each
// step along that.
struct BoxRuns {
  Divisor threads;  // That copy one run.
  i64 lowest, end;  // The offsets that bound the whole operand.
  i64 step;         // Between the elements of a run.
  i32 dim;
  u32 scale;
  u64 gap;   // The elements of the last step that lie past the run's end.
  u32 lead;  // The elements that its backward whole dimensions put ahead of the box's origin.
  u32 count;
  u32 shared_byte;
  u32 is_backward;
};

// A dimension that runs are lined up along.
struct BoxAxis {
  Divisor count;
  i64 stride;
  i32 dim;
  u32 pitch;  // In bytes of shared memory.
};

template <int Rank = 0, int Box = 0>
struct BoxOperand {
  OperandLayout<Rank> layout;
  BoxRuns runs;
  Array<i64, Box> shared_stride;  // In bytes.
  Array<BoxAxis, Box> axis;
};

// The first Box dimensions span a box.
template <int Operands = 0, int Rank = 0, int Box = 0>
struct ExchangeArguments {
  Array<BoxDim, Rank> dim;
  Array<Divisor, Box> count;
  u64 items;
  Array<BoxOperand<Rank, Box>, Operands> operand;
};
// @end

// @when RowArguments
// Which part of its rows' work a launch does. Blocks that share a row meet in `partials`: see rows/shares.h and
// rows/relay.h.
struct RowShare {
  Divisor groups;  // Of rows, each taken by one block in every segment.
  u64 segment;     // In elements.
  u32 segments;
  u32 first_segment;
  Divisor window;   // Of a relay, in segments.
  u32 lag;          // Of a relay, in rounds. Of a prefetch, in groups.
  u32 slots;        // For each row and reduction. Of column sums: how many partial rows there are.
  u32 shares;       // That are left of each earlier reduction.
  u32 merges_from;  // If not 0, this launch only merges that many shares of its reduction, into fewer.
  u32 merges_into;
  u32 phase;  // Which pass a launch of split rows runs.
  u32 head;   // The first column that is aligned, in the row at offset 0.
  u32 slot_bytes;
};

// A relay's partials start with its count of tickets, in a line of its own.
enum : int { ticket_bytes = 128 };

// @when Grouped
// Where an operand has each group of its row. Dimension 0 is the innermost.
struct GroupDims {
  Divisor size[most_group_dims - 1];
  i64 stride[most_group_dims];
};

// @when RowArguments
// An element lies at the sum of its offsets in both spaces, from the address in `columns`.
template <int Operands = 0, int RowsRank = 0, int ColumnsRank = 0, int GroupOperands = 0>
struct RowArguments {
  RowShare share;
  Address partials;
  WalkArguments<Operands, RowsRank> rows;
  WalkArguments<Operands, ColumnsRank> columns;
  // @when Grouped
  Array<GroupDims, GroupOperands> groups = {};
  // @when RowArguments
};
// @end

// @when LengthArguments
// A dimension that has a length.
struct LimitedDim {
  i64 size;
  i64 dim;
  u64 step;  // If rows run along it, the columns in each step.
};

// Along a slab of the space, no length changes, and a coordinate that has one only rises or only falls.
template <int Count = 0>
struct LengthArguments {
  Divisor slab;
  u64 pieces;  // The blocks or clusters that the schedule would launch.
  Array<LimitedDim, Count> dim;
};
// @end

// @when TableArguments
struct TableDim {
  i64 size, stride;
  u32 magic, shift;  // Of the size, as in a Divisor.
};

template <int Rank = 0>
struct TableArguments {
  Address data;
  Array<TableDim, (Rank > 0 ? Rank : 1)> dim;
};
// @end

// @when Frame
// The shape of a user's call, for coord(), size() and flat_index().
struct FrameDim {
  Divisor size;
  Divisor step;
};

struct Frame {
  i64 rank;
  u64 row_dims;   // A bit for each that rows run along.
  i64 last_size;  // At a fixed place, so that a compiler takes it out of loops.
  FrameDim dim[max_rank];
};
// @end

}  // namespace kiln::device
