#include "codegen/plan/planner.h"

#include <algorithm>

#include "codegen/plan/lowering.h"
#include "codegen/plan/overlap.h"
#include "codegen/plan/schedules.h"
#include "codegen/plan/transpose/operand_order.h"
#include "codegen/plan/transpose/reordering.h"
#include "core/text.h"
#include "kiln/error.h"

namespace kiln::detail {

View Planner::view_of(const Node& tensor) const {
  const TensorData& data = Access::data(tensor.tensor());
  View view{{static_cast<int>(call_.slot_of(tensor)), 0},
            data.address,
            data.dtype,
            IntList(data.shape.begin(), data.shape.end()),
            IntList(data.strides.begin(), data.strides.end())};
  // Strides that are never used may be anything, so they are kept out of all arithmetic.
  for (std::size_t d = 0; d < view.shape.size(); ++d) {
    if (view.shape[d] == 1 || data.numel == 0) view.strides[d] = 0;
  }
  return view;
}

View Planner::materialize(const Node& node) {
  if (node.is(Family::tensor)) return view_of(node);
  if (const auto found = computed_.find(&node); found != computed_.end()) return found->second;
  const View view = allocate(compute_type(node.dtype), node.shape());
  evaluate(node, view, node.is(Family::number) ? "fill" : node.op->name);
  return computed_[&node] = view;
}

View Planner::output(const Node& tensor, std::string_view argument) const {
  View view = view_of(tensor);
  if (may_overlap_itself(view)) {
    fail<ValueError>("{}: {} has shape {} and strides {}, so its elements may overlap, and it can't be written",
                     call_.name(), argument, view.shape, tensor.tensor().strides());
  }
  return view;
}

View Planner::allocate(DType dtype, Ints shape) {
  constexpr std::int64_t alignment = 256;
  const std::int64_t offset = plan_.scratch_bytes;
  std::int64_t bytes = 0;
  if (__builtin_mul_overflow(count_elements(shape, call_.name()), bytes_of(dtype), &bytes) ||
      bytes > INT64_MAX - alignment - offset) {
    fail<ValueError>("{}: the call needs 2^63 bytes of scratch or more", call_.name());
  }
  plan_.scratch_bytes += round_up(bytes, alignment);
  View view = counter_view(shape);
  view.place = {Place::scratch, offset};
  view.address = static_cast<std::uintptr_t>(offset);
  view.dtype = dtype;
  return view;
}

void Planner::evaluate(const Node& value, const View& out, std::string_view op) {
  if (value.is(Family::gather)) return plan_gather(*this, value, out);
  if (value.is(Family::row) || value.is(Family::scan)) return plan_row_op(*this, value, out);
  Lowering lowering(*this);
  add_map(lowering, lowering.to_store(value, out.dtype), out, {.spec = {.op = op}});
}

void Planner::add_map(Lowering& lowering, ValueId result, const View& out, Launch launch) {
  std::vector<Operand> operands;
  for (const View& input : lowering.inputs())
    operands.push_back(input_operand(protect(input, out, true).broadcast_to(out.shape)));
  operands.push_back(output_operand(out, lowering.type_of(result)));
  launch.spec.result = result;
  schedule_map(make_space(out.shape, std::move(operands)), lowering.cost(), launch);
  lowering.copy_into(launch);
  add(std::move(launch));
}

void Planner::add_masked_map(Lowering& lowering, ValueId mask, ValueId fill, const View& self, std::string_view op) {
  const Operand output = output_operand(self, lowering.type_of(fill));
  std::vector<Operand> operands;
  for (const View& input : lowering.inputs()) {
    Operand operand = input_operand(protect(input, self, true).broadcast_to(self.shape));
    // Only a walk can leave elements out.
    if (mode_ == PlanMode::tuned && needs_transposing(make_space(self.shape, {operand, output})))
      operand.view = copy_of(operand.view, self.strides);
    operands.push_back(std::move(operand));
  }
  operands.push_back(output);
  Launch launch{.spec = {.op = op, .result = fill, .mask = mask}};
  gate(launch);
  schedule_walk(make_space(self.shape, std::move(operands)), lowering.cost(), launch);
  lowering.copy_into(launch);
  add(std::move(launch));
}

View Planner::protect(const View& input, const View& written, bool elementwise) {
  if (input.place.source == Place::scratch || written.place.source == Place::scratch) return input;
  if (mode_ == PlanMode::reserve) return copy_of(input, input.strides);
  if (!may_overlap(input, written) || (elementwise && coincide(input.broadcast_to(written.shape), written)))
    return input;
  return copy_of(input, input.strides);
}

View Planner::copy_of(const View& input, Ints order_of) {
  const View layout = input.packed(order_of);
  View source = input;
  source.dtype = raw_type(input.bytes());
  source.shape = layout.shape;
  View copy = allocate(source.dtype, source.shape);
  copy.strides = layout.strides;
  Lowering lowering(*this);
  add_map(lowering, lowering.input(source), copy, {.spec = {.op = "copy"}});
  copy.dtype = input.dtype;
  copy.shape = input.shape;
  return copy;
}

bool Planner::report_faults(Launch& launch, FaultSite site, bool can_clear) {
  launch.site = std::move(site);
  if (!in_place_) return false;
  const bool is_first = !verdict_;
  if (is_first) {
    const View verdict = allocate(DType::u8, IntList{device::Verdict::bytes});
    verdict_ = verdict.place;
    if (!can_clear) clear(verdict);
  }
  launch.arguments.set_verdict(*verdict_);
  return is_first && can_clear;
}

void Planner::gate(Launch& launch) const {
  launch.spec.gated = verdict_.has_value();
  if (verdict_) launch.arguments.set_verdict(*verdict_);
}

void Planner::schedule_map(const Space& space, int cost, Launch& launch) {
  constexpr std::size_t most_transposed_operands = 24;
  if (mode_ == PlanMode::tuned && space.operands.size() <= most_transposed_operands && needs_transposing(space)) {
    if (try_tile_schedule(space, cost, launch)) return;
    const std::optional<ExchangeBox> box = choose_exchange_box(space);
    if (const std::optional<std::size_t> input = box ? input_to_reorder(space, box->cost) : std::nullopt) {
      std::vector<Operand> operands = space.operands;
      operands[*input].view = copy_of(operands[*input].view, dimension_order(space));
      return schedule_map(make_space(space.sizes, std::move(operands)), cost, launch);
    }
    if (box && try_exchange_schedule(space, *box, cost, launch)) return;
  }
  schedule_walk(space, cost, launch);
}

void Planner::schedule_walk(const Space& space, int cost, Launch& launch) const {
  if (mode_ != PlanMode::tuned) {
    use_general_schedule(space, "it serves any layout, for when compiling is off", launch);
  } else if (!try_vector_schedule(space, cost, launch)) {
    use_general_schedule(space, "too many dimensions are left after merging, or too many elements for one grid",
                         launch);
  }
}

void Planner::add(Launch launch) {
  const std::size_t bytes = launch.arguments.words() * sizeof(std::uint64_t);
  if (bytes > LaunchArguments::max_bytes) {
    fail<ValueError>("{}: its numbers and layouts take {} bytes, and a launch has room for {}; eval() part of it",
                     call_.name(), bytes, LaunchArguments::max_bytes);
  }
  if (launch.blocks > 0 || mode_ == PlanMode::reserve) plan_.steps.emplace_back(std::move(launch));
}

void Planner::clear(const View& scratch) {
  plan_.steps.emplace_back(Clear{scratch.place.offset, count_elements(scratch.shape, call_.name()) * scratch.bytes()});
}

void Planner::fill(const View& words, std::uint32_t value) {
  Lowering lowering(*this);
  add_map(lowering, lowering.literal(value, DType::i32), words, {.spec = {.op = "fill"}});
}

void Planner::require_fit(const Node& number, DType dtype, std::string_view argument) {
  plan_.number_checks.push_back({call_.slot_of(number), dtype, std::string(argument)});
}

}  // namespace kiln::detail
