#include <algorithm>

#include "codegen/ir/rewrite.h"
#include "codegen/passes/fusion/steps.h"

namespace kiln::detail {
namespace {

constexpr std::string_view other_elements = "its reader runs over other elements, or has other rows";

// The guide rides along as the last load. Where it repeats an element, it gets strides that count on past its end: so
// the row of a reduction pairs with the dimensions over which the result is broadcast.
void add_guide(IrKernel& kernel, View guide) {
  std::int64_t next = guide.footprint();
  for (std::size_t d = guide.shape.size(); d-- > 0;) {
    if (guide.shape[d] == 1 || guide.strides[d] != 0) continue;
    guide.strides[d] = next;
    next *= guide.shape[d];
  }
  kernel.loads.push_back({guide});
}

View take_guide(IrKernel& kernel) {
  View guide = std::move(kernel.loads.back().view);
  kernel.loads.pop_back();
  return guide;
}

// A scan can't be computed again where it is read, so a map that reads it backwards has to run backwards itself. Its
// stores must allow that: buffers and nibbles only go forwards.
bool can_run_backwards(const IrKernel& reader) {
  const auto has_nibbles = [](const ViewAccess& access) { return access.view.place.in_nibbles; };
  return !reader.row_dims && reader.buffers_written().empty() && std::ranges::none_of(reader.loads, has_nibbles) &&
         std::ranges::none_of(reader.stores, has_nibbles);
}

void turn_to_read_forwards(IrKernel& map, View& guide) {
  for (std::size_t d = 0; d < map.domain.size(); ++d) {
    if (guide.strides[d] >= 0) continue;
    guide.flip(d);
    for (ViewAccess& access : accesses_in(map.loads, map.stores)) access.view.flip(d);
  }
}

// For each dimension of the first guide, the second one's with that stride, if it has one.
using Pairing = llvm::SmallVector<std::optional<std::size_t>, 6>;

std::optional<Pairing> pair_dims(const View& first, const View& second) {
  Pairing pairing(first.shape.size());
  for (std::size_t d = 0; d < second.shape.size(); ++d) {
    if (second.shape[d] == 1) continue;
    const auto same =
        static_cast<std::size_t>(std::ranges::find(first.strides, second.strides[d]) - first.strides.begin());
    if (same == pairing.size() || first.shape[same] != second.shape[d]) return std::nullopt;
    pairing[same] = d;
  }
  return pairing;
}

// Gives `second` the domain of `first`. Returns false if their rows would then differ.
bool move_onto(IrKernel& second, const IrKernel& first, const Pairing& pairing) {
  DimSet rows;
  DimSet unpaired;
  std::size_t last_row_dim = 0;
  for (std::size_t d = 0; d < pairing.size(); ++d) {
    unpaired[d] = !pairing[d] && first.domain[d] > 1;
    rows[d] = pairing[d] && second.long_row_dims()[*pairing[d]];
    // The order of a row's elements may matter.
    if (rows[d] && std::exchange(last_row_dim, *pairing[d]) > *pairing[d]) return false;
  }
  const bool has_one_point_for_each_row = unpaired.any();
  if (has_one_point_for_each_row && (second.row_dims || unpaired != first.long_row_dims())) return false;
  if (first.row_dims && second.row_dims && rows != first.long_row_dims()) return false;

  second.domain = first.domain;
  if (second.row_dims) second.row_dims = rows;
  for (ViewAccess& access : accesses_in(second.loads, second.stores)) {
    const IntList strides = std::exchange(access.view.strides, {});
    access.view.shape = first.domain;
    for (const std::optional<std::size_t> d : pairing) access.view.strides.push_back(d ? strides[*d] : 0);
    if (has_one_point_for_each_row && access.role != Role::in) access.mapping = Mapping::row;
  }
  return true;
}

}  // namespace

Attempt merge(IrKernel first, const View& of_first, IrKernel second, View of_second) {
  if (first.program.count(Instruction::Code::scan) > 0 && can_run_backwards(second))
    turn_to_read_forwards(second, of_second);
  if (of_first.place != of_second.place || of_first.footprint() != of_second.footprint()) return {{}, other_elements};
  add_guide(first, of_first);
  add_guide(second, of_second);
  split_dims(first, first.loads.size() - 1, second.loads.back().view.strides);
  split_dims(second, second.loads.size() - 1, first.loads.back().view.strides);
  const std::optional<Pairing> pairing = pair_dims(take_guide(first), take_guide(second));
  if (!pairing || !move_onto(second, first, *pairing)) return {{}, other_elements};

  const std::vector<std::uint32_t> written = first.buffers_written();
  const auto from_registers = [&](IrKernel& to, ValueId id, llvm::ArrayRef<ValueId> /*arguments*/) {
    const Instruction& instruction = second.program.instructions[id];
    std::optional<ValueId> value;
    for (std::size_t i = 0; instruction.code == Instruction::Code::load && i < to.stores.size(); ++i) {
      const ViewAccess& store = to.stores[i];
      const bool is_result = store.view.place.in == Place::In::buffer && store.mapping != Mapping::column;
      if (is_result && store.view == second.loads[instruction.slot].view)
        value = to.convert(to.program.results[i], store.view.dtype);
    }
    return value;
  };
  const std::vector<ValueId> copies = append_program(first, second, from_registers);
  const auto is_written = [&](std::uint32_t buffer) { return llvm::is_contained(written, buffer); };
  if (std::ranges::any_of(first.buffers_read(), is_written)) return {{}, other_elements};
  for (std::size_t i = 0; i < second.stores.size(); ++i)
    first.store(copies[second.program.results[i]], second.stores[i].view, second.stores[i].mapping);
  first.name = "fused";
  first.is_deterministic |= second.is_deterministic;
  if (!first.row_dims) first.row_dims = second.row_dims;
  return {std::move(first)};
}

}  // namespace kiln::detail
