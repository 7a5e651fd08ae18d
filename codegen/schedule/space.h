// An iteration space in memory order, with as few dimensions as its operands allow.
#pragma once

#include <algorithm>
#include <bit>
#include <optional>
#include <vector>

#include "codegen/schedule/hardware.h"
#include "codegen/schedule/schedule.h"

namespace kiln::detail {

// A kernel's operand, broadcast to the shape that the kernel iterates over.
struct Operand {
  OperandSpec spec;
  View view;
  // For an indexed operand: what one step of the index adds, for each of Space::index_sizes.
  IntList index_strides = {};
  // The dimension of `view` that the index stands in for, where its stride is 0. It only affects the order.
  std::optional<std::size_t> index_dim = {};
  // For a counter along which lookups go through a table: the size of the table's elements.
  int table_bytes = 0;
  // For one with a value for each group, `view` has the row's first. These count the groups, innermost first.
  IntList group_sizes = {}, group_strides = {};
  std::int64_t batch_stride = 0;  // That the first dimension would have, if its size were more than 1.
  std::int64_t row_stride = 0;    // A guess at the same, for the last.

  [[nodiscard]] int bytes() const { return view.bytes(); }
  [[nodiscard]] std::int64_t stride(std::size_t d) const { return view.strides[d]; }
  [[nodiscard]] bool is_written() const { return spec.role != Role::in; }
  [[nodiscard]] bool is_read() const { return spec.role != Role::out; }
  [[nodiscard]] bool is_indexed() const { return spec.mapping == Mapping::indexed; }
  // Whether its view stays the same along a row.
  [[nodiscard]] bool is_per_row() const { return spec.mapping == Mapping::row || spec.mapping == Mapping::group; }
  [[nodiscard]] bool has_nibbles() const { return view.place.in_nibbles; }
  [[nodiscard]] bool is_per_column() const { return spec.mapping == Mapping::column; }
  // What it moves for each element, itself or through a table.
  [[nodiscard]] int moved_bytes() const {
    return is_counter() ? table_bytes : is_per_row() || is_per_column() ? 0 : bytes();
  }
  [[nodiscard]] bool is_counter() const { return spec.access == AccessKind::counter; }
  // Whether the `width` elements from `first` along `dim`, where the stride is 1 or -1, are aligned to their size.
  [[nodiscard]] bool starts_aligned(std::size_t dim, int width, std::int64_t first = 0) const;
  // Whether they can be loaded as the aligned words around them, in fewer accesses than one each.
  [[nodiscard]] bool can_shift(std::size_t dim, int width) const {
    return !is_written() && std::abs(stride(dim)) == 1 && bytes() < 4 && bytes() * width >= 8 && !has_nibbles();
  }
};

Operand operand_of(const ViewAccess& access, Ints domain);
Operand counter_operand(const View& positions);
// As Stage::operands, for a kernel with no index.
std::vector<Operand> operands_of(const IrKernel& kernel);

struct Space {
  // Dimension 0 is the innermost, here and in the operands' strides. There is at least one.
  IntList sizes;
  std::vector<Operand> operands;
  std::int64_t count = 0;
  // For an indexed kernel: the operand that holds the index, and the sizes that it selects from, innermost first.
  std::optional<std::size_t> index = {};
  IntList index_sizes = {};

  [[nodiscard]] std::size_t rank() const { return sizes.size(); }
  // Whether it has an index, and that is the same along the innermost dimension.
  [[nodiscard]] bool moves_slices() const { return index && operands[*index].stride(0) == 0; }
  // How many different elements an operand has.
  [[nodiscard]] std::int64_t footprint(const Operand& operand) const;
  // Whether some position or offset needs more than 31 bits.
  [[nodiscard]] bool needs_wide_offsets() const;
  [[nodiscard]] OperandSpecs specs() const;
};

// Drops, flips, sorts and merges dimensions. Outputs decide the order, and inputs break ties.
Space make_space(Ints shape, std::vector<Operand> operands);
// With the dimension that a larger batch would have, if this is a small one of 1: they then share a kernel.
Space with_batch_of_one(Space space, Ints shape);
// With the innermost dimension that longer rows would have, if these have one element.
Space with_row_of_one(Space space, Ints shape);

// Powers of two, from 1 to 2^30.
constexpr int power_at_least(std::int64_t n) {
  return static_cast<int>(std::bit_ceil(static_cast<std::uint64_t>(std::clamp<std::int64_t>(n, 1, 1 << 30))));
}
constexpr int power_at_most(std::int64_t n) {
  return static_cast<int>(std::bit_floor(static_cast<std::uint64_t>(std::clamp<std::int64_t>(n, 1, 1 << 30))));
}

// How many elements a thread may take before the unrolled body is too slow to compile.
constexpr int unroll_limit(int cost) {
  return cost <= 64 ? 32 : cost <= 128 ? 16 : cost <= 256 ? 8 : cost <= 512 ? 4 : cost <= 1024 ? 2 : 1;
}

}  // namespace kiln::detail
