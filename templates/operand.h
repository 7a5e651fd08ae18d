// What a kernel knows about one of its operands when it is compiled.
#pragma once

#include "templates/types.h"

namespace kiln::device {

enum class Role { in, out, inout };

enum class Access {
  packed,     // Contiguous and aligned: one access.
  shifted,    // Contiguous, narrow and misaligned: the aligned words around it, shifted into place.
  broadcast,  // The same element throughout.
  strided,    // Element by element.
  counter,    // No memory: the offset itself is the value.
  nibbles,    // No operand has it: one of four bits that is packed is loaded so.
};

// Traits of an operand, which combine with |.
enum : int {
  plain = 0,
  reversed = 1,       // Contiguous, but toward lower addresses.
  gapless = 2,        // Its rows follow each other, so a chunk may run from one into the next.
  indexed = 4,        // An index adds to its offset.
  per_row = 8,        // It has one element for each row of a row kernel.
  converted = 16,     // Several passes read it, so it is converted once, as it is loaded.
  reloaded = 32,      // Rows share it, so a row that is held takes it from the cache when it is needed.
  staged = 64,        // It goes through shared memory.
  evict_first = 128,  // It is not needed again, and other data has more use for the cache.
  per_column = 256,   // Its values are summed over rows, and only the sums are stored.
};

// Stored is the type in memory, and Value the type that the body sees.
template <int Slot, Role TheRole, class StoredType, class ValueType, Access TheAccess, int Traits = plain>
struct Operand {
  using Stored = StoredType;
  using Value = ValueType;
  enum : int { slot = Slot, group = 0 };
  static KILN_FN constexpr Access access() { return TheAccess; }
  enum : bool {
    is_read = TheRole != Role::out,
    is_written = TheRole != Role::in,
    is_reversed = (Traits & reversed) != 0,
    is_gapless = (Traits & gapless) != 0,
    is_per_row = (Traits & per_row) != 0,
    is_per_column = (Traits & per_column) != 0,
    is_converted = (Traits & converted) != 0,
    is_staged = (Traits & staged) != 0,
    is_reloaded = (Traits & reloaded) != 0,
    evicts_first = (Traits & evict_first) != 0,
    is_indexed = (Traits & indexed) != 0,
  };
};

// @when Grouped
// It has a value for each group of Size columns. Number is its place among such operands, and Rank dimensions count its
// groups.
template <class Op, int Size, int Number, int Rank>
struct Grouped : Op {
  enum : int { group = Size, group_number = Number, group_rank = Rank };
};
// @end

}  // namespace kiln::device
