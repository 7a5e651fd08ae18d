// Visits an iteration space in memory order, a chunk of elements to a thread. The vector and general schedules of both
// map and indexed kernels are walks.
#pragma once

#include "templates/divide.h"
#include "templates/fragment.h"
#include "templates/grid.h"
#include "templates/schedules/walk_layout.h"

namespace kiln::device {

template <class Index, int Operands>
struct Location {
  Index column;
  Index offset[Operands];
};

template <class Index, int Operands, int Rank>
KILN_FN Location<Index, Operands> locate(const WalkArguments<Operands, Rank>& args, Index flat) {
  Location<Index, Operands> at{};
  const auto step = [&](int d, bool outermost) {
    const Index coordinate = outermost ? flat : peel(flat, args.size[d]);
    if (d == 0) at.column = coordinate;
    KILN_UNROLL
    for (int i = 0; i < Operands; ++i) at.offset[i] += coordinate * Index(args.operand[i].stride[d]);
  };
  if constexpr (Rank == max_rank) {
    KILN_NO_UNROLL
    for (int d = 0; d < int(args.extent.rank); ++d) step(d, false);
  } else {
    KILN_UNROLL
    for (int d = 0; d < Rank; ++d) step(d, d == Rank - 1);
  }
  return at;
}

// Where one chunk lies.
template <class W, int Operands>
struct Cursor {
  using Layout = W;
  using Index = typename W::Index;
  enum : int {
    width = W::width,
    spacing = W::spacing,
  };

  const WalkArguments<Operands, W::rank>* args;
  Index flat;
  bool active;
  Location<Index, Operands> start;
  Index lag = 0;  // If it is the spacing, the thread takes its first element last.

  KILN_FN bool has(int k) const {
    return W::rows() != Rows::padded || start.column + k * spacing < Index(args->extent.unpadded_row);
  }

  // For an element that doesn't exist, a load takes the chunk's first.
  template <class Op, bool Stores>
  struct Run {
    const Cursor& cursor;
    typename Op::Stored* data;

    KILN_FN bool has(int k) const { return !Stores || cursor.has(k); }
    KILN_FN Index left_in_row() const { return Index(cursor.args->size[0].size) - cursor.start.column; }

    KILN_FN auto offset(int k) const {
      constexpr bool contiguous = Op::access() == Access::packed || Op::access() == Access::shifted;
      const Index stride =
          contiguous ? Index(Op::is_reversed ? -1 : 1) : Index(cursor.args->operand[Op::slot].stride[0]);
      const Index in_turn = k + 1 < width ? k * spacing + cursor.lag : cursor.lag != 0 ? 0 : k * spacing;
      const Index along = Stores || cursor.has(k) ? in_turn : 0;
      if constexpr (Op::is_gapless) {
        return to_signed((cursor.flat + along) * stride);
      } else if constexpr (W::rows() == Rows::several) {
        const Index down = k / W::length * Index(cursor.args->operand[Op::slot].stride[1]);
        return to_signed(cursor.start.offset[Op::slot] + k % W::length * stride + down);
      } else if constexpr (W::rows() == Rows::scattered) {
        return to_signed(locate(*cursor.args, cursor.flat + along).offset[Op::slot]);
      } else {
        Index base = cursor.start.offset[Op::slot];
        if constexpr (W::rows() == Rows::crossed) {
          const Index left = left_in_row();
          const Index next = locate(*cursor.args, cursor.flat + left).offset[Op::slot] - left * stride;
          if ((k > 0 || cursor.lag != 0) && along >= left) base = next;
        }
        return to_signed(base + along * stride);
      }
    }

    KILN_FN bool surrounded(Index margin) const {
      if (Op::is_gapless)
        return cursor.flat >= margin && cursor.flat + width + margin <= Index(cursor.args->extent.count);
      return cursor.start.column >= margin && width + margin <= left_in_row();
    }
  };

  template <class Op, bool Stores = false>
  KILN_FN Run<Op, Stores> run() const {
    return {*this, static_cast<typename Op::Stored*>(args->operand[Op::slot].data)};
  }
};

// Calls work(cursors) with this thread's share of one block's chunks.
template <class W, int Operands, class Work>
KILN_FN void walk(const WalkArguments<Operands, W::rank>& args, Grid grid, const Work& work) {
  const u32 block = grid.block;
  using Index = typename W::Index;
  const WalkExtent& extent = args.extent;
  if constexpr (W::rank != max_rank) {
    if (block < extent.bulk_blocks) {
      const u32 lane = threadIdx.x % W::spacing;
      const Index first =
          Index(extent.head) + (Index(block) * (W::chunks * W::threads) + (threadIdx.x - lane)) * W::width + lane;
      Cursor<W, Operands> cursors[W::chunks];
      KILN_UNROLL
      for (int c = 0; c < W::chunks; ++c) {
        const Index flat = first + c * W::threads * W::width;
        cursors[c] = {&args, flat, flat < Index(extent.bulk_end), locate(args, flat)};
      }
      work(cursors);
      return;
    }
  }
  const auto bulk = Index(extent.bulk_end - extent.head);
  KILN_NO_UNROLL
  for (Index i = Index(block - extent.bulk_blocks) * W::threads + threadIdx.x; i < Index(extent.count) - bulk;
       i += Index(extent.edge_blocks) * W::threads) {
    const Index flat = i < Index(extent.head) ? i : i + bulk;
    const Cursor<typename W::Edge, Operands> cursors[1] = {{&args, flat, true, locate(args, flat)}};
    work(cursors);
  }
}

}  // namespace kiln::device
