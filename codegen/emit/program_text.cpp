#include "codegen/emit/program_text.h"

#include <algorithm>

#include "core/text.h"

namespace kiln::detail {
namespace {

// What a held row keeps from pass to pass: each check, and each value from a table that a later reduction or store
// takes.
std::vector<bool> find_kept_values(const KernelSpec& spec) {
  using Code = Instruction::Code;
  const std::vector<Instruction>& instructions = spec.program.instructions;
  std::vector<bool> is_kept(instructions.size()), is_from_table(instructions.size());
  const auto* row = std::get_if<RowSchedule>(&spec.schedule);
  if (row == nullptr || row->span != Span::held || spec.program.body) return is_kept;
  const std::vector<int> passes = spec.program.passes_before();
  std::vector<int> first_needed(instructions.size(), INT32_MAX);
  for (std::size_t id = instructions.size(); id-- > 0;) {
    if (instructions[id].takes_row()) first_needed[id] = passes[id];
    for (const ValueId argument : instructions[id].arguments)
      first_needed[argument] = std::min(first_needed[argument], first_needed[id]);
  }
  for (std::size_t id = 0; id < instructions.size(); ++id) {
    is_from_table[id] = instructions[id].code == Code::lookup;
    is_kept[id] = instructions[id].code == Code::check && passes[id] == 0;
    for (const ValueId argument : instructions[id].arguments) {
      if (!is_from_table[argument] || passes[argument] > 0) continue;
      is_from_table[id] = true;
      if (first_needed[id] > first_needed[argument] && instructions[argument].type != DType::c128)
        is_kept[argument] = true;
    }
  }
  return is_kept;
}

class InstructionText {
  using Code = Instruction::Code;

 public:
  explicit InstructionText(const KernelSpec& spec) : spec_(spec) {}

  std::string lines() {
    std::string lines;
    if (!spec_.tables.each.empty() && !spec_.program.body) {
      const std::optional<std::size_t> column = spec_.tables.column;
      lines = text("    NotedFault fault;\n    const TableRun run = running.start(fault, {});\n",
                   column ? operand_name(spec_, *column) : "Count{}");
    }
    const std::vector<bool> is_kept = find_kept_values(spec_);
    for (ValueId id = 0; id < spec_.program.instructions.size(); ++id) {
      const Instruction& instruction = spec_.program.instructions[id];
      if (instruction.code < Code::convert || (instruction.code == Code::scan && spec_.program.scan())) continue;
      std::string value = text("{}({})", function_of(instruction), joined(arguments_for(instruction)));
      if (is_kept[id] && kept_ < device::most_kept_values)
        value = text("pass.template kept_value<{}>([&] {{ return {}; }})", kept_++, value);
      lines += text("    const {} v{} = {};\n",
                    instruction.code == Code::summarize ? "auto" : value_type(instruction.type), id, value);
      if (instruction.takes_row()) lines += text("    if constexpr (Pass::number <= {}) return;\n", reductions_++);
    }
    return lines;
  }

 private:
  // A check and a draw also take what lets the elements of a chunk share them.
  [[nodiscard]] std::vector<std::string> arguments_for(const Instruction& instruction) const {
    std::vector<std::string> arguments;
    for (const ValueId value : instruction.arguments) arguments.push_back(value_name(spec_, value));
    if (instruction.code == Code::check)
      arguments.emplace_back(is_same_in_chunk(instruction.arguments[0]) ? "run.column.lane == 0" : "true");
    if (!instruction.draws()) return arguments;
    const Instruction& place = spec_.program.instructions[instruction.arguments[2]];
    if (place.code == Code::load && spec_.operands[place.slot].counting.load_bits > 0)
      arguments.push_back(operand_name(spec_, place.slot) + ".anchor()");
    return arguments;
  }

  [[nodiscard]] bool is_same_in_chunk(ValueId value) const {
    const Instruction& instruction = spec_.program.instructions[value];
    if (instruction.code == Code::convert) return is_same_in_chunk(instruction.arguments[0]);
    if (instruction.code != Code::load) return false;
    const auto* row = std::get_if<RowSchedule>(&spec_.schedule);
    const OperandSpec& operand = spec_.operands[instruction.slot];
    return operand.access == AccessKind::broadcast ||
           (operand.mapping == Mapping::row && row != nullptr && !row->has_adjacent_rows());
  }

  std::string function_of(const Instruction& instruction) {
    const std::string_view type = value_type(instruction.type);
    const std::string_view name = instruction.function;
    const auto& [bounds, counts_from_end, dim] = instruction.rule;
    switch (instruction.code) {
      case Code::convert: return text("convert<{}>", type);
      case Code::scan:
      case Code::reduce: return text("pass.template {}<{}>", name, reductions_);
      case Code::summarize: return text("pass.template {}<{}, {}>", name, reductions_, type);
      case Code::check:
        return text("running.template checked_place<Bounds::{}, /*FromEnd=*/{}, /*Argument=*/{}, /*Dim=*/{}>",
                    bounds_name(bounds), counts_from_end, checks_++, dim);
      case Code::lookup:
        return text("Table<0, {}, {}, {}, Bounds::{}, 0>{{table{}, run}}", stored_type(instruction.type), type,
                    table_layout(spec_, instruction.slot, instruction.arguments.size()), bounds_name(bounds),
                    instruction.slot);
      default: return text("op::{}", name);
    }
  }

