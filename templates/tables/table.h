// A whole tensor that a kernel indexes: a user's T table[], or the input of a fused gather or cat.
#pragma once

#include "templates/counter.h"
#include "templates/tables/element.h"
#include "templates/tables/shared_load.h"
#include "templates/tables/thread_state.h"

#ifdef __CUDACC__
#define KILN_UNROLL_SHORT _Pragma("unroll 8")
#else
#define KILN_UNROLL_SHORT
#endif

namespace kiln::device {

// What is known of a table when its kernel is compiled. A dimension of -1 is none.
//   Unit       the dimension with a stride of 1
//   UnitSize   its size, or 0 if that is an argument
//   Lined      the dimension that probably follows the column. It has no gaps, and each Columns steps along it make an
//              aligned vector. If it CoversColumn, it is as long as the column's own
template <class OffsetType, int Rank, int Unit, int UnitSize, int Lined, int Columns, bool MayBeEmpty,
          bool CoversColumn = true>
struct TableLayout {
  using Offset = OffsetType;
  enum : int {
    rank = Rank,
    unit = Unit,
    unit_size = UnitSize,
    lined = Lined,
    columns = Columns,
    lined_stride = Lined == Unit ? 1 : UnitSize,
  };
  enum : bool {
    may_be_empty = MayBeEmpty,
    covers_column = CoversColumn,
  };
};

// Argument is the parameter's place in the signature. Width is that of its HeldStores, or 0 if it is only read.
//
// An access has no branch: a bad index is confined to the table and noted, and what is loaded is then dropped. So the
// compiler finds what a chunk's elements have in common,
// and loads a vector once for all of them.
template <int Argument, class Stored, class Value, class Layout, Bounds Mode, int Width>
struct Table {
  using Offset = typename Layout::Offset;
  const TableArguments<Layout::rank>& args;
  TableRun run;
  HeldStores<Stored, Value, (Width > 0 ? Width : 1)>* held = nullptr;
  u32* reached = nullptr;

  // A dimension that isn't there has size 1.
  KILN_FN i64 size(int dim) const {
    const int d = dim < 0 ? dim + Layout::rank : dim;
    return d >= 0 && d < Layout::rank ? i64(size_of(d)) : 1;
  }

  template <class... Indices>
  KILN_FN auto operator()(const Indices&... indices) const {
    static_assert(sizeof...(Indices) == Layout::rank, "a table takes one index for each dimension of its tensor");
    static_assert(((is_integer<Plain<Indices>> || is_same<Plain<Indices>, bool>)&&...), "an index must be an integer");
    if (reached != nullptr) *reached = 1;
    Spot spot;
    int dim = 0;
    (step(Plain<Indices>(indices), dim++, spot), ...);
    Stored stored = Layout::may_be_empty && !spot.usable ? Stored{} : read(spot);
    if constexpr (Width > 0) {
      constexpr u64 bit = u64(1) << Argument;
      Trace* const trace = run.trace;
      if (trace != nullptr && (trace->written_tables & bit) != 0) trace->may_see_effects = true;
      const i64 offset = to_signed(spot.vector) + i64(to_signed(spot.within + spot.step() * Layout::lined_stride));
      const int lane = run.column.lane;
      if (held != nullptr && spot.usable) stored = held->seen(lane, offset, stored);
      const bool has_effect = spot.usable && run.effects == Effects::real;
      return TableElement<Stored, Value, Width>{
          convert<Value>(stored), data(), offset, spot.usable, has_effect, held, lane, trace, bit};
    } else {
      return convert<Value>(stored);
    }
  }

 private:
  // Where an element lies: `along` steps of the lined dimension and `within` more elements past an aligned vector.
  struct Spot {
    Offset vector = 0, along = 0, within = 0;
    bool usable = true;
    bool is_in_vector = false;
    bool is_below = false, is_above = false;  // It is clamped, to the vector's first or last step.

    KILN_FN Offset step() const { return is_below ? 0 : is_above ? Layout::columns - 1 : along; }
  };

  KILN_FN Stored* data() const { return static_cast<Stored*>(args.data); }

  KILN_FN Offset size_of(int dim) const {
    return dim == Layout::unit && Layout::unit_size > 0 ? Layout::unit_size : Offset(args.dim[dim].size);
  }

