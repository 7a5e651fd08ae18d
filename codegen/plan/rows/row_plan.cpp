// Plans a built-in reduction, row op or scan.
#include "codegen/plan/lowering.h"
#include "codegen/plan/rows/row_launches.h"
#include "codegen/plan/rows/row_schedule.h"

namespace kiln::detail {
namespace {

// The view that a built-in op's kernel writes, with the rank of its input.
View result_view(const Node& node, const View& out, DimSet dims) {
  View view = out;
  const std::size_t extra = out.shape.size() - node.shape().size();
  view.shape.erase(view.shape.begin(), view.shape.begin() + extra);
  view.strides.erase(view.strides.begin(), view.strides.begin() + extra);
  return spread_over_rows(view, node.argument(0).shape().size(), dims);
}

std::vector<Binding> bind_row_op(const Node& node, const Definition& definition, Lowering& lowering) {
  std::vector<Binding> bindings;
  for (std::size_t i = 0; i < node.arguments.size(); ++i) {
    const DType seen = definition.analysis().signature.parameters[i].type.value_or(compute_type(node.operand_dtype));
    bindings.push_back(node.arguments[i]
                           ? Binding{Binding::Source::value, seen, seen, lowering.as(node.argument(i), seen)}
                           : Binding{Binding::Source::absent, seen, seen});
  }
  bindings.push_back(
      {Binding::Source::output, compute_type(node.dtype), compute_type(node.dtype), lowering.inputs().size()});
  return bindings;
}

}  // namespace

void plan_row_op(Planner& planner, const Node& node, const View& out) {
  Lowering lowering(planner);
  if (count_elements(out.shape, node.op->name) != count_elements(node.shape(), node.op->name)) {
    return planner.add_map(lowering, lowering.to_store(node, out.dtype), out, {.spec = {.op = "copy"}});
  }
  if (out.empty() && planner.mode() != PlanMode::reserve) {
    // Its input may still hold a bad index.
    lowering.as(node.argument(0), compute_type(node.operand_dtype));
    return;
  }
  const Dims& shape = node.argument(0).shape();
  const DimSet dims = row_dims(node);
  const bool reduces = (node.op->options & takes::dims) != 0;
  const DType result_type = compute_type(node.dtype);
  Launch launch{.spec = {.op = node.op->name}};
  RowWork work;
  if (node.is(Family::scan)) {
    launch.spec.result = lowering.as(node.argument(0), result_type);
    work = scan_work(node.op->name == "cumsum" ? Combine::sum : Combine::prod, result_type, lowering.cost());
  } else {
    const std::shared_ptr<const Definition>& definition = definition_of(node);
    launch.spec.user = UserBody{definition, bind_row_op(node, *definition, lowering)};
    work = row_work(definition->analysis(), node, lowering.cost() + definition->analysis().cost, !reduces);
  }

  const View result = result_view(node, out, dims);
  std::vector<Operand> operands;
  for (const View& input : lowering.inputs()) {
    operands.push_back(input_operand(planner.protect(input, result, !reduces).broadcast_to(shape)));
    operands.back().uses = lowering.uses_of(operands.size() - 1);
  }
  operands.push_back(output_operand(result.broadcast_to(shape), result_type));
  operands.back().spec.per_row = reduces;
  const RowSpace space = make_row_space(shape, dims, std::move(operands), work.needs_order);
  if (work.reductions > 1 && planner.mode() == PlanMode::tuned &&
      choose_row_schedule(space, work).schedule.span != Span::held) {
    launch.spec.user->definition = definition_of(node, true);
    work.reductions = launch.spec.user->definition->analysis().row.reductions;
  }
  add_row_launches(planner, std::move(launch), space, work, [&](Launch& each) { lowering.copy_into(each); });
}

}  // namespace kiln::detail
