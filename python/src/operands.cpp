// Turns Python's values into the nodes of a call, and queues calls.
#include <algorithm>

#include "core/text.h"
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

// It gets the kernels that a live call would.
void plan_only(const detail::Node& root, Target target) {
  const auto asks_for_determinism = [](const detail::TensorData* tensor) {
    return origin_of(*tensor).is_pytorchs() && PyTorch::get().is_deterministic();
  };
  const bool deterministic = target.is_deterministic() ||
                             std::ranges::any_of(detail::Call(root, target.bounds()).tensors(), asks_for_determinism);
  detail::Access::state(target.context->context).run({root, target.bounds(), deterministic}, nullptr);
}

detail::NodePtr given_operand(nb::handle value, Slot slot) {
  detail::NodePtr node = try_operand(value, slot);
  if (!node) refuse_type(slot, value, "an array, a number or an Expr");
  return node;
}

nb::list evaluate_all(detail::Arguments values, Target target) {
  nb::list results;
  if (is_dry(target)) {
    detail::Arguments pairs;
    for (const detail::NodePtr& value : values) {
      const Tensor result = adopted(target.context->context.empty(value->shape(), value->dtype), {});
      pairs.append({detail::leaf(result), value});
      results.append(TensorObject(result));
    }
    perform(detail::build_assignments(std::move(pairs)), target);
    return results;
  }
  // The outputs are placed by what the values read, so those are first gathered under a root that is never run.
  static constexpr detail::Op all{.name = "eval", .family = detail::Family::assign};
  const LiveCall live(std::make_shared<detail::Node>(all, std::move(values), detail::Options(), DType::f32, Dims()),
                      target);
  Placement placement(live.call().tensors(), target);
  const Library* library = placement.allocating_library();
  detail::Arguments pairs;
  for (const detail::NodePtr& value : live.root()->arguments) {
    nb::object result =
        library != nullptr ? library->empty(value->shape(), value->dtype, placement.context().device()) : nb::none();
    if (result.is_none()) {
      result = nb::cast(TensorObject(placement.adopt(placement.context().empty(value->shape(), value->dtype))));
    } else {
      // The library takes the array to be ready on its current stream, and reuses its memory in that order.
      placement.hold_up_sources();
    }
    pairs.append({try_operand(result, {all.name, "value"}), value});
    results.append(result);
  }
  const detail::NodePtr root = detail::build_assignments(std::move(pairs));
  placement.run(detail::Call(*root, target.bounds(), live.call().is_deterministic()));
  return results;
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
  if (is_dry(target)) return plan_only(*root, target);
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

nb::object evaluate(nb::handle value, Target target) {
  const Slot slot{"eval", "value"};
  detail::Arguments values =
      is_list(value) ? operands_from(value, slot) : detail::arguments_of(given_operand(value, slot));
  const nb::list results = values.empty() ? nb::list() : evaluate_all(std::move(values), target);
  return is_list(value) ? nb::object(results) : nb::object(results[0]);
}

}  // namespace kiln::python
