// The counters that a program reads: operands with no memory, which give an element's position or one of its
// coordinates.
#pragma once

#include "templates/divide.h"
#include "templates/fragment.h"

namespace kiln::device {

// The value is in two parts, so that the compiler sees what a chunk's elements share.
struct Count {
  i64 first;  // That of the chunk's first element.
  i64 ahead;
  int lane;  // The element's place in its chunk.
  bool is_aligned;
  bool is_in_fours;

  KILN_FN i64 value() const { return first + ahead; }
  // A multiple of four that the value is most often a constant ahead of.
  KILN_FN i64 anchor() const { return is_in_fours ? first : 0; }
};

// Its values have at most Bits bits. With 32 the two parts are added as that, which is cheaper where nothing needs
// them. Unless Step is -1, a chunk's element k is ahead of the first by k % Period * Step + k / Period * Jump. If it
// IsAligned, the first is a multiple of the number of values in a chunk.
template <int Slot, int Bits, int Step = -1, int Period = 1, int Jump = 0, bool IsAligned = false>
struct Counter : Operand<Slot, Role::in, u8, Count, Access::counter> {};

template <int Slot, int Bits, int Step, int Period, int Jump, bool IsAligned, int Width>
struct Loaded<Counter<Slot, Bits, Step, Period, Jump, IsAligned>, Width, Access::counter> {
  i64 first[Step < 0 ? Width : 1];

  template <class Run>
  KILN_FN void load(const Run& run) {
    using Enough = Unsigned<(Bits <= 32 ? 4 : 8)>;
    KILN_UNROLL
    for (int k = 0; k < (Step < 0 ? Width : 1); ++k)
      first[k] = i64((Enough(reinterpret_cast<u64>(run.data)) + Enough(run.offset(k))) & Enough((u64(1) << Bits) - 1));
  }
  KILN_FN Count get(int k) const {
    if (Step < 0) return {first[k], 0, k};
    // It counts along rows that a chunk holds whole.
    if (Width > 1 && Step == 1 && Jump == 0) return {0, k % Period, k};
    const int ahead = k % Period * Step + k / Period * Jump;
    if (Bits == 32) return {u32(first[0]) + ahead, 0, k};
    return {first[0], ahead, k, IsAligned && Width > 1, IsAligned && Step == 1 && Jump == 1 && Width % 4 == 0};
  }
};

}  // namespace kiln::device
