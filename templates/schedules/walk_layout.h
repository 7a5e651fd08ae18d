// The constants of a walk.
#pragma once

#include "templates/types.h"

namespace kiln::device {

// How chunks lie in the rows of the innermost dimension.
enum class Rows {
  whole,      // No chunk leaves its row.
  crossed,    // A chunk may run into the next row.
  parted,     // The same, but such a chunk is taken element by element.
  scattered,  // Rows are shorter than a chunk, so each element is located by itself.
  padded,     // Rows count as if they were longer, so that no chunk leaves one. Its last elements may not exist.
  several,    // A chunk is several whole rows, of Length elements each.
};

// A thread takes Chunks chunks of Width elements. These are Spacing apart: 1 for wide accesses, or 32 so that a warp's
// single accesses are contiguous. A Rank of max_rank means that the rank is a launch argument.
template <class IndexType, int Rank, int Threads, int Chunks, int Width, int Spacing, Rows TheRows, int Length = 1>
struct Walk {
  using Index = IndexType;
  using Edge = Walk<Index, Rank, Threads, 1, 1, 1, Rows::whole>;
  enum : int {
    rank = Rank,
    threads = Threads,
    chunks = Chunks,
    width = Width,
    spacing = Spacing,
    length = Length,
  };
  static KILN_FN constexpr Rows rows() { return TheRows; }
};

}  // namespace kiln::device
