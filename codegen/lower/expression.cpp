#include "codegen/lower/expression.h"

#include "codegen/graph/pointwise_ops.h"

namespace kiln::detail {
namespace {

// The device function of a node.
std::string_view function_of(const Node& node) {
  const Form form = node.op->form;
  if (form == Form::gelu && node.options.choice.value_or(0) != 0) return "gelu_tanh";
  if (form == Form::clamp && !(node.arguments[1] && node.arguments[2]))
    return node.arguments[1] ? "maximum" : "minimum";
  if (form == Form::power && kind_of(node.dtype) == Kind::floating && node.argument(1).is(Family::number))
    return "pow_by_number";
  return node.op->name;
}

}  // namespace

ValueId KernelBuilder::number(const Node& node, DType type, NumberForm form) {
  return kernel.number({type, form}, {sources_.call.slot_of(node)});
}

ValueId KernelBuilder::convert(ValueId value, DType type) {
  const auto [known, is_new] =
      conversions_.try_emplace(std::uint64_t{value} << 8 | static_cast<std::uint64_t>(type), 0);
  if (is_new) known->second = kernel.convert(value, type);
  return known->second;
}

IrKernel KernelBuilder::finish(Ints domain, ValueId result, const View& out, Mapping mapping) {
  kernel.domain.assign(domain.begin(), domain.end());
  kernel.store(result, out, mapping);
  return std::move(kernel);
}

ValueId KernelBuilder::as(const Node& node, DType type) {
  return node.is(Family::number) ? number(node, type) : convert(value_of(node), type);
}

ValueId KernelBuilder::value_of(const Node& node) {
  if (node.is(Family::number)) return number(node, exact_dtype(node.number()));
  if (const auto known = values_.find(&node); known != values_.end()) return known->second;
  if (sources_.has(node)) return values_[&node] = kernel.load(sources_.view_of(node));
  const ValueId value = lower_pointwise(node);
  kernel.program.instructions[value].cost += cost_of(node);
  return values_[&node] = value;
}

ValueId KernelBuilder::lower_pointwise(const Node& node) {
  const Op& op = *node.op;
  const DType type = compute_type(node.operand_dtype);
  if (op.form == Form::cast) return convert(value_of(node.argument(0)), node.dtype);
  for (std::size_t i = 0; i < node.arguments.size() && node.arguments.size() == 2; ++i) {
    if (!node.arguments[i]->is(Family::number)) continue;
    const NumberForm form = form_of_number(op, i, type, node.argument(1 - i));
    if (form == NumberForm::threshold || form == NumberForm::compared) return lower_comparison(node, i, form);
  }
  llvm::SmallVector<ValueId, 4> arguments;
  for (std::size_t i = 0; i < node.arguments.size(); ++i) {
    if (node.arguments[i]) arguments.push_back(lower_argument(node, i));
  }
  const ValueId result = kernel.call(function_of(node), compute_type(node.dtype), arguments);
  const bool is_real_power = op.form == Form::power && kind_of(type) == Kind::floating;
  return is_real_power ? sign_power(node.argument(1), arguments[0], result) : result;
}

ValueId KernelBuilder::lower_argument(const Node& node, std::size_t i) {
  const Op& op = *node.op;
  const Node& argument = node.argument(i);
  const DType type = compute_type(node.operand_dtype);
  if (i == 0 && op.typing == Typing::selected) return as(argument, DType::boolean);
  if (argument.is(Family::number)) {
    const NumberForm form = i == 1 ? form_of_number(op, i, type, node.argument(0)) : NumberForm::value;
    return number(argument, form == NumberForm::exponent ? DType::i64 : type, form);
  }
  // A weak tensor is compared as a number is.
  const bool is_rounded = op.result == Result::boolean && argument.dtype != node.operand_dtype;
  return is_rounded ? convert(as(argument, node.operand_dtype), type) : as(argument, type);
}

// A large integer exponent is even once it is a float.
ValueId KernelBuilder::sign_power(const Node& exponent, ValueId base, ValueId power) {
  const DType type = type_of(power);
  if (exponent.is(Family::number))
    return kernel.call("with_odd_sign", type, {power, base, number(exponent, DType::boolean, NumberForm::parity)});
  if (kind_of(exponent.dtype) != Kind::integer) return power;
  const ValueId last_bit =
      kernel.call("bitwise_and", exponent.dtype, {value_of(exponent), kernel.literal(1, exponent.dtype)});
  return kernel.call("with_odd_sign", type, {power, base, convert(last_bit, DType::boolean)});
}

// Integers are compared with a number exactly, whatever its range or fraction. A small float and the number are both
// rounded to its dtype, as in PyTorch.
ValueId KernelBuilder::lower_comparison(const Node& node, std::size_t number_at, NumberForm form) {
  const Node& tensor = node.argument(1 - number_at);
  ValueId left = value_of(tensor);
  ValueId right = number(node.argument(number_at), tensor.dtype, form);
  if (form == NumberForm::threshold) {
    left = kernel.call("excess_over", DType::f32, {left, right});
    right = kernel.literal(0, DType::f32);
  } else {
    left = convert(convert(left, tensor.dtype), DType::f32);
  }
  return kernel.call(node.op->name, DType::boolean, {number_at == 1 ? left : right, number_at == 1 ? right : left});
}

ValueId KernelBuilder::to_store(const Node& node, DType dtype) {
  if (node.is(Family::number)) return number(node, dtype);
  if (sources_.has(node)) return value_of(node);
  if (node.dtype == dtype && node.op->form == Form::cast) return value_of(node.argument(0));
  if (node.dtype == dtype && node.op->typing == Typing::selected && is_small_float(dtype))
    return select_bits(node, dtype);
  return value_of(node);
}

// Choosing between small floats as they are stored saves two conversions, and keeps an e5m2 infinity.
ValueId KernelBuilder::select_bits(const Node& node, DType dtype) {
  if (const auto known = selections_.find(&node); known != selections_.end()) return known->second;
  const auto branch = [&](const Node& chosen) {
    return convert(
        chosen.dtype == dtype || chosen.is(Family::number) ? to_store(chosen, dtype) : as(chosen, compute_type(dtype)),
        dtype);
  };
  const ValueId value = kernel.call(
      "where", dtype, {as(node.argument(0), DType::boolean), branch(node.argument(1)), branch(node.argument(2))}, 1);
  return selections_[&node] = value;
}

IrKernel lower_map(const Sources& sources, const Node& value, const View& out) {
  KernelBuilder builder(sources, value.is(Family::number) ? "fill" : sources.has(value) ? "copy" : value.op->name);
  return builder.finish(out.shape, builder.to_store(value, out.dtype), out);
}

}  // namespace kiln::detail
