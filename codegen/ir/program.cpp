#include "codegen/ir/program.h"

#include <algorithm>

namespace kiln::detail {

bool UserBody::has_tables() const { return std::ranges::count(bindings, Binding::Source::table, &Binding::source) > 0; }

bool UserBody::writes_tables() const {
  return std::ranges::any_of(analysis().signature.parameters, [](const Parameter& parameter) {
    return parameter.is_table && parameter.role != Role::in;
  });
}

bool UserBody::may_meet_bad_index() const {
  return std::ranges::any_of(bindings, [](const Binding& binding) {
    return binding.bounds != Bounds::skip && binding.bounds != Bounds::unchecked;
  });
}

ValueId Program::add(Instruction instruction) {
  instructions.push_back(std::move(instruction));
  return static_cast<ValueId>(instructions.size() - 1);
}

std::vector<std::string_view> Program::reductions() const {
  std::vector<std::string_view> names;
  for (const Instruction& instruction : instructions) {
    if (instruction.is_reduction()) names.push_back(instruction.function);
  }
  if (!body) return names;
  for (const MarkedReduction& reduction : body->analysis().body.reductions) names.emplace_back(reduction.name);
  return names;
}

std::uint32_t Program::pass_starts() const {
  std::uint32_t starts = 0;
  const std::size_t count = reductions().size();
  for (std::size_t k = 0; k < count; ++k)
    starts |= !body || body->analysis().body.reductions[k].starts_pass ? 1U << k : 0;
  return starts;
}

std::optional<Combine> Program::scan() const {
  if (instructions.empty() || instructions[result].code != Instruction::Code::scan) return std::nullopt;
  return static_cast<Combine>(std::ranges::find(combine_names, instructions[result].function) - combine_names.begin());
}

}  // namespace kiln::detail
