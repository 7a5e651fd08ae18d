// The two iteration spaces of a row or scan kernel: that of its rows, and that of a row's elements.
#pragma once

#include "codegen/graph/row_ops.h"
#include "codegen/schedule/space.h"

namespace kiln::detail {

// Up to this length, the bits of a contiguous row depend on nothing but the row.
inline constexpr std::int64_t longest_unsplit_row = 16'384;

// Both have the same operands. The addresses are those of `columns`.
struct RowSpace {
  Space rows;
  Space columns;
  std::size_t lead = 0;  // The input with the most bytes, or else the output, which both are ordered for.

  [[nodiscard]] std::int64_t length() const { return columns.count; }
  // Whether several rows have the same elements of an operand, as of a weight.
  [[nodiscard]] bool is_shared(std::size_t i) const { return rows.footprint(rows.operands[i]) < rows.count; }
  // Whether it is read, and has an element of its own for each of the call's.
  [[nodiscard]] bool is_own_input(std::size_t i) const;
  // Of all those, for each element.
  [[nodiscard]] int own_bytes() const;
  [[nodiscard]] bool has_row_inout() const;
  [[nodiscard]] bool needs_wide_offsets() const;
};

// The operands are broadcast to `shape`.
RowSpace make_row_space(Ints shape, DimSet dims, std::vector<Operand> operands, bool keep_order,
                        std::int64_t longest_invariant_row);

}  // namespace kiln::detail
