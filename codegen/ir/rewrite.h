// Copies programs from kernel to kernel, with changes.
#pragma once

#include <llvm/ADT/STLExtras.h>

#include "codegen/ir/kernel.h"

namespace kiln::detail {

// May add to `to` what is to stand for the value `id`, given that value's arguments there.
using Replace = llvm::function_ref<std::optional<ValueId>(IrKernel& to, ValueId id, llvm::ArrayRef<ValueId> arguments)>;

// Adds the instructions of `from`, with their loads, tables and numbers. Returns what each of its values is in `to`.
std::vector<ValueId> append_program(IrKernel& to, const IrKernel& from, Replace replace = {});

// The kernel with those values replaced.
IrKernel rewritten(const IrKernel& kernel, Replace replace);

// Computes equal values once and unused ones not at all, and orders reductions so that they share their passes.
IrKernel simplified(const IrKernel& kernel);

// Gives each load and store that follows no index the shape of the domain.
IrKernel with_broadcast_views(IrKernel kernel);

// Splits the dimensions of a kernel with such views so that, where it can, that load has a dimension of each stride.
void split_dims(IrKernel& kernel, std::size_t load, Ints strides);

}  // namespace kiln::detail
