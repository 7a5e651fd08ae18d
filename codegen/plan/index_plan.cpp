// Plans gathers and scatters.
#include <algorithm>

#include "codegen/call/index_ops.h"
#include "codegen/plan/index_cache.h"
#include "codegen/plan/lowering.h"
#include "codegen/plan/narrow_slices.h"
#include "codegen/plan/planner.h"
#include "codegen/plan/schedules.h"
#include "codegen/plan/tuning.h"

namespace kiln::detail {
namespace {

// A view that is written doesn't overlap itself, so it has no gaps if it spans no more than its elements.
bool has_no_gaps(const View& self) {
  const Reach reach = *reach_of(self.shape, self.strides, 1);
  return reach.highest - reach.lowest + 1 == count_elements(self.shape, "plan");
}

// Of such a view, in elements from `origin`.
device::WholeWords whole_words(const View& self, const View& origin) {
  View lowest = self;
  lowest.advance(reach_of(self.shape, self.strides, 1)->lowest);
  const std::int64_t in_word = ceil_div(4, self.bytes());
  const auto skipped = static_cast<std::int64_t>((0 - lowest.address) % 4) / self.bytes();
  return {(lowest.place.offset - origin.place.offset) / self.bytes() + skipped,
          static_cast<std::uint64_t>((count_elements(self.shape, "plan") - skipped) / in_word * in_word)};
}

// One op's index, and what it selects from.
class IndexedOp {
 public:
  IndexedOp(Planner& planner, const Node& node)
      : planner_(planner),
        op_(*node.op),
        shapes_(index_shapes(op_, node.argument(0), node.argument(1), node.options)),
        spec_{.bounds = planner.bounds_of(node)},
        index_(planner.materialize(node.argument(1))) {
    size_ = op_.addressing == Addressing::flat ? count_elements(shapes_.target, op_.name) : shapes_.target[shapes_.dim];
    spec_.from_end = spec_.bounds == Bounds::check && (op_.name == "index_fill_" || op_.name == "take");
  }

  [[nodiscard]] const IndexShapes& shapes() const { return shapes_; }
  [[nodiscard]] std::int64_t size() const { return size_; }
  [[nodiscard]] std::int64_t index_count() const { return count_elements(index_.shape, op_.name); }
  void protect_index(const View& written) { index_ = planner_.protect(index_, written, false); }

  void write_without_gaps(const View& self) { gapless_target_ = self; }

  // Clamp and wrap only fail with nothing to choose from, which a general kernel can't rule out.
  [[nodiscard]] bool may_fault() const {
    const bool needs_somewhere = spec_.bounds == Bounds::clamp || spec_.bounds == Bounds::wrap;
    return spec_.bounds == Bounds::check || (needs_somewhere && (size_ == 0 || !is_tuned()));
  }

  // Adds a launch that only reads the index and reports.
  void add_check() {
    if (index_.empty() && planner_.mode() != PlanMode::reserve) return;
    Launch launch{.spec = {.op = op_.name, .index = spec_}};
    launch.spec.index->reports = launch.spec.index->only_checks = true;
    const bool clears = planner_.report_faults(launch, site(), index_count() <= tuning::index::short_index);
    Space space = make_space(index_.shape, {input_operand(index_), counter_operand(counter_view(index_.shape))});
    space.index_sizes = {size_};
    if (is_tuned()) let_inputs_pass(space);
    planner_.schedule_walk(space, 0, launch);
    if (clears) launch.blocks = std::min<std::uint32_t>(launch.blocks, device::Verdict::bytes);
    append_index(space, launch);
    launch.arguments.append(std::uint64_t{clears ? 1U : 0U});
    launch.reason = "a bad index must be found before anything is written";
    planner_.add(std::move(launch));
  }

