// The box of the exchange schedule: the one that fits in shared memory and moves its operands at the least cost.
#pragma once

#include <optional>

#include "codegen/plan/transpose/tile_box.h"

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

struct ExchangeBox {
  IntList extents;
  IntList reaches;  // Larger than the extent where boxes overlap.
  llvm::SmallVector<std::optional<BoxRuns>, 4> runs;
  std::optional<std::size_t> overlapped;  // The output that boxes overlap for.
  double cost = 0;                        // Of the whole space, in bytes that could have been moved instead.
};

std::optional<ExchangeBox> choose_exchange_box(const Space& space);

// As ExchangeBox::cost, for any box.
double cost_of_box(const Space& space, const IntList& extents);

}  // namespace kiln::detail
