// The transposing schedule, for operands that disagree about the innermost dimension.
//
// A block takes a box of the iteration space. Threads compute along the box's first dimension, and an operand that is
// contiguous there is accessed directly. Any other is staged: copied in its own memory order between global and shared
// memory, where the threads then pick out single elements.
#pragma once

#include "templates/divide.h"
#include "templates/fragment.h"
#include "templates/grid.h"
#include "templates/shared_copy.h"

namespace kiln::device {

// A box holds up to Capacity elements. A thread computes Batch chunks of Width elements at a time. These are
// contiguous, or Interleaved with its neighbours'. Ragged means that a chunk may be cut short.
template <class IndexType, int Rank, int Box, int Threads, int Capacity, int Batch, int Width, bool Interleaved,
          bool Ragged>
struct Tile {
  using Index = IndexType;
  enum : int {
    rank = Rank,
    box = Box,
    threads = Threads,
    capacity = Capacity,
    batch = Batch,
    width = Width,
  };
  enum : bool {
    interleaved = Interleaved,
    ragged = Ragged,
  };
};

// An operand that goes through shared memory, copied in chunks of Width elements and padded in units of Unit bytes.
template <class Op, int Width, int Unit>
struct Staged : Op {};

// The part of the iteration space that a block takes.
template <class S>
struct TilePlace {
  using Index = typename S::Index;
  Index origin[S::rank];
  Index remaining[S::box];
  u32 limit[S::box];

  KILN_FN TilePlace(const TileDim (&dims)[S::rank], Index block) {
    KILN_UNROLL
    for (int d = 0; d < S::rank; ++d) {
      origin[d] = (d == S::rank - 1 ? block : peel(block, dims[d].tiles)) * (d < S::box ? Index(dims[d].extent) : 1);
    }
    KILN_UNROLL
    for (int d = 0; d < S::box; ++d) {
      remaining[d] = Index(dims[d].size) - origin[d];
      limit[d] = u32(remaining[d] < Index(dims[d].extent) ? remaining[d] : Index(dims[d].extent));
    }
  }

  KILN_FN Index offset_of(const OperandLayout<S::rank>& layout) const {
    Index offset = 0;
    KILN_UNROLL
    for (int d = 0; d < S::rank; ++d) offset += origin[d] * Index(layout.stride[d]);
    return offset;
  }

  // values[dim], by comparisons: a subscript would put the array in local memory.
  template <class T, int Count>
  static KILN_FN T pick(const T (&values)[Count], int dim) {
    T value = 1;
    KILN_UNROLL
    for (int d = 0; d < S::box; ++d) value = d == dim ? values[d] : value;
    return value;
  }
};

// A chunk in a row of the tile. Its elements are `spacing` apart, from column `column`.
template <class Op, class Index, int Width, bool Ragged>
struct TileRun {
  typename Op::Stored* data;
  const TileStaging& staging;
  Index row_offset, stride;
  u32 column, spacing, limit;
  Index row_before, row_remaining;  // The operand's whole row, in elements before and from the tile's edge.

  KILN_FN bool has(int k) const { return !Ragged || column + k * spacing < limit; }

  KILN_FN auto offset(int k) const {
    constexpr bool contiguous = Op::access() == Access::packed || Op::access() == Access::shifted;
    return to_signed(row_offset +
                     Index(column + k * spacing) * (contiguous ? Index(Op::is_reversed ? -1 : 1) : stride));
  }

  KILN_FN bool surrounded(u32 margin) const {
    if constexpr (Op::is_gapless) {
      using Offset = decltype(offset(0));
      const Offset low = offset(0) - (Op::is_reversed ? Width - 1 : 0);
      return low - Offset(margin) >= Offset(staging.lowest) &&
             low + Offset(Width - 1 + margin) <= Offset(staging.highest);
    } else {
      return row_before + column >= margin && column + Width + margin <= row_remaining;
    }
  }
};

// Where a thread's chunk lies in the box.
template <class S>
struct TileCursor {
  u32 coordinate[S::box];
  u32 spacing;
  bool active;

  KILN_FN void move_to(u32 chunk, const Divisor (&count)[S::box], const TilePlace<S>& place) {
    spacing = S::interleaved ? u32(count[0].size) : 1;
    active = true;
    KILN_UNROLL
    for (int d = 0; d < S::box; ++d) {
      coordinate[d] = d == S::box - 1 ? chunk : peel(chunk, count[d]);
      if (d == 0 && !S::interleaved) coordinate[d] *= S::width;
      active &= coordinate[d] < place.limit[d];
    }
  }
  KILN_FN bool has(int k, const TilePlace<S>& place) const {
    return !S::ragged || coordinate[0] + k * spacing < place.limit[0];
  }
};

// One operand's part in a tile. This is a direct one.
template <class S, class Op>
struct TilePart {
  using Index = typename S::Index;
  using Arguments = TileOperand<S::rank, S::box>;
  enum : bool { drains = false };
  Fragment<Op, S::width> fragment[S::batch];

