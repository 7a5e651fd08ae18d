#include "codegen/plan/plan.h"

#include "codegen/plan/lowering.h"
#include "codegen/plan/planner.h"

namespace kiln::detail {
namespace {

void plan_assign(Planner& planner, const Node& assign) {
  const View out = planner.output(assign.argument(0), assign.op->parameters[0]);
  const Node& value = *assign.arguments.back();
  if (assign.arguments.size() == 2) {
    return planner.evaluate(value, out,
                            value.is(Family::tensor)   ? "copy"
                            : value.is(Family::number) ? "fill"
                                                       : value.op->name);
  }
  planner.write_in_place();
  Lowering lowering(planner);
  const ValueId mask = lowering.as(assign.argument(1), DType::boolean);
  const ValueId fill = lowering.to_store(value, out.dtype);
  planner.add_masked_map(lowering, mask, fill, out, assign.op->name);
}

}  // namespace

void Plan::check_numbers(const Call& call) const {
  for (const NumberCheck& check : number_checks)
    require_fit(*call.numbers()[check.slot], check.dtype, call.name(), check.argument);
}

std::vector<const Launch*> Plan::launches() const {
  std::vector<const Launch*> list;
  for (const Step& step : steps) {
    if (const auto* launch = std::get_if<Launch>(&step)) list.push_back(launch);
  }
  return list;
}

Plan make_plan(const Call& call, PlanMode mode) {
  Planner planner(call, mode);
  const Node& root = call.root();
  if (root.is(Family::assign)) plan_assign(planner, root);
  if (root.is(Family::scatter)) plan_scatter(planner, root);
  if (root.is(Family::kernel)) plan_user_kernel(planner, root);
  Plan plan = std::move(planner).finish();
  plan.check_numbers(call);
  return plan;
}

}  // namespace kiln::detail