  // An operand that the index moves. `view` broadcasts to the shape that is indexed.
  [[nodiscard]] Operand indexed(Operand operand) const {
    View& view = operand.view;
    view = view.broadcast_to(shapes_.target);
    operand.spec.indexed = true;
    if (op_.addressing == Addressing::flat) {
      operand.index_strides.assign(view.strides.rbegin(), view.strides.rend());
      view.strides.assign(shapes_.space.size(), 0);
    } else {
      operand.index_strides = {std::exchange(view.strides[shapes_.dim], 0)};
      operand.index_dim = shapes_.dim;
    }
    view.shape.assign(shapes_.space.begin(), shapes_.space.end());
    return operand;
  }

  // Adds the kernel that moves the data. Its operands have the shape of shapes().space, or one that this broadcasts to.
  void add_kernel(Lowering& lowering, ValueId result, std::vector<Operand> operands, Combine combine, bool scatters) {
    Launch launch{.spec = {.op = op_.name, .result = result, .index = spec_}};
    launch.spec.index->combine = combine;
    launch.spec.index->reports = !scatters && may_fault();
    const IntList shape = operands.back().view.shape;
    const std::size_t index_slot = operands.size();
    operands.push_back(input_operand(along_space(index_)));
    if (launch.spec.index->reports) operands.push_back(counter_operand(along_space(counter_view(index_.shape))));
    for (Operand& operand : operands) {
      if (operand.index_dim) *operand.index_dim += shape.size() - operand.view.shape.size();
      operand.view = operand.view.broadcast_to(shape);
    }
    Space space = make_space(shape, std::move(operands));
    if (space.count == 0 && planner_.mode() != PlanMode::reserve) return;
    space.index = index_slot;
    space.index_sizes = {size_};
    if (op_.addressing == Addressing::flat) unravel(space, launch);

    if (gapless_target_) {
      OperandSpec& target = space.operands[index_slot - 1].spec;
      target.owns_words = combine == Combine::sum && (target.dtype == DType::f16 || target.dtype == DType::bf16);
      target.prefetched = gains_from_fetching_target(space, count_elements(gapless_target_->shape, op_.name));
    }
    if (scatters) planner_.gate(launch);
    if (scatters && is_tuned()) let_inputs_pass(space);
    if (launch.spec.index->reports) planner_.report_faults(launch, site());
    const std::vector<Space> strips = is_tuned() ? split_into_strips(space) : std::vector<Space>{};
    for (const Space& part : strips)
      add_launch(lowering, part, launch, "the columns outgrow L2, so they are taken a strip at a time");
    if (strips.empty()) add_launch(lowering, space, std::move(launch));
  }

  // The same op and index, on a 1-D target.
  [[nodiscard]] IndexedOp on_one_dimension() const {
    IndexedOp flat = *this;
    flat.shapes_ = {.target = {size_}, .space = {index_count()}, .dim = 0};
    return flat;
  }

  // The gather that does the same as this copy. For each slice of the target, `sources` has its place in the source, or
  // -1.
  [[nodiscard]] IndexedOp inverted(const View& sources) const {
    IndexedOp gather = *this;
    std::swap(gather.shapes_.target, gather.shapes_.space);
    gather.spec_ = {.bounds = Bounds::skip};
    gather.index_ = sources;
    gather.size_ = index_count();
    return gather;
  }

 private:
  [[nodiscard]] FaultSite site() const { return {std::string(op_.name), {"index"}}; }
  [[nodiscard]] bool is_tuned() const { return planner_.mode() == PlanMode::tuned; }

  void add_launch(Lowering& lowering, const Space& space, Launch launch, std::string_view reason = {}) {
    const int cost = lowering.cost() + (launch.spec.index->combine == Combine::replace ? 0 : 30);
    if (!is_tuned() || !try_staged_gather_schedule(space, cost, launch)) planner_.schedule_walk(space, cost, launch);
    if (!reason.empty()) launch.reason = reason;
    append_index(space, launch);
    lowering.copy_into(launch);
    planner_.add(std::move(launch));
  }