  KILN_FN auto run(const Arguments& args, const TilePlace<S>& place, const TileCursor<S>& at) const {
    Index offset = place.offset_of(args.layout);
    KILN_UNROLL
    for (int d = 1; d < S::box; ++d) offset += at.coordinate[d] * Index(args.layout.stride[d]);
    return TileRun<Op, Index, S::width, S::ragged>{static_cast<typename Op::Stored*>(args.layout.data),
                                                   args.staging,
                                                   offset,
                                                   Index(args.layout.stride[0]),
                                                   at.coordinate[0],
                                                   at.spacing,
                                                   place.limit[0],
                                                   place.origin[0],
                                                   place.remaining[0]};
  }

  KILN_FN void fetch(const Arguments& /*args*/, const TilePlace<S>& /*place*/) {}
  KILN_FN void stage(const Arguments& /*args*/, const TilePlace<S>& /*place*/) {}
  KILN_FN void load(int b, const Arguments& args, const TilePlace<S>& place, const TileCursor<S>& at) {
    fragment[b].load(run(args, place, at));
  }
  KILN_FN decltype(auto) argument(int b, int k, const Arguments& /*args*/, const TileCursor<S>& /*at*/) {
    return fragment[b].argument(k);
  }
  KILN_FN void store(int b, const Arguments& args, const TilePlace<S>& place, const TileCursor<S>& at) {
    fragment[b].store(run(args, place, at));
  }
  KILN_FN void drain(const Arguments& /*args*/, const TilePlace<S>& /*place*/) {}
};

// And this a staged one.
template <class S, class Op, int Width, int Unit>
struct TilePart<S, Staged<Op, Width, Unit>> {
  using Index = typename S::Index;
  using Arguments = TileOperand<S::rank, S::box>;
  using T = typename Op::Stored;
  using Value = typename Op::Value;
  using Run = TileRun<Op, Index, Width, Op::access() != Access::packed>;
  enum : bool { drains = Op::is_written };
  enum : int { rounds = S::capacity / (S::threads * Width) };
  enum : bool { by_words = Op::access() != Access::strided };
  enum : u32 { bytes = S::capacity * sizeof(T) };
  enum : bool {
    copies_directly = Op::access() == Access::packed && !Op::is_reversed && Unit == 16 && Width * sizeof(T) == 16
  };

  Loaded<Op, Width> loaded[rounds];
  Value result[S::width];

  static KILN_FN u8* shared(const Arguments& args, u32 byte) {
    __shared__ __align__(16) u8 tile[bytes + bytes / 32];
    return tile + byte + (byte >> u32(args.staging.pad_shift)) * Unit;
  }

  static KILN_FN T& element(const Arguments& args, const TileCursor<S>& at, int k) {
    u32 byte = k * at.spacing * u32(args.shared_stride[0]);
    KILN_UNROLL
    for (int d = 0; d < S::box; ++d) byte += at.coordinate[d] * u32(args.shared_stride[d]);
    return *reinterpret_cast<T*>(shared(args, byte));
  }

  // Calls copy(round, run, byte) for each of this thread's chunks, where `byte` is its place in shared memory.
  template <class Copy>
  static KILN_FN void for_each_chunk(const Arguments& args, const TilePlace<S>& place, const Copy& copy) {
    const TileAxis& along = args.axis[0];
    const u32 spacing = by_words ? 1 : u32(along.count.size);
    KILN_UNROLL
    for (int round = 0; round < rounds; ++round) {
      const u32 chunk = round * S::threads + threadIdx.x;
      u32 rest = chunk;
      const u32 nth = peel(rest, along.count);
      const u32 column = by_words ? nth * Width : nth;
      const u32 limit = place.pick(place.limit, along.dim) * along.scale;
      Index offset = place.offset_of(args.layout);
      bool active = column < limit;
      KILN_UNROLL
      for (int a = 1; a < S::box; ++a) {
        const u32 coordinate = a == S::box - 1 ? rest : peel(rest, args.axis[a].count);
        active &= coordinate < place.pick(place.limit, args.axis[a].dim);
        offset += coordinate * Index(args.axis[a].stride);
      }
      const Run run{static_cast<T*>(args.layout.data),
                    args.staging,
                    offset,
                    Index(along.stride),
                    column,
                    spacing,
                    limit,
                    place.pick(place.origin, along.dim) * along.scale,
                    place.pick(place.remaining, along.dim) * along.scale};
      copy(round, active, run, u32(((chunk - nth) * Width + column) * sizeof(T)));
    }
  }

  KILN_FN void fetch(const Arguments& args, const TilePlace<S>& place) {
    if constexpr (Op::is_read && copies_directly) {
      for_each_chunk(args, place, [&](int /*round*/, bool active, const Run& run, u32 byte) {
        if (active) start_copy_to_shared<16>(shared(args, byte), run.data + run.offset(0));
      });
    } else if constexpr (Op::is_read) {
      for_each_chunk(args, place, [&](int round, bool active, const Run& run, u32 /*byte*/) {
        loaded[round] = {};
        if (active) loaded[round].load(run);
      });
    }
  }