  KILN_FN Stored read(const Spot& spot) const {
    constexpr int stride = Layout::lined_stride;
    constexpr int count = vector_alignment(Layout::columns * stride * sizeof(Stored)) / sizeof(Stored);
    const Stored* vector = data() + to_signed(spot.vector);
    const auto element = [&](Offset step) { return spot.within + step * stride; };
    if constexpr (is_nibble<Stored> && Layout::may_be_empty) {
      return read_nibble(vector + element(spot.step()));
    } else if constexpr (Width > 0 || Layout::may_be_empty) {
      const Stored loaded = vector[element(spot.step())];
      return spot.usable ? loaded : Stored{};
    } else if constexpr (Layout::lined >= 0) {
      if (!spot.is_in_vector) return load_among<1>(vector, element(spot.along), spot.usable, run.after_wait);
      const auto at = [&](Offset step) {
        return load_among<count>(vector, element(step), spot.usable, run.after_wait);
      };
      const Stored own = at(spot.along);
      if constexpr (Mode != Bounds::clamp) return own;
      const Stored first = at(0), last = at(Layout::columns - 1);
      return spot.is_below ? first : spot.is_above ? last : own;
    } else {
      return load_among<1>(vector, 0U, spot.usable, run.after_wait);
    }
  }

  template <class Index>
  KILN_FN void step(Index index, int dim, Spot& spot) const {
    const Offset size = size_of(dim);
    bool usable = true;
    if (dim == Layout::lined && run.column.is_aligned) {
      using Widened = If<is_signed<Index> || (sizeof(Index) < 8), i64, u64>;
      usable = step_along_column(Widened(index), spot);
    } else if (const Offset at = confine(index, dim, usable); dim == Layout::lined) {
      spot.along = at;
    } else if (dim == Layout::unit) {
      (Layout::lined >= 0 ? spot.within : spot.vector) += at;
    } else {
      spot.vector += at * Offset(args.dim[dim].stride);
    }
    if (Layout::may_be_empty) usable &= size > 0;
    spot.usable &= usable;
    if (Mode != Bounds::skip && Mode != Bounds::unchecked)
      run.fault.note(!usable & (run.effects == Effects::real), Argument, dim, index, i64(size));
  }

  // This is right for any index. Where that is the column plus a constant, the compiler is left with a constant place
  // in a vector that the chunk's elements share, and for the chunk's own vector with no check.
  template <class Index>
  KILN_FN bool step_along_column(Index index, Spot& spot) const {
    const u64 ahead = u64(index) - u64(run.column.first);
    const bool is_own = Layout::covers_column && ahead < Layout::columns;
    const auto start = Index(u64(index) - ahead % Layout::columns);
    bool usable = true;
    const Offset at = confine<Layout::columns>(start, Layout::lined, usable);
    spot.vector += (is_own ? Offset(run.column.first) : at) * Layout::lined_stride;
    spot.along = Offset(ahead % Layout::columns);
    spot.is_in_vector = true;
    if constexpr (Mode == Bounds::clamp) {
      spot.is_below = !is_own && is_signed<Index> && i64(start) < 0;
      spot.is_above = !is_own && u64(start) >= size_of(Layout::lined);
    }
    return usable | is_own;
  }

  // The index is a multiple of Step, and so are the size and the result. An unchecked one is confined too: a run may be
  // made up, and the compiler may take a shared load out from under its condition.
  template <int Step = 1, class Index>
  KILN_FN Offset confine(Index index, int dim, bool& usable) const {
    const Offset size = size_of(dim);
    const bool is_inside = If<sizeof(Index) <= 4, Offset, u64>(index) < size;
    if constexpr (Mode == Bounds::clamp) {
      const Offset edge = is_signed<Index> && i64(index) < 0 ? 0 : size - Step;
      return is_inside ? Offset(index) : edge;
    } else if constexpr (Mode == Bounds::wrap) {
      return wrapped(index, dim, size);
    } else {
      usable = is_inside || Mode == Bounds::unchecked;
      return Offset(index) < size - Step ? Offset(index) : size - Step;
    }
  }

  template <class Index>
  KILN_FN Offset wrapped(Index index, int dim, Offset size) const {
    const bool is_short = is_signed<Index> ? i64(index) == i32(index) : u64(index) == (u32(index) & 0x7fffffff);
    if (sizeof(Offset) > 4 || !is_short) return Offset(check_index<Bounds::wrap, false>(index, i64(size)).value);
    const u32 sign = u32(i32(index) >> 31);
    const u32 magnitude = u32(index) ^ sign;
    const u32 turns = (__umulhi(magnitude, args.dim[dim].magic) + magnitude) >> args.dim[dim].shift;
    return ((magnitude - turns * size) ^ sign) + (size & sign);
  }
};

}  // namespace kiln::device
