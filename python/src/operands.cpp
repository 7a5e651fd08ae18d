// Turns Python's values into the nodes of a call, and queues calls.
#include "python/src/bindings.h"
#include "runtime/context_state.h"

namespace kiln::python {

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

detail::NodePtr operand_from(nb::handle value, Slot slot) {
  if (value.is_none()) return nullptr;
  detail::NodePtr node = try_operand(value, slot);
  if (!node) refuse_type(slot, value, "an array, a number or an Expr");
  return node;
}

Tensor tensor_from(nb::handle value, Slot slot) {
  const detail::NodePtr node = try_operand(value, slot);
  if (!node || !node->is(detail::Family::tensor)) refuse_type(slot, value, "an array");
  return node->tensor();
}

void perform(const detail::Node& root, Target target) {
  const detail::Call call(root, target.context != nullptr ? target.context->context.bounds() : Bounds::check);
  const Placement placement(call.tensors(), target);
  placement.run([&] { detail::Access::state(placement.context()).run(call); });
}

TensorObject evaluate(nb::handle value, Target target) {
  const Slot slot{"eval", "value"};
  const detail::NodePtr node = try_operand(value, slot);
  if (!node) refuse_type(slot, value, "an array, a number or an Expr");
  const Placement placement(detail::Call(*node, Bounds::check).tensors(), target);
  std::optional<Tensor> result;
  placement.run([&] { result = placement.context().eval(detail::Access::expr(node)); });
  return placement.adopt(*result);
}

}  // namespace kiln::python
