// Turns Python's values into the nodes of a call, and queues calls.
#include <algorithm>

#include "core/text.h"
#include "python/src/bindings.h"
#include "python/src/live_call.h"
#include "python/src/origin.h"
#include "runtime/context_state.h"

namespace kiln::python {
namespace {

// It gets the kernels that a live call would.
void plan_only(const detail::Node& root, Target target) {
  const auto asks_for_determinism = [](const detail::TensorData* tensor) {
    return origin_of(*tensor).is_pytorchs() && PyTorch::get().is_deterministic();
  };
  const bool deterministic = target.is_deterministic() ||
                             std::ranges::any_of(detail::Call(root, target.bounds()).tensors(), asks_for_determinism);
  detail::Access::state(target.context->context).run({root, target.bounds(), deterministic}, nullptr);
}

}  // namespace

detail::NodePtr try_operand(nb::handle value, Slot slot) {
  if (const Library* library = Library::known(value.type())) return detail::leaf(library->take(value, slot));
  if (const auto number = number_from(value, slot)) return detail::leaf(*number);
  if (const Expr* expr = nullptr; !value.is_none() && nb::try_cast(value, expr, false))
    return detail::Access::node(*expr);
  // NumPy's scalars are numbers, whatever else they can do.
  if (nb::hasattr(value, "item") && !nb::hasattr(value.type(), "__len__")) {
    if (const auto number = number_from(value.attr("item")(), slot)) return detail::leaf(*number);
  }
  const Library* library = nb::isinstance<Expr>(value) ? nullptr : Library::of(value.type());
  return library != nullptr ? detail::leaf(library->take(value, slot)) : nullptr;
}

detail::NodePtr given_operand(nb::handle value, Slot slot) {
  detail::NodePtr node = try_operand(value, slot);
  if (!node) refuse_type(slot, value, "an array, a number or an Expr");
  return node;
}

detail::NodePtr gathering(const detail::Op& name, detail::Arguments values) {
  return std::make_shared<detail::Node>(name, std::move(values), detail::Options(), DType::f32, Dims());
}

detail::NodePtr operand_from(nb::handle value, Slot slot) {
  if (is_list(value) && slot.op == "assign")
    refuse_type(slot, value, "one operand; for several, write assign([(out, value), ...])");
  return value.is_none() ? nullptr : given_operand(value, slot);
}

detail::Arguments operands_from(nb::handle values, Slot slot) {
  if (!is_list(values)) refuse_type(slot, values, "a list or tuple");
  detail::Arguments nodes;
  for (const nb::handle value : values) {
    if (!nodes.emplace_back(try_operand(value, slot)))
      refuse_type({slot.op, detail::text("{}[{}]", slot.argument, nodes.size() - 1)}, value,
                  "an array, a number or an Expr");
  }
  return nodes;
}

Tensor tensor_from(nb::handle value, Slot slot) {
  const detail::NodePtr node = try_operand(value, slot);
  if (!node || !node->is(detail::Family::tensor)) refuse_type(slot, value, "an array");
  return node->tensor();
}

detail::NodePtr assignment(detail::NodePtr out, detail::NodePtr value) {
  static const detail::Op& op = detail::find_op("assign");
  return detail::build(op, detail::arguments_of(std::move(out), std::move(value)));
}

void perform(detail::NodePtr root, Target target) {
  if (target.is_dry()) return plan_only(*root, target);
  const LiveCall live(std::move(root), target);
  const Placement placement(live.call().tensors(), target);
  live.announce_writes();
  placement.run(live.call());
}

void perform_assignments(nb::handle pairs, Target target) {
  const Slot slot{"assign", "pairs"};
  if (!is_list(pairs)) refuse_type(slot, pairs, "a list of pairs of an output and a value, if no value follows it");
  detail::Arguments nodes;
  for (const nb::handle pair : pairs) {
    if (!is_list(pair) || nb::len(pair) != 2)
      refuse_type({slot.op, "an item"}, pair, "a pair of an output and a value");
    nodes.append({operand_from(pair[0], {slot.op, "out"}), operand_from(pair[1], {slot.op, "value"})});
  }
  if (!nodes.empty()) perform(detail::build_assignments(std::move(nodes)), target);
}

}  // namespace kiln::python
