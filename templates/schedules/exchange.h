// The transposing schedule for any sizes and alignment.
//
// A block takes a box of the iteration space. Shared memory holds each large operand's part of it as runs, in the
// operand's own order and with its own alignment, so that runs move in aligned chunks however they lie. The body then
// reads and writes single elements there.
#pragma once

#include "templates/divide.h"
#include "templates/fragment.h"
#include "templates/grid.h"
#include "templates/stretch.h"

namespace kiln::device {

// Threads count through the box from its first dimension, and each then moves along dimension Along, Steps elements at
// a time.
template <class IndexType, int Rank, int Box, int Threads, int Bytes, int Along, int Steps>
struct Exchange {
  using Index = IndexType;
  enum : int {
    rank = Rank,
    box = Box,
    threads = Threads,
    bytes = Bytes,
    along = Along,
    steps = Steps,
  };
  enum : u32 { sector = 32 };
};

// An operand in shared memory, whose runs are lined up along Axes dimensions. If they are short or have gaps, they move
// element by element, and a thread takes Each of a run.
template <class Op, int Axes, int Each>
struct Shared : Op {};

template <class S>
struct BoxPlace {
  using Index = typename S::Index;
  Index origin[S::rank];
  Index remaining[S::box];
  u32 limit[S::box];

  KILN_FN BoxPlace(const BoxDim (&dims)[S::rank], u32 block) {
    KILN_UNROLL
    for (int d = 0; d < S::rank; ++d) {
      u32 nth = divide(block, dims[d].blocks_apart);
      origin[d] = Index(peel(nth, dims[d].boxes)) * (d < S::box ? u32(dims[d].extent) : 1);
    }
    KILN_UNROLL
    for (int d = 0; d < S::box; ++d) {
      remaining[d] = Index(dims[d].size) - origin[d];
      limit[d] = remaining[d] < u32(dims[d].extent) ? u32(remaining[d]) : u32(dims[d].extent);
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
    T value = values[0];
    KILN_UNROLL
    for (int d = 1; d < S::box; ++d) value = d == dim ? values[d] : value;
    return value;
  }
};

// Where a thread starts in the box. It takes every `spacing`th element from there, for `room` elements.
template <class S>
struct BoxCursor {
  u32 coordinate[S::box];
  u32 spacing;
  i32 room;

  KILN_FN BoxCursor(u32 item, const Divisor (&count)[S::box], const BoxPlace<S>& place)
      : spacing(u32(count[S::along].size)) {
    bool inside = true;
    KILN_UNROLL
    for (int d = 0; d < S::box; ++d) {
      coordinate[d] = d == S::box - 1 ? item : peel(item, count[d]);
      if (d != S::along) inside &= coordinate[d] < place.limit[d];
    }
    room = inside ? i32(place.limit[S::along] - coordinate[S::along]) : 0;
  }
};

// A sum over a thread's coordinates, as it moves.
template <class Index>
struct Linear {
  Index value = 0;
  Index step;

  template <class S>
  KILN_FN Linear(const BoxCursor<S>& at, const i64* strides) : step(at.spacing * Index(strides[S::along])) {
    KILN_UNROLL
    for (int d = 0; d < S::box; ++d) value += at.coordinate[d] * Index(strides[d]);
  }
  KILN_FN Index after(int steps) const { return value + steps * step; }
  KILN_FN void advance(int steps) { value = after(steps); }
};

// One operand's part in a box. This one is small, or shares no sectors, and stays in global memory.
template <class S, class Op>
struct BoxPart {
  using Index = typename S::Index;
  using T = typename Op::Stored;
  using Direct = Op;
  const BoxOperand<S::rank, S::box>& args;
  T* origin;

  KILN_FN BoxPart(const BoxOperand<S::rank, S::box>& args, const BoxPlace<S>& place, u8* /*shared*/)
      : args(args), origin(static_cast<T*>(args.layout.data) + to_signed(place.offset_of(args.layout))) {}
  template <bool Inward>
  KILN_FN void copy_bulk() const {}
  template <bool Inward>
  KILN_FN void copy_edges() const {}

  struct Mover : Linear<Index> {
    T* origin;

    KILN_FN Mover(const BoxPart& part, const BoxCursor<S>& at)
        : Linear<Index>(at, part.args.layout.stride), origin(part.origin) {}
    KILN_FN auto run(int k) const { return one_element(origin, to_signed(this->after(k))); }
  };
};

template <class S, class Op, int Axes, int Each>
struct BoxPart<S, Shared<Op, Axes, Each>> {
  using Index = typename S::Index;
  using T = typename Op::Stored;
  struct Direct : Op {
    static KILN_FN constexpr Access access() { return Access::strided; }
  };
  enum : u32 { size = sizeof(T) };

