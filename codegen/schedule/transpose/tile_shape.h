// The shape of a tile: a box of the iteration space in which every operand has long contiguous runs.
#pragma once

#include <optional>
#include <vector>

#include "codegen/schedule/transpose/box.h"

namespace kiln::detail {

// An operand's elements in a box, as rows that step evenly.
struct TileRows {
  DimList run;              // The dimensions that make a row. All but the last are whole.
  DimList others;           // The rest that it moves along within the box.
  std::int64_t scale = 1;   // Elements of a row for each step along run.back().
  std::int64_t length = 1;  // Elements of a row.
  std::int64_t count = 1;
};

TileRows rows_in_box(const Space& space, const Operand& operand, const IntList& extents);

struct TileShape {
  std::size_t along = 0;  // The dimension that threads compute along.
  IntList extents;
  double cost = 0;  // As Box::cost.
  int capacity = 0;
  int threads = 0;
  // For each operand, the widest chunk that it may be staged in, or 0 if it is accessed directly.
  std::vector<int> staged_width;
  int compute_width = 1;  // The widest chunk that threads may compute.
};

// Nothing if no box fits in shared memory.
std::optional<TileShape> choose_tile_shape(const Space& space, const Target& target);

}  // namespace kiln::detail
