// Calls that allocate what they write.
#include "python/src/bindings.h"
#include "python/src/live_call.h"
#include "python/src/origin.h"

namespace kiln::python {
namespace {

// With no placement, it is for a dry context.
nb::object allocate(std::optional<Placement>& placement, const Target& target, const Dims& shape, DType dtype) {
  if (!placement) return nb::cast(TensorObject(adopted(target.context->context.empty(shape, dtype), {})));
  const Library* library = placement->allocating_library();
  nb::object array = library != nullptr ? library->empty(shape, dtype, placement->context().device()) : nb::none();
  if (array.is_none()) return nb::cast(TensorObject(placement->adopt(placement->context().empty(shape, dtype))));
  // The library takes the array to be ready on its current stream, and reuses its memory in that order.
  placement->hold_up_sources();
  return array;
}

nb::list evaluate_all(detail::Arguments values, Target target) {
  static constexpr detail::Op all{.name = "eval", .family = detail::Family::assign};
  std::optional<LiveCall> live;
  std::optional<Placement> placement;
  if (!target.is_dry()) {
    values = live.emplace(gathering(all, std::move(values)), target).root()->arguments;
    placement.emplace(live->call().tensors(), target);
  }
  nb::list results;
  detail::Arguments pairs;
  for (const detail::NodePtr& value : values) {
    const nb::object result = allocate(placement, target, value->shape(), value->dtype);
    pairs.append({try_operand(result, {all.name, "value"}), value});
    results.append(result);
  }
  detail::NodePtr root = detail::build_assignments(std::move(pairs));
  if (live) placement->run(detail::Call(*root, target.bounds(), live->call().is_deterministic()));
  if (!live) perform(std::move(root), target);
  return results;
}

llvm::SmallVector<const detail::TensorData*, 8> tensors_in(const detail::Arguments& arguments) {
  llvm::SmallVector<const detail::TensorData*, 8> tensors;
  for (const detail::NodePtr& argument : arguments) {
    if (!argument || argument->is(detail::Family::number)) continue;
    if (argument->is(detail::Family::tensor)) {
      tensors.push_back(&detail::Access::data(argument->tensor()));
    } else {
      const detail::Call expression(*argument, Bounds::check);
      tensors.append(expression.tensors().begin(), expression.tensors().end());
    }
  }
  return tensors;
}

// A library that has no allocator to use may still take a Tensor as its own array.
nb::object in_library_of(Tensors inputs, nb::object result) {
  if (!nb::isinstance<TensorObject>(result)) return result;
  for (const detail::TensorData* input : inputs) {
    if (const Library* library = origin_of(*input).library) return library->adopt(result);
  }
  return result;
}

}  // namespace

nb::object evaluate(nb::handle value, Target target) {
  const Slot slot{"eval", "value"};
  detail::Arguments values =
      is_list(value) ? operands_from(value, slot) : detail::arguments_of(given_operand(value, slot));
  const nb::list results = values.empty() ? nb::list() : evaluate_all(std::move(values), target);
  return is_list(value) ? nb::object(results) : nb::object(results[0]);
}

nb::object perform_allocating(const Kernel& kernel, detail::Arguments arguments,
                              llvm::ArrayRef<detail::MissingOutput> outputs, Target target) {
  // The call may make new leaves, and the placement looks at these.
  const detail::Arguments given = arguments;
  const auto inputs = tensors_in(given);
  std::optional<Placement> placement;
  if (!target.is_dry()) placement.emplace(inputs, target);
  llvm::SmallVector<nb::object, 2> results;
  for (const detail::MissingOutput& output : outputs) {
    results.push_back(allocate(placement, target, output.shape, output.dtype));
    arguments[output.parameter] = try_operand(results.back(), {});
    if (!output.needs_zeros) continue;
    const detail::NodePtr fill = assignment(arguments[output.parameter], detail::leaf(false));
    placement ? placement->run(detail::Call(*fill, Bounds::check)) : perform(fill, target);
  }
  detail::NodePtr root = detail::build_kernel_call(kernel, std::move(arguments));
  if (placement) {
    const LiveCall live(std::move(root), target);
    live.announce_writes();
    placement->run(live.call());
  } else {
    perform(std::move(root), target);
  }
  for (nb::object& result : results) result = target.context != nullptr ? result : in_library_of(inputs, result);
  if (results.size() == 1) return results[0];
  nb::list all;
  for (const nb::object& result : results) all.append(result);
  return nb::tuple(all);
}

}  // namespace kiln::python
