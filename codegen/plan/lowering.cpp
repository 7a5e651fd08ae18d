#include "codegen/plan/lowering.h"

#include "codegen/call/pointwise_ops.h"
#include "codegen/plan/planner.h"

namespace kiln::detail {
namespace {

using Code = Instruction::Code;

// The device function of a node, where that is not simply its op's name.
std::string_view function_of(const Node& node) {
  const std::string_view name = node.op->name;
  if (name == "gelu" && node.options.choice.value_or(0) != 0) return "gelu_tanh";
  if (name == "clamp" && !(node.arguments[1] && node.arguments[2])) return node.arguments[1] ? "maximum" : "minimum";
  if (name == "pow" && kind_of(node.dtype) == Kind::floating && node.argument(1).is(Family::number))
    return "pow_by_number";
  return name;
}

// Wide and complex arithmetic takes several instructions for each of f32's.
int cost_factor(DType type) { return kind_of(type) == Kind::complex ? 8 : type == DType::f64 ? 2 : 1; }

}  // namespace

ValueId Lowering::add(Instruction instruction) {
  program_.push_back(std::move(instruction));
  return static_cast<ValueId>(program_.size() - 1);
}

ValueId Lowering::input(const View& view) {
  // A general kernel must also serve calls in which these are different tensors, unless there are too many for that.
  if (planner_.mode() == PlanMode::tuned || planner_.call().tensor_leaves().size() > max_operands + 1) {
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      const View& known = inputs_[i];
      if (known.place == view.place && known.dtype == view.dtype && known.shape == view.shape &&
          known.strides == view.strides) {
        ++input_uses_[i];
        return input_values_[i];
      }
    }
  }
  return separate_input(view);
}

ValueId Lowering::separate_input(const View& view) {
  input_values_.push_back(add({Code::input, view.dtype, {}, {static_cast<std::uint32_t>(inputs_.size())}}));
  inputs_.push_back(view);
  input_uses_.push_back(1);
  return input_values_.back();
}

ValueId Lowering::literal(std::uint32_t value, DType type) { return add({Code::literal, type, {}, {value}}); }

ValueId Lowering::number(const Node& node, DType type, NumberForm form) {
  numbers_.push_back({planner_.call().slot_of(node), {type, form}});
  return add({Code::number, type, {}, {static_cast<std::uint32_t>(numbers_.size() - 1)}});
}

ValueId Lowering::convert(ValueId value, DType type) {
  if (type_of(value) == type) return value;
  const auto [known, is_new] =
      conversions_.try_emplace(std::uint64_t{value} << 8 | static_cast<std::uint64_t>(type), 0);
  if (is_new) known->second = add({Code::convert, type, {}, {value}});
  return known->second;
}

ValueId Lowering::call(std::string_view function, DType type, llvm::ArrayRef<ValueId> arguments) {
  return add({Code::call, type, function, {arguments.begin(), arguments.end()}});
}

ValueId Lowering::as(const Node& node, DType type) {
  return node.is(Family::number) ? number(node, type) : convert(value_of(node), type);
}

// In the node's compute type, or in its own dtype where that is exact.
ValueId Lowering::value_of(const Node& node) {
  if (node.is(Family::number)) return number(node, exact_dtype(node.number()));
  if (const auto known = values_.find(&node); known != values_.end()) return known->second;
  const ValueId value = node.is(Family::pointwise) ? lower_pointwise(node) : input(planner_.materialize(node));
  return values_[&node] = value;
}

