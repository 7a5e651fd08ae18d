#include "codegen/schedule/rows/row_space.h"

#include <algorithm>

namespace kiln::detail {
namespace {

std::size_t find_lead(const std::vector<Operand>& operands) {
  const auto weight = [](const Operand& operand) {
    double bytes = operand.moved_bytes();
    for (std::size_t d = 0; d < operand.view.shape.size(); ++d)
      bytes *= operand.stride(d) != 0 || operand.is_counter() ? static_cast<double>(operand.view.shape[d]) : 1;
    return std::pair(bytes > operand.bytes() && operand.is_read(), bytes);
  };
  return static_cast<std::size_t>(std::ranges::max_element(operands, {}, weight) - operands.begin());
}

// Whether an input that each row has to itself lies in row-major order within a row.
bool has_contiguous_rows(const Operand& operand, Ints shape, DimSet dims) {
  std::int64_t next = 1;
  for (std::size_t d = shape.size(); d-- > 0;) {
    if (shape[d] <= 1) continue;
    if (dims[d] ? operand.stride(d) != next : operand.stride(d) == 0) return false;
    if (dims[d]) next *= shape[d];
  }
  return operand.is_read() && !operand.is_counter();
}

// The space of a shape, in the memory order of `guide`.
Space space_ordered_by(const View& guide, const Dims& shape, const std::vector<Operand>& operands) {
  std::vector<Operand> all{{{.role = Role::out}, guide}};
  all.insert(all.end(), operands.begin(), operands.end());
  Space space = make_space(shape, std::move(all));
  space.operands.erase(space.operands.begin());
  return space;
}

}  // namespace

RowSpace make_row_space(Ints shape, DimSet dims, std::vector<Operand> operands, bool keep_order,
                        std::int64_t longest_invariant_row) {
  RowSpace space{.lead = find_lead(operands)};
  space.rows = space_ordered_by(operands[space.lead].view, reduced_shape(shape, dims, true), operands);
  // Flipping a dimension has moved the addresses.
  for (std::size_t i = 0; i < operands.size(); ++i) {
    operands[i].view.place = space.rows.operands[i].view.place;
    operands[i].view.address = space.rows.operands[i].view.address;
  }
  const Dims row_shape = reduced_shape(shape, ~dims, true);
  // Which operand leads depends on the number of rows, and the bits of a contiguous row must not.
  keep_order |=
      count_elements(row_shape, "plan") <= longest_invariant_row &&
      std::ranges::any_of(operands, [&](const Operand& operand) { return has_contiguous_rows(operand, shape, dims); });
  space.columns =
      space_ordered_by(keep_order ? counter_view(row_shape) : operands[space.lead].view, row_shape, operands);
  return space;
}

bool RowSpace::is_own_input(std::size_t i) const {
  const Operand& operand = columns.operands[i];
  return operand.is_read() && !operand.is_per_row() && !operand.is_counter() && operand.stride(0) != 0 && !is_shared(i);
}

int RowSpace::own_bytes() const {
  int bytes = 0;
  for (std::size_t i = 0; i < columns.operands.size(); ++i) bytes += is_own_input(i) ? columns.operands[i].bytes() : 0;
  return bytes;
}

bool RowSpace::has_row_inout() const {
  return std::ranges::any_of(
      rows.operands, [](const Operand& operand) { return operand.is_per_row() && operand.spec.role == Role::inout; });
}

bool RowSpace::needs_wide_offsets() const {
  // Each space keeps to 31 bits with room to spare, and so must their sum.
  Space whole = columns;
  whole.sizes.append(rows.sizes);
  whole.count = std::max(columns.count, rows.count);
  for (std::size_t i = 0; i < whole.operands.size(); ++i)
    whole.operands[i].view.strides.append(rows.operands[i].view.strides);
  for (std::size_t i = 0; i < whole.operands.size(); ++i) {
    const Operand& operand = columns.operands[i];
    whole.sizes.append(operand.group_sizes);
    for (std::size_t other = 0; other < whole.operands.size(); ++other)
      whole.operands[other].view.strides.append(other == i ? operand.group_strides
                                                           : IntList(operand.group_sizes.size()));
  }
  for (std::int64_t& size : whole.sizes) size = std::max<std::int64_t>(size, 1);
  return whole.needs_wide_offsets();
}

}  // namespace kiln::detail
