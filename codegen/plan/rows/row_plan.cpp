#include "codegen/plan/rows/row_plan.h"

#include <algorithm>
#include <cmath>

#include "codegen/plan/lowering.h"
#include "codegen/plan/rows/row_access.h"
#include "codegen/plan/rows/row_schedule.h"
#include "codegen/plan/schedules.h"
#include "codegen/plan/tuning.h"
#include "core/text.h"
#include "kiln/error.h"

namespace kiln::detail {
namespace {

// One launch of a kernel: a device::RowShare, as far as that differs between them.
struct Phase {
  int number;
  bool visits_elements = true;
  bool writes_rows = false;
  std::int64_t unsettled = 0;
  std::int64_t settled = 0;
};

// How many shares of a reduction there are at first, and after each launch that only merges them. One block would take
// too long over very many, and every block of a later pass over more than a few.
IntList share_counts(const RowSchedule& schedule, const RowWork& work, std::int64_t segments) {
  IntList counts{segments};
  if (work.scan) return counts;
  const std::int64_t for_each_lane = ceil_div(segments, schedule.lanes);
  if (for_each_lane > tuning::row::shares_per_lane)
    counts.push_back(std::min(for_each_lane, static_cast<std::int64_t>(std::sqrt(segments))));
  if (work.passes() > 1 && counts.back() > 1 && counts.back() * schedule.depth > std::int64_t{4} * schedule.lanes)
    counts.push_back(1);
  return counts;
}

std::vector<Phase> phases_of(const RowSpace& space, const RowSchedule& schedule, const RowWork& work,
                             const IntList& shares) {
  const std::int64_t segments = shares.front();
  if (work.scan) return segments > 1 ? std::vector<Phase>{{0}, {1}} : std::vector<Phase>{{1}};
  std::vector<Phase> phases;
  for (int k = 0; k < work.reductions && schedule.span == Span::split; ++k) {
    phases.push_back({k});
    for (std::size_t i = 1; i < shares.size(); ++i)
      phases.push_back({.number = k, .visits_elements = false, .unsettled = shares[i - 1], .settled = shares[i]});
  }
  // Other blocks of the last pass may not yet have read the old value of an inout.
  const bool writes_rows_apart =
      segments > 1 && work.has_effects && std::ranges::any_of(space.rows.operands, [](const Operand& operand) {
        return operand.spec.per_row && operand.spec.role == Role::inout;
      });
  phases.push_back({work.reductions, work.has_effects, !writes_rows_apart});
  if (writes_rows_apart) phases.push_back({work.reductions, false, true});
  return phases;
}

void append_space(const Space& space, int rank, Launch& launch) {
  append_walk(space, {.count = static_cast<std::uint64_t>(space.count), .rank = space.rank()}, rank, launch);
}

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

RowWork row_work(const KernelAnalysis& analysis, int cost, bool has_effects) {
  const RowAnalysis& row = analysis.row;
  return {row.reductions, cost, has_effects || row.prints, row.needs_order, row.has_own_merge};
}

void add_row_launches(Planner& planner, Launch launch, const RowSpace& space, const RowWork& work,
                      const std::function<void(Launch&)>& append_body) {
  const bool is_tuned = planner.mode() == PlanMode::tuned;
  const RowChoice choice = is_tuned ? choose_row_schedule(space, work) : general_row_schedule(space, work);
  const auto& [schedule, segment, reason, line, holds_lead_only] = choice;
  const std::int64_t groups = row_groups(space, choice);
  const std::int64_t line_rows = line.value_or(space.rows.count);
  // The last segment takes what is left, which peeling must not make nothing.
  const std::int64_t segments =
      segment > 0 ? ceil_div(space.length() - (schedule.peeled >= 0 ? 2 * schedule.width : 0), segment) : 1;
  if (groups > INT32_MAX / segments / schedule.cluster)
    fail<ValueError>("{}: {} rows of {} elements are more than one grid takes", planner.call().name(), space.rows.count,
                     space.length());
  launch.spec.schedule = schedule;
  launch.spec.wide = !is_tuned || space.needs_wide_offsets();
  launch.reason = reason;
  launch.spec.operands = row_operand_specs(space, work, schedule, holds_lead_only);

  // Enough for the variance of doubles.
  const std::uint16_t slot_bytes = work.has_own_merge ? device::max_state_bytes : 32;
  Place partials;
  if (schedule.span == Span::split) {
    partials =
        planner.allocate(DType::u8, IntList{work.scan ? 1 : work.reductions, space.rows.count, segments, slot_bytes})
            .place;
  }
  const LaunchArguments before = launch.arguments;
  const IntList shares = share_counts(schedule, work, segments);
  for (const Phase phase : phases_of(space, schedule, work, shares)) {
    launch.arguments = before;
    launch.blocks = static_cast<std::uint32_t>(
        groups * schedule.cluster * (phase.visits_elements ? segments : std::max<std::int64_t>(phase.settled, 1)));
    launch.arguments.append(device::RowShare{
        .groups = make_divisor(groups, false),
        .line_groups = make_divisor(ceil_div(line_rows, schedule.block_rows()), false),
        .line_rows = static_cast<std::uint64_t>(line_rows),
        .segment = static_cast<std::uint64_t>(phase.visits_elements ? segment : 0),
        .segments = static_cast<std::uint32_t>(segments),
        .shares = static_cast<std::uint32_t>(shares.back()),
        .unsettled = static_cast<std::uint32_t>(phase.unsettled),
        .settled = static_cast<std::uint32_t>(phase.settled),
        .head = static_cast<std::uint16_t>(schedule.peeled >= 0 ? aligned_column(space, schedule.width) : 0),
        .phase = static_cast<std::uint16_t>(phase.number),
        .slot_bytes = slot_bytes,
        .writes_rows = static_cast<std::uint16_t>(phase.writes_rows)});
    launch.arguments.append_address(partials);
    append_space(space.rows, schedule.rows_rank, launch);
    append_space(space.columns, schedule.columns_rank, launch);
    append_body(launch);
    planner.add(launch);
  }
}

void plan_row_op(Planner& planner, const Node& node, const View& out) {
  Lowering lowering(planner);
  if (count_elements(out.shape, node.op->name) != count_elements(node.shape(), node.op->name)) {
    return planner.add_map(lowering, lowering.to_store(node, out.dtype), out, "copy", false);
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
    work = {.cost = lowering.cost(),
            .has_effects = true,
            .needs_order = true,
            .scan = node.op->name == "cumsum" ? Combine::sum : Combine::prod};
  } else {
    const std::shared_ptr<const Definition>& definition = definition_of(node);
    launch.spec.user = UserBody{definition, bind_row_op(node, *definition, lowering)};
    work = row_work(definition->analysis(), lowering.cost() + definition->analysis().cost, !reduces);
  }

  const View result = result_view(node, out, dims);
  std::vector<Operand> operands;
  for (const View& input : lowering.inputs())
    operands.push_back(input_operand(planner.protect(input, result, !reduces).broadcast_to(shape)));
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
