// The records that the host fills and kernels read. Each is a multiple of 8 bytes and the same for 32- and 64-bit
// offsets, so the host builds a kernel's arguments by appending records in order.
#pragma once

#include "templates/types.h"

namespace kiln::device {

enum : int { max_rank = 32 };
// The largest value that a reduction may merge.
enum : int { max_state_bytes = 64 };

// Division by multiplication: n / size is (high half of n * magic, plus n) >> shift, for n under 2^31 or 2^63.
struct Divisor {
  u64 size;
  u64 magic;
  u64 shift;
};

// @when Misuse
// A rule of row bodies that one has broken. A record has it in place of a dimension, and the reduction or output in
// place of an argument.
enum class Misuse { repeated = -1, out_of_order = -2, partly_reached = -3, after_effect = -4, varying_output = -5 };
// @end

// One bad index. It lives in host memory that the device can reach.
struct FaultRecord {
  u32 reported;      // Written last, by the device.
  u32 acknowledged;  // Written by the host. While it is behind `reported`, later faults are not recorded.
  u32 site;
  u32 argument;
  u64 index;
  u32 index_is_signed;
  i32 dim;
  i64 size;
  i64 position;
};

// Any non-zero byte means that the call has met a bad index. Each block of a short check owns one, so nothing has to
// clear them first.
struct alignas(16) Verdict {
  enum : int { bytes = 16 };
  u64 low, high;
};

struct FaultSink {
  FaultRecord* record;
  u32* claim;        // In device memory, since atomics on host memory are not atomic to the host.
  Verdict* verdict;  // Null unless the call is in place.
  u64 site;          // Names the op and its arguments.
};

template <int Rank>
struct OperandLayout {
  void* data;
  i64 stride[Rank];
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
};

// Dimension 0 is the innermost.
template <int Operands, int Rank>
struct WalkArguments {
  WalkExtent extent;
  Divisor size[Rank];
  OperandLayout<Rank> operand[Operands];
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

enum : int { share_fraction_bits = 16 };

template <int Operands, int Rank>
struct IndexArguments {
  IndexedDim target;
  WholeWords words;
  u64 share;  // How many of those elements each block prefetches, in fixed point.
  Divisor size[Rank];
  i64 stride[Operands][Rank];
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

template <int Rank, int Box>
struct TileOperand {
  OperandLayout<Rank> layout;
  TileStaging staging;
  i64 shared_stride[Box];
  TileAxis axis[Box];
};

// The first Box dimensions span a tile, and threads compute along the first of them.
template <int Operands, int Rank, int Box>
struct TileArguments {
  TileDim dim[Rank];
  Divisor count[Box];
  TileOperand<Rank, Box> operand[Operands];
};
// @end

// @when ExchangeArguments
struct BoxDim {
  Divisor blocks_apart;
  Divisor boxes;
  i64 size;
  u32 extent;
  u32 reach;  // More than the extent where boxes overlap.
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
  u32 own_length;
  u32 count;
  u32 shared_byte;
  u32 is_backward;
  u32 overlaps;
};

// A dimension that runs are lined up along.
struct BoxAxis {
  Divisor count;
  i64 stride;
  i32 dim;
  u32 pitch;  // In bytes of shared memory.
};

template <int Rank, int Box>
struct BoxOperand {
  OperandLayout<Rank> layout;
  BoxRuns runs;
  i64 shared_stride[Box];  // In bytes.
  i64 run_stride[Box];     // In elements, and 0 along the axes.
  BoxAxis axis[Box];
};

// The first Box dimensions span a box.
template <int Operands, int Rank, int Box>
struct ExchangeArguments {
  BoxDim dim[Rank];
  Divisor count[Box];
  u64 items;
  BoxOperand<Rank, Box> operand[Operands];
};
// @end

// @when RowArguments
// Which part of its rows' work a launch does. Blocks that share a row meet in `partials`: see rows/shares.h and
// rows/relay.h.
struct RowShare {
  Divisor groups;  // Of rows, each taken by one block in every segment.
  // Across, no group has rows of two lines.
  Divisor line_groups;
  u64 line_rows;
  u64 segment;  // In elements.
  u32 segments;
  u32 first_segment;
  Divisor window;  // Of a relay, in segments.
  u32 lag;         // Of a relay, in rounds.
  u32 slots;       // For each row and reduction.
  u32 shares;      // That are left of each earlier reduction.
  u32 unsettled;   // If not 0, this launch only merges that many shares of its reduction, into the first `settled`.
  u32 settled;
  u32 phase;
  u32 head;  // The first column that is aligned, in the row at offset 0.
  u32 slot_bytes;
};

// A relay's partials start with its count of tickets, in a line of its own.
enum : int { ticket_bytes = 128 };

// An element lies at the sum of its offsets in both spaces, from the address in `columns`.
template <int Operands, int RowsRank, int ColumnsRank>
struct RowArguments {
  RowShare share;
  void* partials;
  WalkArguments<Operands, RowsRank> rows;
  WalkArguments<Operands, ColumnsRank> columns;
};
// @end

// @when TableArguments
template <int Rank>
struct TableArguments {
  void* data;
  struct {
    i64 size, stride;
  } dim[Rank > 0 ? Rank : 1];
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
  u64 row_dims;  // A bit for each that rows run along.
  FrameDim dim[max_rank];
};
// @end

// @when Threshold
// A number, for exact comparison with integers of type T: the nearest T, and the sign of what is left over (or NaN).
template <class T>
struct Threshold {
  alignas(8) T nearest;
  alignas(8) float excess;
};
// @end

}  // namespace kiln::device
