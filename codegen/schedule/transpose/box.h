// The box of the iteration space that a block transposes: the one that fits, and moves its operands at the least cost.
#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

#include <optional>

#include "codegen/schedule/target.h"
#include "codegen/schedule/transpose/operand_order.h"

namespace kiln::detail {

// An operand's part of a box, as evenly stepping runs in shared memory.
struct BoxRuns {
  DimList dims;             // Those that make a run. All but the last are whole.
  DimList axes;             // Those that the runs are lined up along.
  IntList pitches;          // In bytes, for each axis.
  std::int64_t step = 1;    // Between the elements of a run, in global memory.
  std::int64_t scale = 1;   // Elements for each step along dims.back().
  std::int64_t gap = 0;     // Those at the end of such a step that aren't the operand's. A run ends before one.
  std::int64_t length = 1;  // In elements.
  std::int64_t count = 1;
  std::int64_t bytes = 0;  // Of shared memory.
  // Packed if all runs are whole, aligned chunks; shifted if they are contiguous; otherwise strided.
  AccessKind access = AccessKind::strided;
  bool cuts_sectors = false;
};

struct Box {
  IntList extents;
  llvm::SmallVector<std::optional<BoxRuns>, 4> runs;
  double count = 1;  // Of such boxes in the space.
  double cost = 0;   // Of the whole space, in bytes that could have been moved instead.
};

// Each gives nothing if no box fits. An exchange holds the box's runs, and a tile whatever `fits` allows.
std::optional<Box> choose_exchange_box(const Space& space, const Target& target);
std::optional<Box> choose_tile_box(const Space& space, llvm::function_ref<bool(const IntList& extents)> fits);

}  // namespace kiln::detail
