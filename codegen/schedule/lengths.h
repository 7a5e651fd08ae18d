// What lengths add to a stage: see templates/lengths.h.
#pragma once

#include "codegen/schedule/choose.h"

namespace kiln::detail {

// The operands that hold the kernel's lengths, and the counters of their coordinates.
struct LengthSlots {
  llvm::SmallVector<std::size_t, 2> values, coordinates;
  bool limits_columns = false;

  explicit LengthSlots(const IrKernel& kernel);
};

// Gives it its record, and fewer blocks than pieces if those can be skipped.
void add_lengths(Stage& stage, const IrKernel& kernel, const Target& target);

}  // namespace kiln::detail