  [[nodiscard]] View along_space(View index) const {
    const std::int64_t stride = index.strides.empty() ? 0 : index.strides[0];
    if (op_.addressing == Addressing::slices || index.empty()) {
      index.shape.assign(shapes_.space.begin(), shapes_.space.end());
      index.strides.assign(index.shape.size(), 0);
      index.strides[shapes_.dim] = stride;
    }
    return index.broadcast_to(shapes_.space);
  }

  // Merges the dimensions that a flat index selects from, as far as every input allows.
  void unravel(Space& space, Launch& launch) const {
    space.index_sizes.assign(std::make_reverse_iterator(shapes_.target.end()),
                             std::make_reverse_iterator(shapes_.target.begin()));
    IntList& sizes = space.index_sizes;
    for (std::size_t d = sizes.size(); d-- > 1;) {
      const auto merges = [&](const Operand& operand) {
        const IntList& strides = operand.index_strides;
        return !operand.spec.indexed || sizes[d] <= 1 || sizes[d - 1] <= 1 ||
               (strides[d] / sizes[d - 1] == strides[d - 1] && strides[d] % sizes[d - 1] == 0);
      };
      if (!std::ranges::all_of(space.operands, merges)) continue;
      for (Operand& operand : space.operands) {
        if (operand.spec.indexed)
          operand.index_strides.erase(operand.index_strides.begin() + (sizes[d - 1] == 1 ? d - 1 : d));
      }
      sizes[d - 1] *= sizes[d];
      sizes.erase(sizes.begin() + d);
    }
    launch.spec.index->unravels = sizes.size() > 1 || !is_tuned();
  }

  // Appends a device::IndexArguments.
  void append_index(const Space& space, Launch& launch) const {
    const std::size_t rank = launch.spec.index->unravels ? device::max_rank : 1;
    launch.arguments.append(
        device::IndexedDim{size_, static_cast<std::int64_t>(shapes_.dim), space.index_sizes.size()});
    const device::WholeWords words =
        gapless_target_ ? whole_words(*gapless_target_, space.operands[*space.index - 1].view) : device::WholeWords{};
    launch.arguments.append(words);
    launch.arguments.append((words.count << device::share_fraction_bits) / std::max(launch.blocks, 1U));
    for (std::size_t d = 0; d < rank; ++d) {
      launch.arguments.append(make_divisor(d < space.index_sizes.size() ? space.index_sizes[d] : 1, launch.spec.wide));
    }
    for (const Operand& operand : space.operands) launch.arguments.append_strides(operand.index_strides, rank);
  }