  // Chunks that don't exist are staged as zeros: each has a place of its own, and that saves testing them again.
  KILN_FN void stage(const Arguments& args, const TilePlace<S>& place) {
    if constexpr (Op::is_read && copies_directly) {
      finish_copies_to_shared();
    } else if constexpr (Op::is_read) {
      for_each_chunk(args, place, [&](int round, bool active, const Run& run, u32 byte) {
        if constexpr (by_words) {
          Pack<T, Width> pack{};
          if constexpr (Op::is_reversed) {
            KILN_UNROLL
            for (int k = 0; k < Width; ++k) pack.put(k, loaded[round].get(k));
          } else {
            pack = loaded[round].in_memory_order();
          }
          if constexpr (Unit == 16) {
            pack.write(reinterpret_cast<T*>(shared(args, byte)));
          } else {
            KILN_UNROLL
            for (int w = 0; w < pack.words; ++w) reinterpret_cast<u32*>(shared(args, byte))[w] = pack.held.word[w];
          }
        } else {
          KILN_UNROLL
          for (int k = 0; k < Width; ++k) {
            if (active) *reinterpret_cast<T*>(shared(args, byte + k * run.spacing * sizeof(T))) = loaded[round].get(k);
          }
        }
      });
    }
  }

  KILN_FN void load(int /*b*/, const Arguments& /*args*/, const TilePlace<S>& /*place*/, const TileCursor<S>& /*at*/) {}

  KILN_FN decltype(auto) argument(int /*b*/, int k, const Arguments& args, const TileCursor<S>& at) {
    if constexpr (!Op::is_written) {
      return convert<Value>(element(args, at, k));
    } else if constexpr (Op::is_read) {
      return result[k] = convert<Value>(element(args, at, k));
    } else {
      return result[k] = Value{};
    }
  }

  KILN_FN void store(int /*b*/, const Arguments& args, const TilePlace<S>& place, const TileCursor<S>& at) {
    if constexpr (Op::is_written) {
      KILN_UNROLL
      for (int k = 0; k < S::width; ++k) {
        if (at.has(k, place)) element(args, at, k) = convert<T>(result[k]);
      }
    }
  }

  KILN_FN void drain(const Arguments& args, const TilePlace<S>& place) {
    if constexpr (Op::is_written) {
      for_each_chunk(args, place, [&](int /*round*/, bool active, const Run& run, u32 byte) {
        if (!active) return;
        if constexpr (by_words) {
          Pack<T, Width> pack;
          if constexpr (Unit == 16) {
            pack.read(reinterpret_cast<T*>(shared(args, byte)));
          } else {
            KILN_UNROLL
            for (int w = 0; w < pack.words; ++w) pack.held.word[w] = reinterpret_cast<u32*>(shared(args, byte))[w];
          }
          pack.write(run.data + run.offset(0));
        } else {
          KILN_UNROLL
          for (int k = 0; k < Width; ++k) {
            if (run.has(k))
              run.data[run.offset(k)] = *reinterpret_cast<T*>(shared(args, byte + k * run.spacing * sizeof(T)));
          }
        }
      });
    }
  }
};

template <class S, class... Ops>
struct TileParts : TilePart<S, Ops>... {
  template <class Op>
  KILN_FN TilePart<S, Op>& of() {
    return *this;
  }
};

template <class S, class Arguments, class... Ops>
KILN_FN void run_tile(const Arguments& args, List<Ops...> /*operands*/, Grid grid = whole_grid()) {
  const auto& operand = args.space.operand;
  const TilePlace<S> place(args.space.dim, grid.block);
  TileParts<S, Ops...> parts;
  TileCursor<S> at[S::batch];
  const auto load_batch = [&](int batch) {
    KILN_UNROLL
    for (int b = 0; b < S::batch; ++b) {
      at[b].move_to((batch * S::batch + b) * S::threads + threadIdx.x, args.space.count, place);
      if (at[b].active) (parts.template of<Ops>().load(b, operand[Ops::slot], place, at[b]), ...);
    }
  };

  (parts.template of<Ops>().fetch(operand[Ops::slot], place), ...);
  load_batch(0);
  (parts.template of<Ops>().stage(operand[Ops::slot], place), ...);
  __syncthreads();

  KILN_NO_UNROLL
  for (int batch = 1;; ++batch) {
    KILN_UNROLL
    for (int b = 0; b < S::batch; ++b) {
      if (!at[b].active) continue;
      KILN_UNROLL
      for (int k = 0; k < S::width; ++k) {
        if (at[b].has(k, place))
          args.body(args.faults, parts.template of<Ops>().argument(b, k, operand[Ops::slot], at[b])...);
      }
      (parts.template of<Ops>().store(b, operand[Ops::slot], place, at[b]), ...);
    }
    if (batch == S::capacity / (S::threads * S::width * S::batch)) break;
    load_batch(batch);
  }

  if constexpr ((TilePart<S, Ops>::drains || ...)) {
    __syncthreads();
    (parts.template of<Ops>().drain(operand[Ops::slot], place), ...);
  }
}

}  // namespace kiln::device
