// Builds one kernel, and turns the pointwise nodes that it reads into its program.
#pragma once

#include <llvm/ADT/DenseMap.h>

#include "codegen/lower/sources.h"

namespace kiln::detail {

// A node that is used twice is computed once. One that is in memory is loaded.
class KernelBuilder {
 public:
  KernelBuilder(const Sources& sources, std::string_view name) : kernel{.name = name}, sources_(sources) {}

  // The node's value in a compute type.
  ValueId as(const Node& node, DType type);
  // In the node's compute type, or in its own dtype where that is exact.
  ValueId value_of(const Node& node);
  // A value that a store turns into the node's value as `dtype`. What is only moved keeps its bits.
  ValueId to_store(const Node& node, DType dtype);

  ValueId convert(ValueId value, DType type);
  [[nodiscard]] DType type_of(ValueId value) const { return kernel.program.type_of(value); }

  // Gives up the kernel, with that as its one store.
  IrKernel finish(Ints domain, ValueId result, const View& out, Mapping mapping = Mapping::element);

  IrKernel kernel;

 private:
  ValueId lower_pointwise(const Node& node);
  ValueId lower_argument(const Node& node, std::size_t i);
  ValueId lower_comparison(const Node& node, std::size_t number_at, NumberForm form);
  ValueId sign_power(const Node& exponent, ValueId base, ValueId power);
  ValueId select_bits(const Node& node, DType dtype);
  ValueId number(const Node& node, DType type, NumberForm form = NumberForm::value);

  const Sources& sources_;
  llvm::SmallDenseMap<const Node*, ValueId, 8> values_, selections_;
  llvm::SmallDenseMap<std::uint64_t, ValueId, 8> conversions_;
};

}  // namespace kiln::detail
