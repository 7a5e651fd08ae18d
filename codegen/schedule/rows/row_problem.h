// All that the schedule of a row or scan kernel depends on.
#pragma once

#include <cstdlib>

#include "codegen/schedule/lengths.h"
#include "codegen/schedule/rows/row_space.h"
#include "codegen/schedule/target.h"

namespace kiln::detail {

// What a kernel does with its rows.
struct RowWork {
  int reductions = 0;  // But for those over groups.
  int reducing_passes = 0;
  int cost = 0;  // As Op::cost.
  bool scans = false;
  bool has_effects = false;           // An element's run writes, prints or may report a fault.
  bool needs_order = false;           // Elements must be taken in row-major order.
  bool has_own_merge = false;         // Its reducers may differ from row to row, and their states may be large.
  bool has_spread = false;            // A reduction keeps a spread, which is cheap only for many values at once.
  bool reduces_one_tensor = false;    // Its other inputs are only used after the last reduction.
  bool keeps_running_totals = false;  // A team works through each batch together, for scans or groups.
  bool draws = false;                 // Random numbers.
  bool sums_columns = false;
  int searches = 0;  // For a cutoff or for ranks.
  int lookups = 0;   // Of other elements of the row.
  bool has_groups = false;
  int merged_group = 0;  // The largest that is reduced or stored.
  int state_bytes = 0;   // No reduction keeps more.

  [[nodiscard]] int passes() const { return reducing_passes + (has_effects ? 1 : 0); }
  // Whether one team must take each row, along it.
  [[nodiscard]] bool needs_one_team() const { return keeps_running_totals || sums_columns || shares_row(); }
  [[nodiscard]] bool needs_whole_chunks() const { return needs_one_team() || has_groups; }
  // Whether a team keeps elements of its row in memory of its own.
  [[nodiscard]] bool shares_row() const { return searches > 0 || lookups > 0; }
  [[nodiscard]] bool shares_passes() const { return reductions > reducing_passes; }
  // Whether a row that is split is read for its totals, and again to be written.
  [[nodiscard]] bool rereads() const { return has_effects && (scans || reductions > 0); }
};

struct RowProblem {
  RowProblem(const IrKernel& kernel, const Target& target);

  [[nodiscard]] std::int64_t length() const { return std::max(space.length(), planned_length); }
  [[nodiscard]] std::int64_t lead_step(const Space& of, std::size_t d = 0) const {
    return std::abs(of.operands[space.lead].stride(d));
  }
  [[nodiscard]] int vector_width() const { return std::min(vector_bytes / widest, most_elements); }
  // Whether the lead stands for a table that is contiguous from row to row.
  [[nodiscard]] bool crosses_table() const;
  [[nodiscard]] int width_along_row() const;
  // Whether the bits of a contiguous row must not depend on the other rows.
  [[nodiscard]] bool is_invariant() const { return length() <= longest_invariant_row; }
  // Whether the rows that neighbour each other in memory have the same lengths, and are left out together.
  [[nodiscard]] bool lines_share_lengths() const;
  // Whether a second launch would no longer find the rows in L2.
  [[nodiscard]] bool outgrows_cache() const;

  const Target& target;
  RowWork work;
  bool has_lengths;
  LengthSlots lengths;
  std::int64_t longest_invariant_row;
  RowSpace space;
  std::vector<bool> is_used_as_stored;  // Of each operand: whether the program does more than convert it.
  std::vector<bool> is_used_but_as_float;
  int lead_bytes;
  // Of the operands that move along a row.
  int widest = 1;
  int inputs = 0;
  int loaded_bytes = 0;
  bool stores = false;
  bool loads_nibbles = false;
  bool has_inout = false;
  bool has_contiguous = false;
  int most_elements = 1;            // That a thread keeps in registers.
  std::int64_t planned_length = 0;  // While its teams are chosen, the longest of its class.
};

}  // namespace kiln::detail