  const BoxOperand<S::rank, S::box>& args;
  Index first;  // The lowest offset of the first run.
  u8* first_shared;
  u8* origin;
  u32 length;           // Of a run, in elements.
  Index before, after;  // The elements that would continue a run at each end.
  u32 limit[Axes + 1];

  KILN_FN BoxPart(const BoxOperand<S::rank, S::box>& args, const BoxPlace<S>& place, u8* shared) : args(args) {
    const BoxRuns& runs = args.runs;
    const u32 stepped = place.pick(place.limit, runs.dim) * runs.scale;
    length = stepped - u32(runs.gap);
    const Index earlier = place.pick(place.origin, runs.dim) * runs.scale;
    const Index later = place.pick(place.remaining, runs.dim) * runs.scale - stepped;
    before = runs.is_backward ? later : earlier;
    after = runs.is_backward ? earlier : later;
    const u32 lead = runs.lead + (runs.is_backward ? stepped - runs.scale : 0);
    first = place.offset_of(args.layout) - lead * Index(Op::access() == Access::strided ? runs.step : 1);
    first_shared = shared + runs.shared_byte;
    if constexpr (Op::access() == Access::shifted) first_shared += u32(reinterpret_cast<u64>(at(first))) % 16;
    origin = first_shared + lead * size;
    KILN_UNROLL
    for (int a = 0; a < Axes; ++a) limit[a] = place.pick(place.limit, args.axis[a].dim);
    if constexpr (Axes == 0) limit[0] = 1;
  }

  KILN_FN T* at(Index offset) const { return static_cast<T*>(args.layout.data) + to_signed(offset); }

  // Finds a run, and returns whether this box has it.
  KILN_FN bool find(u32 nth, Index& offset, u8*& shared) const {
    bool exists = true;
    offset = first;
    shared = first_shared;
    KILN_UNROLL
    for (int a = 0; a < Axes; ++a) {
      const u32 coordinate = a == Axes - 1 ? nth : peel(nth, args.axis[a].count);
      exists &= coordinate < limit[a];
      offset += coordinate * Index(args.axis[a].stride);
      shared += coordinate * args.axis[a].pitch;
    }
    return exists;
  }

  template <bool Inward>
  KILN_FN auto stretch(Index offset, u8* shared) const {
    constexpr u32 granule = Inward || Op::access() == Access::packed ? 16 : S::sector;
    Stretch<size, granule, Inward> run(at(offset), shared, length * size);
    if constexpr (Op::access() == Access::packed) {
      run.global = reinterpret_cast<u8*>(at(offset));
      run.shared = shared;
      run.begin = 0;
      run.end = length * size;
    } else if constexpr (Inward) {
      // Whole chunks are read wherever they lie inside the operand.
      if ((Op::is_gapless ? offset - Index(args.runs.lowest) : before) >= run.begin / size) run.begin = 0;
      const u32 missing = (run.round_up(run.end) - run.end) / size;
      if ((Op::is_gapless ? Index(args.runs.end) - offset - length : after) >= missing) run.end = run.round_up(run.end);
    }
    return run;
  }

  // Narrow elements pass through registers, so several are loaded before the first is stored.
  template <bool Inward>
  KILN_FN void copy_elements() const {
    constexpr bool waits = Inward && size < 4;
    constexpr int count = waits ? 8 : Each;
    const auto spacing = u32(args.runs.threads.size);
    KILN_NO_UNROLL
    for (u32 item = threadIdx.x; item < args.runs.count * spacing; item += count / Each * S::threads) {
      T values[count];
      u32 places[count];
      KILN_UNROLL
      for (int n = 0; n < count; ++n) {
        u32 nth_run = item + n / Each * S::threads;
        const u32 column = peel(nth_run, args.runs.threads) + n % Each * spacing;
        Index offset;
        u8* shared;
        const bool exists = find(nth_run, offset, shared) && nth_run < args.runs.count && column < length;
        T* global = at(offset + column * Index(args.runs.step));
        places[n] = exists ? u32(shared - first_shared) + column * size : ~0U;
        if constexpr (waits) {
          values[n] = exists ? *global : T{};
        } else if constexpr (Inward) {
          if (exists) start_copy_to_shared<size>(reinterpret_cast<T*>(shared) + column, global);
        } else {
          if (exists) *global = reinterpret_cast<T*>(shared)[column];
        }
      }
      KILN_UNROLL
      for (int n = 0; n < count; ++n) {
        if (waits && places[n] != ~0U) *reinterpret_cast<T*>(first_shared + places[n]) = values[n];
      }
    }
  }

