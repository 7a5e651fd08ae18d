// The steps that fusion is made of. Each has a file of its name. Their kernels have elements, and broadcast views.
#pragma once

#include "codegen/ir/kernel.h"
#include "codegen/schedule/target.h"

namespace kiln::detail {

// A kernel, or why there is none.
struct Attempt {
  std::optional<IrKernel> kernel;
  std::string_view why = {};
};

// A gather as a plain kernel, with a check and lookups in place of its index.
std::optional<IrKernel> with_lookups(const IrKernel& gather);

// One plain kernel for two, in which `second` takes what it reads of `first` from registers. A point of one is the
// point of the other at which the two views have the same element.
Attempt merge(IrKernel first, const View& of_first, IrKernel second, View of_second);

// A map that computes one store of a plain kernel, from that kernel's inputs and from values of its rows.
struct Recipe {
  IrKernel map;
  IrKernel source;  // The kernel, which now also stores those values.
};
std::optional<Recipe> recipe_for(const IrKernel& kernel, std::size_t store, Pipeline& pipeline);

// The reader, which runs the map wherever it read the map's buffer.
Attempt recompute(IrKernel reader, const IrKernel& map);

// Whether that is quicker than storing the buffer for so many readers. Without it, the source may have nothing to do.
bool pays_to_recompute(const IrKernel& reader, const IrKernel& map, std::size_t readers, bool frees_source);

// The fused kernel, unless it is too large, or its schedule would be slower than those of its parts.
Attempt review(IrKernel fused, llvm::ArrayRef<const IrKernel*> parts, const Target& target);

}  // namespace kiln::detail
