#include "codegen/plan/rows/row_work.h"

#include <algorithm>

#include "core/dtypes.h"
#include "templates/arguments.h"

namespace kiln::detail {
namespace {

bool reduces_one_tensor(const KernelAnalysis& analysis, const Node& call) {
  int tensors = 0;
  for (const std::size_t i : analysis.row.reduced_inputs) {
    if (!call.arguments[i] || call.argument(i).is(Family::number)) continue;
    if (!call.argument(i).is(Family::tensor)) return false;
    ++tensors;
  }
  return tensors == 1;
}

}  // namespace

RowWork row_work(const KernelAnalysis& analysis, const Node& call, int cost, bool has_effects) {
  constexpr int variance_of_doubles = 40;
  const RowAnalysis& row = analysis.row;
  return {.reductions = row.reductions,
          .cost = cost,
          .has_effects = has_effects || row.prints,
          .needs_order = row.needs_order,
          .has_own_merge = row.has_own_merge,
          .has_spread = row.has_spread,
          .reduces_one_tensor = reduces_one_tensor(analysis, call),
          .audit_may_be_long = row.has_loops,
          .state_bytes = row.has_own_merge ? device::max_state_bytes : variance_of_doubles};
}

RowWork scan_work(Combine how, DType type, int cost) {
  return {.cost = cost,
          .has_effects = true,
          .needs_order = true,
          .scan = how,
          .state_bytes = bytes_of(type) * (how == Combine::prod ? 2 : 1)};
}

}  // namespace kiln::detail
