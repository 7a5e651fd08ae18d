// Turns Python's values into the nodes of a call, and queues calls.
#include "python/src/bindings.h"
#include "python/src/live_call.h"
#include "python/src/origin.h"
#include "runtime/context_state.h"

namespace kiln::python {
namespace {

// Such a call touches no memory and no stream.
bool is_dry(Target target) {
  return target.context != nullptr && detail::Access::state(target.context->context).faults() == nullptr;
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

detail::NodePtr assignment(detail::NodePtr out, detail::NodePtr value) {
  static const detail::Op& op = detail::find_op("assign");
  return detail::build(op, detail::arguments_of(std::move(out), std::move(value)));
}

void perform(detail::NodePtr root, Target target) {
  if (is_dry(target)) return detail::run(target.context->context, *root);
  const LiveCall live(std::move(root), target.bounds());
  const Placement placement(live.call().tensors(), target);
  live.announce_writes();
  placement.run(live.call());
}

nb::object evaluate(nb::handle value, Target target) {
  const Slot slot{"eval", "value"};
  detail::NodePtr node = try_operand(value, slot);
  if (!node) refuse_type(slot, value, "an array, a number or an Expr");
  if (is_dry(target))
    return nb::cast(TensorObject(adopted(target.context->context.eval(detail::Access::expr(node)), {})));
  const LiveCall live(std::move(node), target.bounds(), slot.op);
  const Expr expr = detail::Access::expr(live.root());
  Placement placement(live.call().tensors(), target);
  const Library* library = placement.allocating_library();
  nb::object result =
      library != nullptr ? library->empty(expr.shape(), expr.dtype(), placement.context().device()) : nb::none();
  if (result.is_none()) {
    result = nb::cast(TensorObject(placement.adopt(placement.context().empty(expr.shape(), expr.dtype()))));
  } else {
    // The library takes the array to be ready on its current stream, and reuses its memory in that order.
    placement.hold_up_sources();
  }
  const detail::NodePtr root = assignment(try_operand(result, slot), live.root());
  placement.run(detail::Call(*root, target.bounds()));
  return result;
}

}  // namespace kiln::python
