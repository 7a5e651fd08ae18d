// Leaves out what lies at or past a length. The host can't know how much that is, so each block looks at many of the
// schedule's pieces at once, and runs those that have anything to do.
#pragma once

#include "templates/bounds_check.h"
#include "templates/schedules/walk.h"

namespace kiln::device {

// Nth is its place among the kernel's lengths. Operand Slot holds it, or with -1 it is a number. Position and
// Coordinate are the slots of counters, or -1: of its own elements, and along its dimension unless rows run along that.
template <int Nth, class Stored, int Slot, int Position, int Coordinate, Bounds Mode, int Argument>
struct Length {
  enum : bool { limits_columns = Coordinate < 0 };

  // A bad one is 0, unless the mode gives it another value.
  template <class Limits, class Space, class At>
  static KILN_FN i64 at(const Limits& limits, const Space& space, const At& place) {
    const LimitedDim& limited = limits.lengths.dim[Nth];
    auto given = Stored(limits.numbers[Nth]);
    if constexpr (Slot >= 0)
      given = static_cast<const Stored*>(space.operand[Slot].data)[to_signed(place.offset[Slot])];
    const CheckedIndex length =
        check_index<(Mode == Bounds::unchecked ? Bounds::skip : Mode), false>(given, limited.size + 1);
    if (length.fault)
      report_fault(limits.faults, Argument, given, int(limited.dim), limited.size, count<Position>(space, place));
    return length.value;
  }

  template <class Limits, class Space, class At>
  static KILN_FN bool keeps(const Limits& limits, const Space& space, const At& place) {
    return limits_columns || count<Coordinate>(space, place) < at(limits, space, place);
  }

  template <class Limits, class Space, class At, class Index>
  static KILN_FN void shorten(const Limits& limits, const Space& space, const At& row, Index& columns) {
    if constexpr (limits_columns) {
      const Index its = Index(at(limits, space, row)) * Index(limits.lengths.dim[Nth].step);
      columns = its < columns ? its : columns;
    }
  }

 private:
  template <int Counter, class Space, class At>
  static KILN_FN i64 count(const Space& space, const At& place) {
    if constexpr (Counter < 0)
      return 0;
    else
      return reinterpret_cast<i64>(space.operand[Counter].data) + to_signed(place.offset[Counter]);
  }
};

// A schedule takes it in place of a Grid. A space is that of a walk's elements, or that of rows.
template <class... Lengths>
struct Limited {
  enum : bool { limits_columns = (Lengths::limits_columns || ...), skips = (!Lengths::limits_columns || ...) };
  Grid grid;
  const FaultSink& faults;
  const LengthArguments<sizeof...(Lengths)>& lengths;
  i64 numbers[sizeof...(Lengths)];

  template <class Space, class Index>
  KILN_FN bool keeps(const Space& space, Index flat) const {
    const auto place = locate(space, flat);
    return (u32(Lengths::keeps(*this, space, place)) & ...) != 0;
  }

  template <class Index>
  KILN_FN Index end_of_slab(Index flat) const {
    return (divide(flat, lengths.slab) + 1) * Index(lengths.slab.size);
  }

  // One place before `end` that is kept, or else `end`. After so many slabs, it gives up with any place.
  template <class Space, class Index>
  KILN_FN Index find_kept(const Space& space, Index first, Index end, u32 slabs = ~0U) const {
    KILN_NO_UNROLL
    for (; first < end && slabs > 0; --slabs) {
      const Index next = end_of_slab(first) < end ? end_of_slab(first) : end;
      if (keeps(space, first)) return first;
      if (keeps(space, next - 1)) return next - 1;
      first = next;
    }
    return first;
  }

  // Calls run(grid) for each of this block's pieces for which has_work(grid) holds. A piece has so many blocks.
  template <u32 Blocks, class HasWork, class Run>
  KILN_FN void for_each_piece(const HasWork& has_work, const Run& run) const {
    if constexpr (!skips) return run(grid);
    const u32 takers = grid.blocks / Blocks, all = u32(lengths.pieces) * Blocks;
    // Each turn is shifted, or the starts of all slabs could fall to the same few blocks.
    const auto piece = [&](u32 turn) {
      const u32 shifted = grid.block + __umulhi(turn * 0x9e3779b9, takers) * Blocks;
      return Grid{turn * grid.blocks + (shifted < grid.blocks ? shifted : shifted - grid.blocks), all};
    };
    const auto is_wanted = [&](u32 turn) { return piece(turn).block < all && has_work(piece(turn)); };
    u32 wanted = 0;
#ifdef __CUDA_ARCH__
    wanted = __ballot_sync(~0U, is_wanted(threadIdx.x % 32));
#else
    for (u32 turn = 0; turn < 32; ++turn) wanted |= u32(is_wanted(turn)) << turn;
#endif
    KILN_NO_UNROLL
    for (; wanted != 0; wanted &= wanted - 1) run(piece(u32(__ffs(int(wanted)) - 1)));
  }

