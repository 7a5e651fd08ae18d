#include "codegen/plan/plan.h"

#include <algorithm>

#include "codegen/lower/lower.h"
#include "codegen/plan/launch.h"
#include "codegen/plan/list_plan.h"
#include "core/text.h"

namespace kiln::detail {
namespace {

std::vector<std::string> cuts_after(const IrKernel& kernel, const Pipeline& pipeline) {
  std::vector<std::string> cuts;
  for (const std::uint32_t number : kernel.buffers_written()) {
    const Buffer& buffer = pipeline.buffers[number];
    if (buffer.why.empty()) continue;
    std::string cut = text("{} goes through {} bytes of scratch: {}", buffer.op, buffer.bytes, buffer.why);
    if (std::ranges::count(cuts, cut) == 0) cuts.push_back(std::move(cut));
  }
  return cuts;
}

void add_launches(const IrKernel& kernel, const Pipeline& pipeline, const PassOptions& options, Plan& plan) {
  const Choice choice = (options.mode == PlanMode::tuned ? choose : choose_general)(kernel, options.target);
  // Kernels run in turn, so they all have the same workspace, after the buffers.
  plan.scratch_bytes =
      std::max(plan.scratch_bytes, pipeline.offset_after(pipeline.scratch_bytes, choice.workspace_bytes));
  if (choice.workspace_starts_as_zeros) {
    // Unlike a memset, a kernel can start while the one before it ends.
    const View words{{Place::In::workspace}, 0, DType::i32, {ceil_div(choice.workspace_bytes, 4)}, {1}};
    const IrKernel fill = fill_kernel(words, 0);
    plan.steps.emplace_back(make_launch(fill, choose(fill, options.target).stages[0], pipeline));
    std::get<Launch>(plan.steps.back()).reason = "the blocks of the next launch meet in scratch, which must be zeros";
  }
  for (const Stage& stage : choice.stages) plan.steps.emplace_back(make_launch(kernel, stage, pipeline));
  std::get<Launch>(plan.steps.back()).cuts = cuts_after(kernel, pipeline);
}

// Its grid and arguments are the caller's business.
Plan raw_plan(const Call& call) {
  Launch launch{.spec = {.name = call.name()}, .reason = "it is launched as its caller says"};
  launch.spec.program.body = {call.root().definition, {}};
  return {.steps = {std::move(launch)}};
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

Plan make_plan(const Call& call, const Target& target, PlanMode mode, const IrObserver& observe) {
  if (call.root().is(Family::list)) return make_list_plan(call, target, mode, observe);
  if (call.root().definition && call.root().definition->text().is_raw) return raw_plan(call);
  const PassOptions options{target, mode};
  Pipeline pipeline = lower(call, mode != PlanMode::tuned);
  if (observe) observe("lower", pipeline);
  for (const Pass& pass : passes) {
    if (pass.only_tunes && mode != PlanMode::tuned) continue;
    pass.run(pipeline, options);
    if (observe) observe(pass.name, pipeline);
  }

  Plan plan{.scratch_bytes = pipeline.scratch_bytes, .number_checks = pipeline.number_checks};
  for (const Buffer& buffer : pipeline.buffers) {
    if (buffer.starts_as_zeros) plan.steps.emplace_back(Clear{*buffer.offset, buffer.bytes});
  }
  for (const IrKernel& kernel : pipeline.kernels) add_launches(kernel, pipeline, options, plan);
  plan.check_numbers(call);
  return plan;
}

}  // namespace kiln::detail