  template <bool Inward>
  KILN_FN void copy_bulk() const {
    if constexpr (Inward ? !Op::is_read : !Op::is_written) {
      return;
    } else if constexpr (Op::access() == Access::strided) {
      copy_elements<Inward>();
    } else {
      const auto threads = u32(args.runs.threads.size);
      KILN_NO_UNROLL
      for (u32 item = threadIdx.x; item < args.runs.count * threads; item += S::threads) {
        u32 nth_run = item;
        const u32 thread = peel(nth_run, args.runs.threads);
        Index offset;
        u8* shared;
        if (find(nth_run, offset, shared)) stretch<Inward>(offset, shared).copy_bulk(thread, threads);
      }
    }
  }

  template <bool Inward>
  KILN_FN void copy_edges() const {
    if constexpr (Op::access() == Access::shifted && (Inward ? Op::is_read : Op::is_written)) {
      KILN_NO_UNROLL
      for (u32 item = threadIdx.x; item < 2 * args.runs.count; item += S::threads) {
        Index offset;
        u8* shared;
        if (!find(item / 2, offset, shared)) continue;
        const auto run = stretch<Inward>(offset, shared);
        if ((item % 2 == 0 ? run.begin : run.end) % (Inward ? 16 : S::sector) != 0) run.copy_edge(item % 2 == 0);
      }
    }
  }

  struct Mover {
    Linear<u32> byte;
    u8* element;

    KILN_FN Mover(const BoxPart& part, const BoxCursor<S>& at)
        : byte(at, part.args.shared_stride), element(part.origin + i32(byte.value)) {}
    KILN_FN auto run(int k) const { return one_element(reinterpret_cast<T*>(element + i32(k * byte.step)), 0); }
    KILN_FN void advance(int steps) { element += i32(steps * byte.step); }
  };
};

template <class S, class... Ops>
struct BoxMovers : BoxPart<S, Ops>::Mover... {
  template <class Op>
  KILN_FN auto& of() {
    return static_cast<typename BoxPart<S, Op>::Mover&>(*this);
  }

  template <int Steps, class Arguments>
  KILN_FN void compute(const Arguments& args) {
    Fragments<1, typename BoxPart<S, Ops>::Direct...> element[Steps];
    KILN_UNROLL
    for (int k = 0; k < Steps; ++k)
      (element[k].template of<typename BoxPart<S, Ops>::Direct>().load(of<Ops>().run(k)), ...);
    KILN_UNROLL
    for (int k = 0; k < Steps; ++k) {
      args.body(args.faults, element[k].template of<typename BoxPart<S, Ops>::Direct>().argument(0)...);
      (element[k].template of<typename BoxPart<S, Ops>::Direct>().store(of<Ops>().run(k)), ...);
    }
    (of<Ops>().advance(Steps), ...);
  }
};

template <class S, class... Ops>
struct BoxParts : BoxPart<S, Ops>... {
  template <class Op>
  KILN_FN const BoxPart<S, Op>& of() const {
    return *this;
  }
};

template <class S, class Arguments, class... Ops>
KILN_FN void run_exchange(const Arguments& args, List<Ops...> /*operands*/, Grid grid = whole_grid()) {
  __shared__ __align__(16) u8 shared[S::bytes];
  const BoxPlace<S> place(args.space.dim, grid.block);
  const BoxParts<S, Ops...> parts{{args.space.operand[Ops::slot], place, shared}...};
  (parts.template of<Ops>().template copy_bulk<true>(), ...);
  (parts.template of<Ops>().template copy_edges<true>(), ...);
  finish_copies_to_shared();
  __syncthreads();

  KILN_NO_UNROLL
  for (u32 item = threadIdx.x; item < u32(args.space.items); item += S::threads) {
    BoxCursor<S> at(item, args.space.count, place);
    BoxMovers<S, Ops...> movers{{parts.template of<Ops>(), at}...};
    KILN_NO_UNROLL
    for (; at.room > i32((S::steps - 1) * at.spacing); at.room -= S::steps * at.spacing)
      movers.template compute<S::steps>(args);
    KILN_NO_UNROLL
    for (; S::steps > 1 && at.room > 0; at.room -= at.spacing) movers.template compute<1>(args);
  }

  __syncthreads();
  (parts.template of<Ops>().template copy_bulk<false>(), ...);
  (parts.template of<Ops>().template copy_edges<false>(), ...);
}

}  // namespace kiln::device