  Planner& planner_;
  const Op& op_;
  IndexShapes shapes_;
  IndexSpec spec_;
  View index_;
  std::optional<View> gapless_target_;
  std::int64_t size_ = 0;
};

Combine combine_of(const Node& scatter) {
  if (scatter.options.choice) return static_cast<Combine>(*scatter.options.choice + 1);
  return scatter.op->name.ends_with("add_") ? Combine::sum : Combine::replace;
}

void plan_masked_fill(Planner& planner, IndexedOp& fill, const Node& node, const View& self) {
  View mask = planner.allocate(DType::boolean, IntList{fill.size()});
  planner.clear(mask);
  Lowering mark(planner);
  IndexedOp marking = fill.on_one_dimension();
  marking.add_kernel(mark, mark.literal(1, DType::boolean), {marking.indexed(output_operand(mask, DType::boolean))},
                     Combine::replace, true);

  mask.shape.resize(self.shape.size() - fill.shapes().dim, 1);
  mask.strides.resize(mask.shape.size(), 0);
  Lowering store(planner);
  const ValueId is_marked = store.input(mask);
  planner.add_masked_map(store, is_marked, store.to_store(node.argument(2), self.dtype), self, node.op->name);
}

void plan_inverted_copy(Planner& planner, const IndexedOp& copy, Lowering& source, ValueId value, const View& self) {
  const View sources = planner.allocate(DType::i32, IntList{copy.size()});
  planner.fill(sources, UINT32_MAX);
  Lowering mark(planner);
  IndexedOp marking = copy.on_one_dimension();
  const View counter = counter_view(marking.shapes().space);
  View position = counter;
  position.dtype = DType::i64;
  marking.add_kernel(mark, mark.input(position),
                     {counter_operand(counter), marking.indexed(output_operand(sources, DType::i64))}, Combine::replace,
                     true);

  IndexedOp gather = copy.inverted(sources);
  std::vector<Operand> operands;
  for (const View& input : source.inputs())
    operands.push_back(gather.indexed(input_operand(planner.protect(input, self, false))));
  // The index moves the output nowhere, but drops the stores of the slices that it skips.
  Operand& out = operands.emplace_back(output_operand(self, source.type_of(value)));
  out.spec.indexed = true;
  out.index_strides = {0};
  gather.add_kernel(source, value, std::move(operands), Combine::replace, true);
}

}  // namespace

void plan_gather(Planner& planner, const Node& gather, const View& out) {
  IndexedOp op(planner, gather);
  // With nothing to write, the index is still checked.
  if (op.may_fault() && (out.empty() || planner.mode() == PlanMode::reserve)) op.add_check();
  op.protect_index(out);
  Lowering lowering(planner);
  const Node& input = gather.argument(0);
  const ValueId result =
      input.dtype == out.dtype ? lowering.to_store(input, out.dtype) : lowering.as(input, compute_type(input.dtype));
  std::vector<Operand> operands;
  for (const View& view : lowering.inputs())
    operands.push_back(op.indexed(input_operand(planner.protect(view, out, false))));
  Dims shape(out.shape);
  if (out.empty() && planner.mode() != PlanMode::reserve) return;
  if (!broadcast_into(shape, op.shapes().space)) shape = op.shapes().space;
  operands.push_back(output_operand(
      out.empty() ? View{out.place, out.address, out.dtype}.broadcast_to(shape) : out.broadcast_to(shape),
      lowering.type_of(result)));
  op.add_kernel(lowering, result, std::move(operands), Combine::replace, false);
}

void plan_scatter(Planner& planner, const Node& scatter) {
  const View self = planner.output(scatter.argument(0), "self");
  planner.write_in_place();
  IndexedOp op(planner, scatter);
  if (op.may_fault()) op.add_check();
  Lowering lowering(planner);
  const Node& source = scatter.argument(2);
  const ValueId result = lowering.to_store(source, self.dtype);
  if (self.empty() && planner.mode() != PlanMode::reserve) return;
  const bool fills = scatter.op->name == "index_fill_";
  SliceWriting writing = SliceWriting::scattered;
  if (planner.mode() == PlanMode::tuned && (fills || scatter.op->name == "index_copy_")) {
    const View target = self.broadcast_to(op.shapes().target);
    writing = (fills ? fastest_fill : fastest_copy)(target, op.shapes().dim, op.index_count());
  }
  if (writing == SliceWriting::in_order)
    return fills ? plan_masked_fill(planner, op, scatter, self)
                 : plan_inverted_copy(planner, op, lowering, result, self);

  op.protect_index(self);
  const Dims& space = op.shapes().space;
  const Dims whole_source = source_shape(*scatter.op, source, space);
  std::vector<Operand> operands;
  for (const View& input : lowering.inputs()) {
    View view = planner.protect(input, self, false).broadcast_to(whole_source);
    view.shape.assign(space.begin(), space.end());
    operands.push_back(input_operand(view));
  }
  operands.push_back(op.indexed(output_operand(self, lowering.type_of(result))));
  operands.back().spec.primed = writing == SliceWriting::primed;
  if (planner.mode() == PlanMode::tuned && has_no_gaps(self)) op.write_without_gaps(self);
  op.add_kernel(lowering, result, std::move(operands), combine_of(scatter), true);
}

}  // namespace kiln::detail
