// Turns pointwise nodes into the straight-line program of one kernel.
#pragma once

#include <llvm/ADT/ArrayRef.h>
#include <llvm/ADT/DenseMap.h>

#include <vector>

#include "codegen/plan/plan.h"

namespace kiln::detail {

class Planner;

// A node that is used twice is computed once. Nodes that are not pointwise are handed to the planner, and read back
// from scratch.
class Lowering {
 public:
  explicit Lowering(Planner& planner) : planner_(planner) {}

  // The node's value in a compute type.
  ValueId as(const Node& node, DType type);

  // A value that a store turns into the node's value as `dtype`. What is only moved keeps its bits.
  ValueId to_store(const Node& node, DType dtype);

  ValueId input(const View& view);
  // An operand of its own, even if another has the same view.
  ValueId separate_input(const View& view);
  ValueId literal(std::uint32_t value, DType type);
  ValueId convert(ValueId value, DType type);
  ValueId call(std::string_view function, DType type, llvm::ArrayRef<ValueId> arguments);

  [[nodiscard]] DType type_of(ValueId value) const { return program_[value].type; }
  // The kernel's first operands, in order.
  [[nodiscard]] const std::vector<View>& inputs() const { return inputs_; }
  // How many times that one was asked for.
  [[nodiscard]] int uses_of(std::size_t input) const { return input_uses_[input]; }
  // As Op::cost.
  [[nodiscard]] int cost() const { return cost_; }

  // Gives a launch the program, and appends the numbers that it reads.
  void copy_into(Launch& launch) const;

 private:
  ValueId value_of(const Node& node);
  ValueId lower_pointwise(const Node& node);
  ValueId lower_comparison(const Node& node, std::size_t number_at, NumberForm form);
  ValueId select_bits(const Node& node, DType dtype);
  ValueId number(const Node& node, DType type, NumberForm form = NumberForm::value);
  ValueId add(Instruction instruction);

  Planner& planner_;
  std::vector<Instruction> program_;
  std::vector<View> inputs_;
  std::vector<ValueId> input_values_;
  std::vector<int> input_uses_;
  std::vector<std::pair<std::uint32_t, NumberSpec>> numbers_;
  llvm::DenseMap<const Node*, ValueId> values_;
  llvm::DenseMap<const Node*, ValueId> selections_;
  llvm::DenseMap<std::uint64_t, ValueId> conversions_;
  int cost_ = 0;
};

}  // namespace kiln::detail
