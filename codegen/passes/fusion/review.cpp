#include <algorithm>

#include "codegen/ir/costs.h"
#include "codegen/ir/rewrite.h"
#include "codegen/passes/fusion/steps.h"
#include "codegen/schedule/choose.h"
#include "codegen/schedule/transpose/operand_order.h"

namespace kiln::detail {
namespace {

bool is_too_large(const IrKernel& kernel) {
  const Program& program = kernel.program;
  const auto in_memory = [](const ViewAccess& load) { return !load.view.is_counter(); };
  const auto loads = static_cast<std::size_t>(std::ranges::count_if(kernel.loads, in_memory));
  const auto ops = static_cast<std::size_t>((program.cost() - program.analysis().cost) / costs::cost_of_one_op);
  return program.instructions.size() > costs::most_instructions || ops > 2 * costs::most_ops ||
         loads + kernel.stores.size() + kernel.tables.size() > costs::most_fused_operands ||
         std::ranges::count_if(program.instructions, &Instruction::takes_row) > costs::most_reductions ||
         program.count(Instruction::Code::scan) > device::most_scans;
}

// A thread's faults are kept with its tables. And it has no running totals when it finds a row's own outputs.
bool can_check_indices(const IrKernel& kernel) {
  const std::vector<int> passes = kernel.program.passes_before();
  for (std::size_t id = 0; id < passes.size(); ++id) {
    if (kernel.program.instructions[id].code != Instruction::Code::check) continue;
    if (kernel.tables.empty() || (passes[id] > 0 && kernel.program.scans() != 0)) return false;
  }
  return true;
}

bool has_rows_in_two_orders(const IrKernel* kernel) {
  return kernel->row_dims && needs_transposing(make_space(kernel->domain, operands_of(*kernel)));
}

// Beside other work, a scan has one team along each row.
bool scans_otherwise(const IrKernel& kernel, const Target& target) {
  if (!kernel.program.scan()) return false;
  const auto row = std::get<RowSchedule>(choose(kernel, target).stages[0].schedule);
  return row.teams != Teams::along || row.span != Span::streamed;
}

// What is the same along a row is loaded once for it, which a scan's own schedule can't do.
void map_loads(IrKernel& kernel) {
  const bool loads_for_rows = kernel.long_row_dims().any() && kernel.program.count(Instruction::Code::scan) == 0;
  for (ViewAccess& load : kernel.loads) {
    const bool is_for_each_row =
        loads_for_rows && !load.view.is_counter() && !load.view.moves_along(kernel.long_row_dims());
    load.mapping = is_for_each_row ? Mapping::row : Mapping::element;
  }
}

}  // namespace

Attempt review(IrKernel fused, llvm::ArrayRef<const IrKernel*> parts, const Target& target) {
  if (is_too_large(fused)) return {{}, costs::too_large};
  const bool scans = fused.program.scans() != 0;
  if (!can_check_indices(fused)) return {{}, "its indices are checked in a kernel of their own"};

  // Below this, another launch costs more than a poor schedule does.
  constexpr std::int64_t many_elements = 1 << 17;
  if (fused.elements() >= many_elements || fused.is_deterministic) {
    if (scans && std::ranges::any_of(parts, [&](const IrKernel* part) { return scans_otherwise(*part, target); }))
      return {{}, "a scan of few long rows, or across rows, is quicker by itself"};
    if (fused.elements() >= 8 * many_elements && has_rows_in_two_orders(&fused) &&
        std::ranges::none_of(parts, has_rows_in_two_orders))
      return {{}, "the tensors lie in different orders, and only a map can transpose"};
  }
  if (fused.is_plain()) map_loads(fused);
  return {simplified(fused)};
}

}  // namespace kiln::detail
