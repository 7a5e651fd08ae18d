// Schedules gathers, scatters, and the kernels that only check an index.
#include <algorithm>
#include <utility>

#include "codegen/schedule/choosers.h"
#include "codegen/schedule/index_cache.h"

namespace kiln::detail {
namespace {

// The strides of an indexed view are split between the walk and the index.
Operand operand_beside_index(ViewAccess access, const IrKernel& kernel) {
  if (access.mapping != Mapping::indexed) return operand_of(access, kernel.domain);
  const std::optional<std::size_t> dim = kernel.index->dim;
  IntList& strides = access.view.strides;
  IntList index_strides(strides.rbegin(), strides.rend());
  if (dim) {
    index_strides = {std::exchange(strides[*dim], 0)};
  } else {
    access.view.shape.clear();
  }
  Operand operand = operand_of(access, kernel.domain);
  operand.index_strides = std::move(index_strides);
  if (dim) operand.index_dim = *dim + kernel.domain.size() - strides.size();
  return operand;
}

// Merges the dimensions that a flat index selects from, as far as every input allows.
void merge_index_dims(Space& space) {
  IntList& sizes = space.index_sizes;
  for (std::size_t d = sizes.size(); d-- > 1;) {
    const auto merges = [&](const Operand& operand) {
      const IntList& strides = operand.index_strides;
      return !operand.is_indexed() || sizes[d] <= 1 || sizes[d - 1] <= 1 ||
             (strides[d] / sizes[d - 1] == strides[d - 1] && strides[d] % sizes[d - 1] == 0);
    };
    if (!std::ranges::all_of(space.operands, merges)) continue;
    for (Operand& operand : space.operands) {
      if (operand.is_indexed())
        operand.index_strides.erase(operand.index_strides.begin() + (sizes[d - 1] == 1 ? d - 1 : d));
    }
    sizes[d - 1] *= sizes[d];
    sizes.erase(sizes.begin() + d);
  }
}

Space indexed_space(const IrKernel& kernel) {
  const KernelIndex& index = *kernel.index;
  std::vector<Operand> operands;
  for (const ViewAccess& load : kernel.loads) operands.push_back(operand_beside_index(load, kernel));
  for (const ViewAccess& store : kernel.stores) operands.push_back(operand_beside_index(store, kernel));
  const std::size_t index_slot = operands.size();
  operands.push_back(operand_of({index.runs.value_or(index.view)}, kernel.domain));
  if (index.reports) operands.push_back(counter_operand(counter_view(index.view.shape).broadcast_to(kernel.domain)));
  Space space = make_space(kernel.domain, std::move(operands));
  if (!kernel.only_checks()) space.index = index_slot;
  // With runs, it also selects from the source.
  space.index_sizes = {index.runs ? std::max(index.size, kernel.domain[*index.dim]) : index.size};
  if (!index.dim && !kernel.loads.empty()) {
    space.index_sizes.assign(kernel.loads[0].view.shape.rbegin(), kernel.loads[0].view.shape.rend());
    merge_index_dims(space);
  }
  return space;
}

// Of a view with no gaps, in elements from `origin`.
device::WholeWords whole_words(View view, const View& origin) {
  view.advance(reach_of(view.shape, view.strides, 1)->lowest);
  const auto skipped = static_cast<std::int64_t>((0 - view.address) % 4) / view.bytes();
  const std::int64_t in_word = 4 / view.bytes();
  return {(view.place.offset - origin.place.offset) / view.bytes() + skipped,
          static_cast<std::uint64_t>((count_elements(view.shape, "plan") - skipped) / in_word * in_word)};
}

Stage indexed_stage(const IrKernel& kernel, const Space& space, const Target& target, bool is_general) {
  std::optional<Stage> staged = is_general || kernel.only_checks() ? std::nullopt : staged_gather_stage(kernel, space);
  Stage stage = staged       ? std::move(*staged)
                : is_general ? general_walk_stage(space, general_reason)
                             : walk_stage(kernel, space, target);
  const KernelIndex& index = *kernel.index;
  device::IndexArguments<>& arguments = stage.index.emplace();
  arguments.target = {index.size, static_cast<std::int64_t>(index.dim.value_or(0)), space.index_sizes.size()};
  if (const auto* walk = std::get_if<WalkSchedule>(&stage.schedule); walk != nullptr && walk->adds_in_pairs)
    arguments.words = whole_words(kernel.stores[0].view, space.operands[*space.index - 1].view);
  const bool unravels = space.index_sizes.size() > 1 || (is_general && !index.dim && !kernel.only_checks());
  const std::size_t rank = unravels ? device::max_rank : 1;
  for (const std::int64_t size : padded(space.index_sizes, rank))
    arguments.size.push_back(make_divisor(size, stage.wide));
  for (const Operand& operand : space.operands) arguments.stride.push_back(padded(operand.index_strides, rank));
  arguments.check = {.all = {.stride = {0}}};
  if (index.checks_itself) {
    arguments.check.count = count_elements(index.view.shape, kernel.name);
    arguments.check.all.data = index.view.place;
    if (arguments.check.count > 1)
      arguments.check.all.stride = {index.view.strides[first_of(dims_longer_than_one(index.view.shape), 0)]};
  }
  if (kernel.only_checks()) stage.reason = "a bad index must be found before anything is written";
  // Each block then clears a byte of its own.
  arguments.check.clears_flag = kernel.flag == FlagUse::clears_and_sets ? 1 : 0;
  if (arguments.check.clears_flag != 0)
    stage.blocks = std::min<std::int64_t>(stage.blocks, device::BadIndexFlag::bytes);
  return stage;
}

}  // namespace

Choice choose_indexed(const IrKernel& kernel, const Target& target, bool is_general) {
  Space space = indexed_space(kernel);
  if (is_general) return {{indexed_stage(kernel, space, target, true)}};
  if (kernel.scatters() || kernel.only_checks()) space = evicting_inputs_first(std::move(space), target);
  Choice choice;
  for (const Space& part : split_into_strips(space, target)) {
    choice.stages.push_back(indexed_stage(kernel, part, target, false));
    choice.stages.back().reason = "the columns outgrow L2, so they are taken a strip at a time";
  }
  if (choice.stages.empty()) choice.stages.push_back(indexed_stage(kernel, space, target, false));
  return choice;
}

}  // namespace kiln::detail