  // A team whose row is left out takes another of its block's, and stores nothing. So a body only sees real values.
  template <class Place>
  KILN_FN void limit(Place& place) const {
    const auto& rows = place.args.rows;
    place.is_kept = place.first_row < place.rows() && (!skips || keeps(rows, place.first_row));
    if (!place.is_kept) {
      const auto other = skips ? find_kept(rows, place.block_row, place.block_end()) : place.block_row;
      place.first_row = other - other % Place::depth;
    }
    (Lengths::shorten(*this, rows, locate(rows, place.first_row), place.own_length), ...);
  }
};

// @when run_map run_table_map
// A chunk that a length cuts goes element by element.
template <class Limits, class Work>
struct WithinLengths {
  const Limits& limits;
  const Work& work;

  template <class W, int Operands>
  KILN_FN void operator()(const Cursor<W, Operands> (&cursors)[1]) const {
    const auto& space = *cursors[0].args;
    const auto first = cursors[0].flat, last = first + (W::width - 1) * W::spacing;
    if (!cursors[0].active) return;
    const bool has_first = limits.keeps(space, first);
    if (W::width == 1 || (last < limits.end_of_slab(first) && limits.keeps(space, last) == has_first)) {
      if (has_first) work(cursors);
    } else if constexpr (W::width > 1) {
      KILN_NO_UNROLL
      for (auto flat = first; flat <= last; flat += W::spacing) {
        const Cursor<typename W::Edge, Operands> one[1] = {{&space, flat, true, locate(space, flat)}};
        (*this)(one);
      }
    }
  }
};

template <class W, int Operands, class... Lengths, class Work>
KILN_FN void walk(const WalkArguments<Operands, W::rank>& space, const Limited<Lengths...>& limits, const Work& work) {
  using Index = typename W::Index;
  const auto has_work = [&](Grid piece) {
    if (piece.block >= space.extent.bulk_blocks) return true;
    const Index first = Index(space.extent.head) + Index(piece.block) * (W::threads * W::width);
    const Index whole = first + W::threads * W::width,
                end = whole < Index(space.extent.bulk_end) ? whole : Index(space.extent.bulk_end);
    return limits.find_kept(space, first, end, 8) < end;
  };
  limits.template for_each_piece<1>(has_work, [&](Grid piece) {
    walk<W>(space, piece, WithinLengths<Limited<Lengths...>, Work>{limits, work});
  });
}

// @when run_row
template <class S, bool LimitsColumns>
struct WithLengths : S {
  using WithoutClusters = WithLengths<typename S::WithoutClusters, LimitsColumns>;
  enum : bool { has_lengths = true, limits_columns = LimitsColumns };
};

template <class S, class Sharing, class R, bool HasEffects, class Audit, class Arguments, class... Ops,
          class... Lengths>
KILN_FN void run_row(const Arguments& args, List<Ops...> operands, const Limited<Lengths...>& limits) {
  using Index = typename S::Index;
  const auto has_work = [&](Grid piece) {
    const Index first = Index(piece_in<S>(args.space, piece).group) * S::block_rows,
                rows = Index(args.space.rows.extent.count);
    const Index end = rows - first < S::block_rows ? rows : first + S::block_rows;
    return limits.find_kept(args.space.rows, first, end) < end;
  };
  limits.template for_each_piece<S::cluster>(has_work, [&](Grid piece) {
    run_row<WithLengths<S, Limited<Lengths...>::limits_columns>, Sharing, R, HasEffects, Audit>(args, operands, piece,
                                                                                                limits);
    // The next piece has the same shared memory.
    if constexpr (Limited<Lengths...>::skips) __syncthreads();
  });
}
// @end

}  // namespace kiln::device