  const KernelSpec& spec_;
  int reductions_ = 0, checks_ = 0, kept_ = 0;
};

}  // namespace

std::string operand_name(const KernelSpec& spec, std::size_t i) {
  const OperandSpec& operand = spec.operands[i];
  if (operand.access != AccessKind::counter || operand.counting.load_bits > 0)
    return text("{}{}", operand.role == Role::in ? "in" : "out", i);
  const std::optional<int> dim = operand.counting.dim;
  return !dim ? "position" : text("coord{}{}", *dim < 0 ? "_minus" : "", std::abs(*dim));
}

std::string store_name(const KernelSpec& spec, std::size_t store) {
  const auto* first =
      std::ranges::find_if(spec.operands, [](const OperandSpec& operand) { return operand.role != Role::in; });
  return operand_name(spec, static_cast<std::size_t>(first - spec.operands.begin()) + store);
}

std::string value_name(const KernelSpec& spec, ValueId id) {
  using Code = Instruction::Code;
  const Instruction& instruction = spec.program.instructions[id];
  const std::uint32_t slot = instruction.slot;
  switch (instruction.code) {
    case Code::load: return operand_name(spec, slot) + (spec.operands[slot].counting.load_bits > 0 ? ".value()" : "");
    case Code::literal: return text("{}({})", value_type(instruction.type), slot);
    case Code::number:
      return instruction.type == DType::c128 ? text("c128(number{0}[0], number{0}[1])", slot) : text("number{}", slot);
    default:
      // A scan's own schedule scans what is stored.
      return instruction.code == Code::scan && spec.program.scan() ? value_name(spec, instruction.arguments[0])
                                                                   : text("v{}", id);
  }
}

std::string members_text(const std::vector<ArgumentMember>& members) {
  std::string lines;
  for (const auto& [type, name] : members) lines += text("  {} {};\n", type, name);
  return lines;
}

std::string operand_value_type(const KernelSpec& spec, std::size_t i) {
  const OperandSpec& operand = spec.operands[i];
  if (!spec.index && operand.access == AccessKind::counter) return "Count";
  const bool is_product =
      spec.program.scan() == Combine::prod && operand.role != Role::in && kind_of(operand.value) >= Kind::floating;
  return is_product ? text("Product<{}>", value_type(operand.value)) : std::string(value_type(operand.value));
}

std::string table_layout(const KernelSpec& spec, std::size_t table, std::size_t rank) {
  const TableSpec& its = spec.tables.each[table];
  return text(
      "TableLayout<{}, /*Rank=*/{}, /*Unit=*/{}, /*UnitSize=*/{}, /*Lined=*/{}, /*Columns=*/{}, /*MayBeEmpty=*/{}{}>",
      its.wide ? "u64" : "u32", rank, its.unit, its.unit_size, its.lined,
      its.lined >= 0 ? spec.operands[*spec.tables.column].counting.columns : 1, its.may_be_empty,
      its.covers_column ? "" : ", /*CoversColumn=*/false");
}

std::string body_struct(const KernelSpec& spec, const std::string& last_statements) {
  std::vector<std::string> parameters{"const FaultSink&"};
  const bool has_passes = std::holds_alternative<RowSchedule>(spec.schedule) && !spec.program.scan();
  if (has_passes) parameters.insert(parameters.begin(), "const Pass& pass");
  if (!spec.tables.each.empty()) parameters.insert(parameters.begin(), "const Run& running");
  for (std::size_t i = 0; i < spec.program_operands(); ++i) {
    const std::string_view reference = spec.operands[i].role == Role::in ? "" : "&";
    parameters.push_back(text("{}{} {}", operand_value_type(spec, i), reference, operand_name(spec, i)));
  }
  std::vector<std::string> types;
  if (!spec.tables.each.empty()) types.emplace_back("class Run");
  if (has_passes) types.emplace_back("class Pass");
  const std::string start = !types.empty()      ? text("template <{}>\n  KILN_FN auto", joined(types))
                            : spec.program.mask ? "KILN_FN bool"
                                                : "KILN_FN void";
  return text("struct Body {{\n{}  {} operator()({}) const {{\n{}    {}\n  }}\n}};\n",
              members_text(spec.body_arguments), start, joined(parameters), InstructionText(spec).lines(),
              last_statements);
}

std::string state_struct(const KernelSpec& spec, const std::string& members, const std::string& statements) {
  const auto needs_64_bits = [](const OperandSpec& operand) { return operand.counting.load_bits > 32; };
  return text(
      "\nstruct State : CommonState<{}> {{\n  enum : bool {{ has_guards = {} }};\n  const Body& body;\n{}"
      "  KILN_FN void end_chunk() {{\n{}  }}\n}};\n",
      spec.wide || std::ranges::any_of(spec.operands, needs_64_bits) ? "u64" : "u32", spec.tables.guarded.has_value(),
      members, statements);
}

std::string program_text(const KernelSpec& spec) {
  const Program& program = spec.program;
  std::vector<std::string> statements;
  for (std::size_t i = 0; i < program.results.size(); ++i)
    statements.push_back(text("{} = {};", store_name(spec, i), value_name(spec, program.results[i])));
  if (program.mask) statements.push_back(text("return {};", value_name(spec, *program.mask)));
  return body_struct(spec, joined(statements, "\n    ")) + (spec.tables.each.empty() ? "" : state_struct(spec));
}

}  // namespace kiln::detail
