#include "codegen/ir/program.h"

#include <algorithm>
#include <utility>

namespace kiln::detail {

bool UserBody::has_tables() const { return std::ranges::count(bindings, Binding::Source::table, &Binding::source) > 0; }

bool UserBody::writes_tables() const {
  return std::ranges::any_of(analysis().signature.parameters, [](const Parameter& parameter) {
    return parameter.is_table && parameter.role != Role::in;
  });
}

bool UserBody::may_meet_bad_index() const {
  const auto reports = [](Bounds bounds) { return bounds != Bounds::skip && bounds != Bounds::unchecked; };
  return reports(row_bounds) || std::ranges::any_of(bindings, reports, &Binding::bounds);
}

ValueId Program::add(Instruction instruction) {
  instructions.push_back(std::move(instruction));
  return static_cast<ValueId>(instructions.size() - 1);
}

int Program::count(Instruction::Code code) const {
  return static_cast<int>(std::ranges::count(instructions, code, &Instruction::code));
}

int Program::cost() const {
  int cost = analysis().cost;
  for (const Instruction& instruction : instructions) cost += instruction.cost;
  return cost;
}

const KernelAnalysis& Program::analysis() const {
  static const auto& of_nothing = *new KernelAnalysis;
  return body ? body->analysis() : of_nothing;
}

bool Program::reports_bad_index() const {
  const auto reports = [](const Instruction& instruction) { return instruction.rule.bounds == Bounds::check; };
  return body ? body->may_meet_bad_index() : std::ranges::any_of(instructions, reports);
}

bool Program::draws() const {
  return !analysis().body.draws.empty() || std::ranges::any_of(instructions, &Instruction::draws);
}

std::vector<bool> Program::needed_for(llvm::ArrayRef<ValueId> values) const {
  std::vector<bool> is_needed(instructions.size());
  for (const ValueId value : values) is_needed[value] = true;
  for (std::size_t id = instructions.size(); id-- > 0;) {
    for (const ValueId argument : instructions[id].arguments)
      is_needed[argument] = is_needed[argument] || is_needed[id];
  }
  return is_needed;
}

std::vector<int> Program::passes_before() const {
  std::vector<int> passes;
  for (const Instruction& instruction : instructions) {
    int latest = 0;
    for (const ValueId argument : instruction.arguments) latest = std::max(latest, passes[argument]);
    passes.push_back(latest + (instruction.takes_row() ? 1 : 0));
  }
  return passes;
}

std::optional<Combine> Program::scan() const {
  if (results.size() != 1 || instructions[results[0]].code != Instruction::Code::scan ||
      std::ranges::count_if(instructions, &Instruction::takes_row) > 1)
    return std::nullopt;
  return static_cast<Combine>(instructions[results[0]].slot);
}

std::vector<std::string_view> Program::reductions() const {
  std::vector<std::string_view> names;
  if (scan()) return names;
  for (const Instruction& instruction : instructions) {
    if (instruction.takes_row()) names.push_back(instruction.function);
  }
  for (const MarkedReduction& reduction : analysis().body.reductions) names.emplace_back(reduction.name);
  return names;
}

std::uint32_t Program::pass_starts() const {
  std::uint32_t starts = 0;
  int k = 0;
  for (const MarkedReduction& reduction : analysis().body.reductions)
    starts |= (reduction.starts_pass ? 1U : 0U) << k++;
  const std::vector<int> passes = passes_before();
  int last = 0;
  for (std::size_t id = 0; id < instructions.size(); ++id) {
    if (!instructions[id].takes_row()) continue;
    // A scan has a pass to itself.
    const int pass = instructions[id].is_reduction() ? passes[id] : -1 - k;
    starts |= (std::exchange(last, pass) != pass ? 1U : 0U) << k++;
  }
  return starts;
}

std::uint32_t Program::scans() const {
  std::uint32_t scans = 0;
  int k = 0;
  for (const MarkedReduction& reduction : analysis().body.reductions) scans |= (reduction.is_scan() ? 1U : 0U) << k++;
  for (const Instruction& instruction : instructions) {
    if (instruction.takes_row()) scans |= (instruction.is_reduction() ? 0U : 1U) << k++;
  }
  return scans != 0 && scan() ? 0 : scans;
}

std::vector<int> Program::group_sizes() const {
  std::vector<int> sizes;
  for (const MarkedReduction& reduction : analysis().body.reductions) sizes.push_back(reduction.group);
  sizes.resize(reductions().size());
  return sizes;
}

}  // namespace kiln::detail
