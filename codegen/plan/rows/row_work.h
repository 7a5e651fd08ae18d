// What a kernel does with its rows, as far as its schedule depends on that.
#pragma once

#include <optional>

#include "codegen/call/call.h"
#include "codegen/plan/spec.h"

namespace kiln::detail {

struct RowWork {
  int reductions = 0;
  int cost = 0;                     // As Op::cost.
  bool has_effects = false;         // An element's run writes, prints or may report a fault.
  bool needs_order = false;         // Elements must be taken in row-major order.
  bool has_own_merge = false;       // Its reducers may differ from row to row, and their states may be large.
  bool has_spread = false;          // As RowAnalysis::has_spread.
  bool reduces_one_tensor = false;  // Its other inputs are only used after the last reduction.
  bool audit_may_be_long = false;   // A compiler keeps a loop whose result is not used, and with it the audit.
  std::optional<Combine> scan = {};
  int state_bytes = 0;  // No reduction keeps more.

  [[nodiscard]] int passes() const { return reductions + (has_effects ? 1 : 0); }
  // Whether a row that is split is read for its totals, and again to be written.
  [[nodiscard]] bool rereads() const { return has_effects && (scan || reductions > 0); }
};

// Of a row body that has the arguments of `call`, given whether its bindings write elements or tables, or may fault.
RowWork row_work(const KernelAnalysis& analysis, const Node& call, int cost, bool has_effects);
RowWork scan_work(Combine how, DType type, int cost);

}  // namespace kiln::detail
