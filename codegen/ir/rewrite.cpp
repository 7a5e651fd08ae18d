#include "codegen/ir/rewrite.h"

#include <algorithm>
#include <map>

namespace kiln::detail {
namespace {

template <class List, class Item>
std::uint32_t place_in(List& list, const Item& item) {
  const auto place = static_cast<std::uint32_t>(std::ranges::find(list, item) - list.begin());
  if (place == list.size()) list.push_back(item);
  return place;
}

std::uint32_t number_in(IrKernel& to, NumberSpec spec, NumberSource source) {
  std::uint32_t slot = 0;
  while (slot < to.numbers.size() && !(to.numbers[slot] == source && to.program.numbers[slot] == spec)) ++slot;
  if (slot < to.numbers.size()) return slot;
  to.numbers.push_back(source);
  to.program.numbers.push_back(spec);
  return slot;
}

// Gives `to` what the instruction reads, unless it has that already.
Instruction moved_to(IrKernel& to, const IrKernel& from, Instruction instruction) {
  using Code = Instruction::Code;
  std::uint32_t& slot = instruction.slot;
  if (instruction.code == Code::load) slot = place_in(to.loads, from.loads[slot]);
  if (instruction.code == Code::lookup) slot = place_in(to.tables, from.tables[slot]);
  if (instruction.code == Code::number) slot = number_in(to, from.program.numbers[slot], from.numbers[slot]);
  return instruction;
}

IrKernel without_instructions(IrKernel kernel) {
  kernel.program.instructions.clear();
  kernel.program.numbers.clear();
  kernel.numbers.clear();
  kernel.loads.clear();
  if (!kernel.program.body) kernel.tables.clear();
  return kernel;
}

// The values that a kernel is there for.
std::vector<ValueId*> ends_of(Program& program) {
  std::vector<ValueId*> ends;
  for (ValueId& result : program.results) ends.push_back(&result);
  if (program.mask) ends.push_back(&*program.mask);
  if (!program.body) return ends;
  for (Binding& binding : program.body->bindings) {
    if (binding.source == Binding::Source::value) ends.push_back(&binding.value);
  }
  for (Length& length : program.body->lengths) {
    ends.push_back(&length.value);
    if (length.position) ends.push_back(&*length.position);
    if (length.coordinate) ends.push_back(&*length.coordinate);
  }
  return ends;
}

void split_dim(IrKernel& kernel, std::size_t dim, std::int64_t inner_size) {
  kernel.domain[dim] /= inner_size;
  kernel.domain.insert(kernel.domain.begin() + dim + 1, inner_size);
  for (ViewAccess& access : accesses_in(kernel.loads, kernel.stores)) {
    View& view = access.view;
    view.shape = kernel.domain;
    view.strides.insert(view.strides.begin() + dim, view.strides[dim] * inner_size);
  }
  if (!kernel.row_dims) return;
  const DimSet up_to_dim((std::uint64_t{2} << dim) - 1);
  kernel.row_dims = (*kernel.row_dims & up_to_dim) | (*kernel.row_dims >> dim << (dim + 1));
}

class Simplifier {
 public:
  explicit Simplifier(const IrKernel& from)
      : from_(from), to_(without_instructions(from)), copies_(from.program.instructions.size()) {}

  IrKernel run() && {
    const std::vector<ValueId*> ends = ends_of(to_.program);
    std::vector<ValueId> wanted(ends.size());
    std::ranges::transform(ends, wanted.begin(), [](const ValueId* end) { return *end; });
    for (const ValueId reduction : reductions_in_order(from_.program.needed_for(wanted))) copy(reduction);
    for (ValueId* end : ends) *end = copy(*end);
    return std::move(to_);
  }

 private:
  [[nodiscard]] std::vector<ValueId> reductions_in_order(const std::vector<bool>& is_needed) const {
    const std::vector<Instruction>& instructions = from_.program.instructions;
    const std::vector<int> passes = from_.program.passes_before();
    std::vector<ValueId> order;
    for (ValueId id = 0; id < instructions.size(); ++id) {
      if (is_needed[id] && instructions[id].takes_row()) order.push_back(id);
    }
    std::ranges::stable_sort(order, {},
                             [&](ValueId id) { return std::pair(passes[id], !instructions[id].is_reduction()); });
    return order;
  }

  ValueId copy(ValueId id) {
    if (copies_[id]) return *copies_[id];
    Instruction instruction = from_.program.instructions[id];
    for (ValueId& argument : instruction.arguments) argument = copy(argument);
    instruction = moved_to(to_, from_, std::move(instruction));
    const auto [known, is_new] = known_.try_emplace(instruction, 0);
    if (is_new) known->second = to_.program.add(std::move(instruction));
    return copies_[id].emplace(known->second);
  }

  struct ByFields {
    bool operator()(const Instruction& a, const Instruction& b) const { return a.fields() < b.fields(); }
  };

  const IrKernel& from_;
  IrKernel to_;
  std::vector<std::optional<ValueId>> copies_;
  std::map<Instruction, ValueId, ByFields> known_;
};

}  // namespace

std::vector<ValueId> append_program(IrKernel& to, const IrKernel& from, Replace replace) {
  std::vector<ValueId> copies;
  for (Instruction instruction : from.program.instructions) {
    for (ValueId& argument : instruction.arguments) argument = copies[argument];
    const std::optional<ValueId> replaced =
        replace ? replace(to, static_cast<ValueId>(copies.size()), instruction.arguments) : std::nullopt;
    copies.push_back(replaced ? *replaced : to.program.add(moved_to(to, from, std::move(instruction))));
  }
  return copies;
}

IrKernel rewritten(const IrKernel& kernel, Replace replace) {
  IrKernel result = without_instructions(kernel);
  const std::vector<ValueId> copies = append_program(result, kernel, replace);
  for (ValueId* end : ends_of(result.program)) *end = copies[*end];
  return simplified(result);
}

IrKernel simplified(const IrKernel& kernel) { return Simplifier(kernel).run(); }

IrKernel with_broadcast_views(IrKernel kernel) {
  for (ViewAccess& access : accesses_in(kernel.loads, kernel.stores)) {
    if (access.mapping != Mapping::indexed && access.mapping != Mapping::group)
      access.view = access.view.broadcast_to(kernel.domain);
  }
  return kernel;
}

void split_dims(IrKernel& kernel, std::size_t load, Ints strides) {
  for (const std::int64_t wanted : strides) {
    for (std::size_t d = 0; d < kernel.domain.size() && kernel.domain.size() < Dims::max_size; ++d) {
      const std::int64_t stride = std::abs(kernel.loads[load].view.strides[d]);
      const std::int64_t inner_size = stride != 0 && wanted % stride == 0 ? wanted / stride : 0;
      if (inner_size > 1 && inner_size < kernel.domain[d] && kernel.domain[d] % inner_size == 0)
        split_dim(kernel, d, inner_size);
    }
  }
}

}  // namespace kiln::detail
