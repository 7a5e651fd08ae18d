#include <algorithm>

#include "codegen/ir/rewrite.h"
#include "codegen/passes/fusion/steps.h"

namespace kiln::detail {
namespace {

// With one dimension, if its elements step evenly in row-major order.
std::optional<View> flattened(const View& view) {
  std::int64_t size = 1;
  std::int64_t stride = 0;
  for (std::size_t d = view.shape.size(); d-- > 0;) {
    if (view.shape[d] == 1) continue;
    if (size == 1) stride = view.strides[d];
    if (view.strides[d] % size != 0 || view.strides[d] / size != stride) return std::nullopt;
    size *= view.shape[d];
  }
  return View{view.place, view.address, view.dtype, {size}, {stride}};
}

}  // namespace

std::optional<IrKernel> with_lookups(const IrKernel& gather) {
  const KernelIndex& index = *gather.index;
  const auto can_look_up = [&](const ViewAccess& load) { return index.dim || flattened(load.view); };
  if (index.size == 0 || !std::ranges::all_of(gather.loads, can_look_up)) return std::nullopt;

  IrKernel map{.name = gather.name, .domain = gather.domain};
  const ValueId place = map.program.add(
      {.code = Instruction::Code::check,
       .type = DType::i64,
       .function = gather.name,
       .arguments = {map.load(index.view), map.fixed(index.size), map.load(counter_view(index.view.shape))},
       .rule = {index.bounds, index.counts_from_end, static_cast<int>(index.dim.value_or(0))}});
  const auto look_up = [&](IrKernel& to, ValueId id, llvm::ArrayRef<ValueId> /*arguments*/) -> std::optional<ValueId> {
    const Instruction& instruction = gather.program.instructions[id];
    if (instruction.code != Instruction::Code::load) return std::nullopt;
    const View& table = gather.loads[instruction.slot].view;
    if (!index.dim) return to.lookup(*flattened(table), place);
    llvm::SmallVector<ValueId, 6> indices;
    const std::size_t added_dims = to.domain.size() - table.shape.size();
    for (std::size_t d = 0; d < table.shape.size(); ++d)
      indices.push_back(d == index.dim ? place : to.load(coordinate_view(to.domain, added_dims + d)));
    return to.lookup(table, indices);
  };
  ValueId result = append_program(map, gather, look_up)[gather.program.results[0]];
  Instruction& last = map.program.instructions[result];
  const bool may_be_nowhere = index.bounds == Bounds::check || index.bounds == Bounds::skip;
  if (may_be_nowhere && last.code == Instruction::Code::lookup &&
      map.tables[last.slot].view.place.in == Place::In::tensor && llvm::is_contained(last.arguments, place)) {
    // It zeroes a whole vector at once.
    last.rule.bounds = Bounds::skip;
  } else if (may_be_nowhere) {
    const DType type = map.program.type_of(result);
    const ValueId is_good = map.call("ge", DType::boolean, {place, map.literal(0, DType::i64)});
    result = map.call("where", type, {is_good, result, map.convert(map.literal(0, compute_type(type)), type)}, 1);
  }
  map.store(result, gather.stores[0].view);
  return with_broadcast_views(simplified(map));
}

}  // namespace kiln::detail
