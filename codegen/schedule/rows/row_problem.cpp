#include "codegen/schedule/rows/row_problem.h"

#include <algorithm>
#include <numeric>

#include "codegen/schedule/tuning.h"

namespace kiln::detail {
namespace {

// How many of the call's inputs the reductions take.
int reduced_inputs(const IrKernel& kernel) {
  const Program& program = kernel.program;
  llvm::SmallVector<ValueId, 8> reduced;
  for (const std::size_t i : program.analysis().reduced_inputs) {
    const Binding& binding = program.body->bindings[i];
    if (binding.source == Binding::Source::value) reduced.push_back(binding.value);
  }
  for (ValueId id = 0; id < program.instructions.size(); ++id) {
    if (program.instructions[id].takes_row()) reduced.push_back(id);
  }
  const std::vector<bool> is_needed = program.needed_for(reduced);
  int count = 0;
  for (std::size_t id = 0; id < is_needed.size(); ++id)
    count += is_needed[id] && program.instructions[id].code == Instruction::Code::load ? 1 : 0;
  return count;
}

RowWork work_of(const IrKernel& kernel) {
  constexpr int variance_of_doubles = 40;
  const Program& program = kernel.program;
  if (const std::optional<Combine> scan = program.scan()) {
    const int bytes = bytes_of(kernel.stores[0].value) * (scan == Combine::prod ? 2 : 1);
    return {
        .cost = kernel.program.cost(), .scans = true, .has_effects = true, .needs_order = true, .state_bytes = bytes};
  }
  const std::vector<std::string_view> reductions = program.reductions();
  const auto count = [&](std::string_view reducer) {
    return static_cast<int>(std::ranges::count(reductions, reducer));
  };
  const auto has = [&](std::string_view reducer) { return count(reducer) > 0; };
  const int rankings = count("top_rank") + count("top_column");
  const auto is_for_each_element = [](const ViewAccess& access) {
    return access.role != Role::in && access.mapping != Mapping::row;
  };
  std::vector<int> groups = program.group_sizes();
  const auto grouped = static_cast<int>(std::ssize(groups) - std::ranges::count(groups, 0));
  for (const ViewAccess& store : kernel.stores) groups.push_back(store.group);
  const int merged_group = groups.empty() ? 0 : std::ranges::max(groups);
  const bool has_groups =
      merged_group > 0 || std::ranges::count(kernel.loads, Mapping::group, &ViewAccess::mapping) > 0;
  return {.reductions = static_cast<int>(reductions.size()) - grouped,
          .reducing_passes = std::popcount(program.pass_starts()) - grouped,
          .cost = kernel.program.cost(),
          .has_effects = std::ranges::any_of(kernel.stores, is_for_each_element) ||
                         std::ranges::any_of(kernel.tables, is_for_each_element) ||
                         (program.body && (program.body->may_meet_bad_index() || program.body->analysis().prints)),
          .needs_order =
              has("argmax") || has("argmin") || rankings > 0 || has("row_at") || program.scans() != 0 || has_groups,
          .has_own_merge = has("reduce"),
          .has_spread = has("var") || has("spread_of") || has("logsumexp"),
          .reduces_one_tensor = reduced_inputs(kernel) == 1,
          .keeps_running_totals = program.scans() != 0 || merged_group > 0,
          .draws = program.draws(),
          .sums_columns = kernel.has_store(Mapping::column),
          .searches = count("cutoff") + rankings,
          .lookups = count("row_at"),
          .has_groups = has_groups,
          .merged_group = merged_group,
          .state_bytes = has("reduce") ? device::max_state_bytes : variance_of_doubles};
}

// Of each operand: whether the program does more than convert it, to `type` if that is given.
std::vector<bool> find_used_as_stored(const IrKernel& kernel, std::size_t operands, std::optional<DType> type = {}) {
  const std::vector<Instruction>& instructions = kernel.program.instructions;
  std::vector<bool> is_used(operands);
  const auto use = [&](ValueId value) {
    if (instructions[value].code == Instruction::Code::load) is_used[instructions[value].slot] = true;
  };
  std::ranges::for_each(kernel.program.results, use);
  for (const Instruction& instruction : instructions) {
    if (instruction.code != Instruction::Code::convert || type.value_or(instruction.type) != instruction.type)
      std::ranges::for_each(instruction.arguments, use);
  }
  return is_used;
}

// How many of the call's inputs an operand stands for.
int uses_of(const IrKernel& kernel, std::size_t operand) {
  const auto loads_it = [&](const Instruction& instruction) {
    return instruction.code == Instruction::Code::load && instruction.slot == operand;
  };
  return std::max(static_cast<int>(std::ranges::count_if(kernel.program.instructions, loads_it)), 1);
}

// Each chunk repeats the work on its group's scale. But a store of two vectors would write its sectors in halves.
bool takes_two_vectors(const RowProblem& problem, int width) {
  const Space& columns = problem.space.columns;
  const auto allows = [&](const Operand& operand) {
    return operand.table_bytes == 0 && (!operand.is_written() || 2 * width * operand.moved_bytes() <= vector_bytes);
  };
  return (problem.work.merged_group > 0 || (problem.work.has_groups && problem.loads_nibbles)) && problem.widest > 1 &&
         width * problem.widest == vector_bytes && 2 * width <= problem.most_elements &&
         columns.sizes[0] % (2L * width) == 0 && problem.space.length() > tuning::row::longest_row_of_narrow_groups &&
         !problem.work.shares_row() && std::ranges::all_of(columns.operands, allows);
}

}  // namespace

RowProblem::RowProblem(const IrKernel& kernel, const Target& target)
    : target(target),
      work(work_of(kernel)),
      has_lengths(kernel.program.has_lengths()),
      lengths(kernel),
      longest_invariant_row(has_lengths || kernel.is_deterministic ? INT64_MAX : longest_unsplit_row),
      space(make_row_space(kernel.domain, *kernel.row_dims, operands_of(kernel),
                           work.needs_order || lengths.limits_columns, longest_invariant_row)),
      is_used_as_stored(find_used_as_stored(kernel, space.columns.operands.size())),
      is_used_but_as_float(find_used_as_stored(kernel, space.columns.operands.size(), DType::f32)),
      lead_bytes(space.columns.operands[space.lead].bytes()) {
  lead_bytes = std::max(lead_bytes, space.columns.operands[space.lead].table_bytes);
  int register_bytes = 0;
  int operands = 0;
  for (std::size_t i = 0; i < space.columns.operands.size(); ++i) {
    const Operand& operand = space.columns.operands[i];
    // Two inputs may be the same view only because the call has one row, which must not change its bits.
    const int uses = is_invariant() ? uses_of(kernel, i) : 1;
    operands += uses;
    const int bytes = operand.moved_bytes();
    register_bytes += operand.is_per_column() ? operand.bytes() : 0;
    if (bytes == 0 || (operand.stride(0) == 0 && !operand.is_counter())) continue;
    // The index of a table that is taken across rows is the same for all of a vector.
    if (crosses_table() && space.rows.operands[i].stride(0) == 0) continue;
    widest = std::max(widest, bytes);
    has_contiguous |= std::abs(operand.stride(0)) == 1;
    stores |= operand.is_written();
    if (!operand.is_read()) continue;
    inputs += uses;
    loads_nibbles |= operand.has_nibbles();
    has_inout |= operand.is_written();
    loaded_bytes += uses * bytes;
    register_bytes += uses * std::max(bytes, 4);
  }
  loaded_bytes = std::max(loaded_bytes, 1);
  const int by_registers = std::max(power_at_most(tuning::row::register_bytes / std::max(register_bytes, 4)),
                                    operands <= 8 ? 2 * vector_bytes / widest : 1);
  // Two operands of halves that are loaded as vectors stay packed, in the registers that one would take as floats. So
  // do three beside a sum of columns, whose blocks are fewer.
  const bool are_few = work.sums_columns ? register_bytes == 16 : loaded_bytes == 4 && work.reducing_passes == 1;
  const bool stays_packed =
      widest == 2 && are_few && space.columns.sizes[0] % 8 == 0 && length() <= longest_unsplit_row;
  // Each pass of a sampler runs only a small part of its body.
  const int cost = work.searches > 0 || work.draws ? work.cost / std::max(work.passes(), 1) : work.cost;
  most_elements = std::min(unroll_limit(cost), by_registers * (stays_packed ? 2 : 1));
}

bool RowProblem::crosses_table() const {
  const Operand& lead = space.columns.operands[space.lead];
  return lead.table_bytes > 0 && lead.stride(0) == 0;
}

int RowProblem::width_along_row() const {
  if (length() == 0) return 1;
  const std::int64_t run = space.columns.sizes[0];
  const auto width = static_cast<int>(std::gcd<std::int64_t>(has_contiguous ? vector_width() : 1, run));
  if (takes_two_vectors(*this, width)) return 2 * width;
  const bool is_short = run * widest <= 2 * sector_bytes;
  // Each width has kernels of its own. One that falls short of a vector is only worth them for narrow elements.
  if (space.columns.rank() == 1 && !work.has_groups && width < vector_width() && length() <= longest_unsplit_row)
    return length() > tuning::row_classes::longest_in_singles && width * widest >= 4 ? std::max(4 / widest, 1) : 1;
  if (space.columns.rank() == 1 || work.has_groups || width > 1 || (!is_short && (widest > 2 || stores))) return width;
  // A chunk is located once, so an odd one pays even though its elements are loaded one by one.
  int odd = std::min(most_elements, is_short ? 31 : 7);
  while (run % odd != 0) --odd;
  return odd;
}

bool RowProblem::lines_share_lengths() const {
  const auto moves = [&](std::size_t slot) { return space.rows.operands[slot].stride(0) != 0; };
  return std::ranges::none_of(lengths.values, moves) && std::ranges::none_of(lengths.coordinates, moves);
}

bool RowProblem::outgrows_cache() const {
  const int bytes = space.own_bytes();
  return bytes > 0 && space.rows.count * length() >= target.kept_bytes() / bytes;
}

}  // namespace kiln::detail