ValueId Lowering::lower_pointwise(const Node& node) {
  const Op& op = *node.op;
  const DType type = compute_type(node.operand_dtype);
  cost_ += op.cost * cost_factor(type);
  if (op.name == "cast") return convert(value_of(node.argument(0)), node.dtype);
  llvm::SmallVector<ValueId, 4> arguments;
  for (std::size_t i = 0; i < node.arguments.size() && node.arguments.size() == 2; ++i) {
    if (!node.arguments[i]->is(Family::number)) continue;
    const NumberForm form = form_of_number(op, i, type, node.argument(1 - i));
    if (form == NumberForm::threshold || form == NumberForm::compared) return lower_comparison(node, i, form);
  }
  for (std::size_t i = 0; i < node.arguments.size(); ++i) {
    if (!node.arguments[i]) continue;
    const Node& argument = node.argument(i);
    const NumberForm form =
        argument.is(Family::number) && i == 1 ? form_of_number(op, i, type, node.argument(0)) : NumberForm::value;
    if (form != NumberForm::value) {
      arguments.push_back(number(argument, form == NumberForm::exponent ? DType::i64 : type, form));
    } else if (op.result == Result::boolean && is_small_float(node.operand_dtype) &&
               argument.dtype != node.operand_dtype) {
      arguments.push_back(convert(as(argument, node.operand_dtype), type));
    } else {
      arguments.push_back(as(argument, i == 0 && op.typing == Typing::selected ? DType::boolean : type));
    }
  }
  const ValueId result = call(function_of(node), compute_type(node.dtype), arguments);
  if (op.name != "pow" || kind_of(type) != Kind::floating) return result;
  const Node& exponent = node.argument(1);
  if (exponent.is(Family::number))
    return call("with_odd_sign", type, {result, arguments[0], number(exponent, DType::boolean, NumberForm::parity)});
  if (kind_of(exponent.dtype) != Kind::integer) return result;
  const ValueId last_bit = call("bitwise_and", exponent.dtype, {value_of(exponent), literal(1, exponent.dtype)});
  return call("with_odd_sign", type, {result, arguments[0], convert(last_bit, DType::boolean)});
}

// Integers are compared with a number exactly, whatever its range or fraction. A small float and the number are both
// rounded to its dtype, as in PyTorch.
ValueId Lowering::lower_comparison(const Node& node, std::size_t number_at, NumberForm form) {
  const Node& tensor = node.argument(1 - number_at);
  ValueId left = value_of(tensor);
  ValueId right = number(node.argument(number_at), tensor.dtype, form);
  if (form == NumberForm::threshold) {
    left = call("excess_over", DType::f32, {left, right});
    right = literal(0, DType::f32);
  } else {
    left = convert(convert(left, tensor.dtype), DType::f32);
  }
  return call(node.op->name, DType::boolean, {number_at == 1 ? left : right, number_at == 1 ? right : left});
}

ValueId Lowering::to_store(const Node& node, DType dtype) {
  if (node.is(Family::number)) return number(node, dtype);
  if (node.dtype == dtype && node.op->name == "cast") return value_of(node.argument(0));
  if (node.dtype == dtype && node.op->name == "where" && is_small_float(dtype)) return select_bits(node, dtype);
  return value_of(node);
}

// Choosing between small floats as they are stored saves two conversions, and keeps an e5m2 infinity.
ValueId Lowering::select_bits(const Node& node, DType dtype) {
  if (const auto known = selections_.find(&node); known != selections_.end()) return known->second;
  const auto branch = [&](const Node& chosen) {
    return convert(
        chosen.dtype == dtype || chosen.is(Family::number) ? to_store(chosen, dtype) : as(chosen, compute_type(dtype)),
        dtype);
  };
  ++cost_;
  const ValueId value =
      call("where", dtype, {as(node.argument(0), DType::boolean), branch(node.argument(1)), branch(node.argument(2))});
  return selections_[&node] = value;
}

void Lowering::copy_into(Launch& launch) const {
  launch.spec.program = program_;
  launch.spec.numbers.clear();
  for (const auto& [slot, spec] : numbers_) {
    launch.spec.numbers.push_back(spec);
    launch.arguments.append_number(slot, spec.dtype, spec.form);
  }
}

}  // namespace kiln::detail
