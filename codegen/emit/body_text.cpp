#include "codegen/emit/body_text.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "codegen/emit/body_names.h"
#include "core/text.h"

namespace kiln::detail {
namespace {

std::string operand_name(const KernelSpec& spec, std::size_t i) {
  const OperandSpec& operand = spec.operands[i];
  return operand.access == AccessKind::counter ? "position" : text("{}{}", operand.role == Role::in ? "in" : "out", i);
}

std::string store_name(const KernelSpec& spec, std::size_t store) {
  const auto* first =
      std::ranges::find_if(spec.operands, [](const OperandSpec& operand) { return operand.role != Role::in; });
  return operand_name(spec, static_cast<std::size_t>(first - spec.operands.begin()) + store);
}

std::string value_name(const KernelSpec& spec, ValueId id) {
  using Code = Instruction::Code;
  const Instruction& instruction = spec.program.instructions[id];
  const std::uint32_t first = instruction.arguments[0];
  switch (instruction.code) {
    case Code::load: return operand_name(spec, first);
    case Code::literal: return text("{}({})", value_type(instruction.type), first);
    case Code::number:
      return instruction.type == DType::c128 ? text("c128(number{0}[0], number{0}[1])", first)
                                             : text("number{}", first);
    // The schedule scans what is stored.
    case Code::scan: return value_name(spec, first);
    default: return text("v{}", id);
  }
}

std::string statements(const KernelSpec& spec) {
  using Code = Instruction::Code;
  std::string lines;
  int reductions = 0;
  for (ValueId id = 0; id < spec.program.instructions.size(); ++id) {
    const auto& [code, dtype, name, values] = spec.program.instructions[id];
    if (code < Code::convert || code == Code::scan) continue;
    std::vector<std::string> arguments;
    for (const ValueId value : values) arguments.push_back(value_name(spec, value));
    const std::string_view type = value_type(dtype);
    const std::string function = code == Code::convert  ? text("convert<{}>", type)
                                 : code == Code::call   ? text("op::{}", name)
                                 : code == Code::reduce ? text("pass.template {}<{}>", name, reductions)
                                                        : text("pass.template {}<{}, {}>", name, reductions, type);
    lines +=
        text("    const {} v{} = {}({});\n", code == Code::summarize ? "auto" : type, id, function, joined(arguments));
    if (code >= Code::reduce) lines += text("    if constexpr (Pass::number <= {}) return;\n", reductions++);
  }
  return lines;
}

std::string body_struct(const KernelSpec& spec, const std::string& last_statement) {
  std::vector<std::string> parameters{spec.program.body ? "const FaultSink& faults" : "const FaultSink&"};
  const bool has_passes = std::holds_alternative<RowSchedule>(spec.schedule) && !spec.program.scan();
  if (has_passes) parameters.insert(parameters.begin(), "const Pass& pass");
  for (std::size_t i = 0; i < spec.program_operands(); ++i) {
    const std::string_view reference = spec.operands[i].role == Role::in ? "" : "&";
    parameters.push_back(text("{}{} {}", operand_value_type(spec, i), reference, operand_name(spec, i)));
  }
  const std::string_view start = has_passes          ? "template <class Pass>\n  KILN_FN auto"
                                 : spec.program.mask ? "KILN_FN bool"
                                                     : "KILN_FN void";
  return text("struct Body {{\n{}  {} operator()({}) const {{\n{}    {}\n  }}\n}};\n",
              members_text(spec.body_arguments), start, joined(parameters), statements(spec), last_statement);
}

std::string constant_text(const Binding& binding) {
  const std::string_view type = value_type(binding.seen);
  if (kind_of(binding.seen) != Kind::floating) return text("{}({}UL)", type, binding.payload);
  const double value = binding.seen == DType::f32 ? std::bit_cast<float>(static_cast<std::uint32_t>(binding.payload))
                                                  : std::bit_cast<double>(binding.payload);
  if (std::isfinite(value)) return text("{}({})", type, text("{:#}", value));
  return text("{}({})", type,
              std::isnan(value) ? "__builtin_nan(\"\")"
              : value > 0       ? "__builtin_huge_val()"
                                : "-__builtin_huge_val()");
}

// It goes on the user's last line of code, so that a mistake there is blamed on that.
std::string with_last_semicolon(std::string body) {
  const std::vector<Token> tokens = tokenize(body);
  if (tokens.empty() || tokens.back().text == ";") return body;
  const auto end = static_cast<std::size_t>(tokens.back().text.data() - body.data()) + tokens.back().text.size();
  return body.find('#') == std::string::npos ? body.insert(end, ";") : body.append("\n\n;");
}

// The compiler's messages then give the kernel's name, and lines within the user's text.
std::string quoted_block(std::string_view file, std::string_view code) {
  return text("#line 1 {}\n{}\n\n{}", in_quotes(file), code, resume_marker);
}

class UserBodyText {
  using Source = Binding::Source;

 public:
  explicit UserBodyText(const KernelSpec& spec)
      : spec_(spec), kernel_(spec.definition()->text()), analysis_(spec.program.body->analysis()) {
    variables_.resize(analysis_.signature.variables.size());
    if (kernel_.is_rowwise) pass("const KilnPass& kiln_pass", "pass");
    for (std::size_t i = 0; i < spec.program.body->bindings.size(); ++i)
      add(i, analysis_.signature.parameters[i], spec.program.body->bindings[i]);
  }

  [[nodiscard]] std::string str() const {
    const bool coordinates = analysis_.uses_coordinates;
    const std::string preamble =
        kernel_.options.preamble.empty() ? "" : quoted_block(kernel_.name + " (preamble)", kernel_.options.preamble);
    // A row body has a deduced type, which makes the compiler read it before the code that runs it.
    const std::string_view start =
        kernel_.is_rowwise ? "  template <class KilnPass>\n  KILN_FN auto" : "  KILN_FN void";
    const std::string element =
        text("struct KilnElement{} {{\n{}{}\n{} kiln_body({}) const {{\n{}{}{}  }}\n}};\n",
             coordinates ? text(" : Coordinates<{}>", spec_.wide ? "u64" : "u32") : "", declarations_,
             coordinates && !analysis_.has_own_flat_index
                 ? "  KILN_FN i64 flat_index() const { return kiln_watched(kiln_position, true); }\n"
                 : "",
             start, joined(parameters_), kernel_.is_rowwise ? "    if (false) return;\n" : "",
             kernel_.is_rowwise && analysis_.prints ? "    const Printer printf{kiln_pass.effects};\n" : "",
             quoted_block(kernel_.name, with_last_semicolon(analysis_.body.text)));
    const std::string_view place = kernel_.is_rowwise ? "{frame, position, pass.trace}" : "{frame, position}";
    const std::string call =
        text("return user::KilnElement{{{}}}.kiln_body({});", coordinates ? place : "", joined(arguments_));
    return text("namespace user {{\n\n{}{}\n{}\n}}  // namespace user\n\n{}",
                joined(variables_, "") + overloaded_names(kernel_), preamble, element, body_struct(spec_, call));
  }

 private:
  void add(std::size_t i, const Parameter& parameter, const Binding& binding) {
    const std::string_view seen = value_type(binding.seen);
    const std::string type(parameter.type ? seen : analysis_.signature.variables[parameter.variable]);
    if (!parameter.type) variables_[parameter.variable] = text("using {} = {};\n", type, seen);
    declarations_ += text("  using kiln_dtype_of_{} = {};\n", parameter.name, value_type(binding.stored));
    declarations_ +=
        text("  enum : bool {{ kiln_given_{} = {} }};\n", parameter.name, binding.source != Source::absent);
    if (parameter.is_constant) {
      const std::string value =
          binding.source == Source::absent ? text("{}({})", seen, *parameter.fallback) : constant_text(binding);
      declarations_ += text("  static constexpr {} {} = {};\n", seen, parameter.name, value);
    } else if (binding.source == Source::table) {
      const std::string table = text("Table<{}, {}, {}, {}, Bounds::{}, {}>", i, stored_type(binding.stored), seen,
                                     binding.payload, bounds_name(binding.bounds), parameter.role != Role::in);
      const bool has_position = !spec_.operands.empty() && spec_.operands.back().access == AccessKind::counter;
      pass(text("device::{} {}", table, parameter.name),
           text("{{table{}, faults, {}{}}}", tables_++, has_position ? "position" : "0",
                kernel_.is_rowwise ? ", pass.effects, pass.trace" : ""));
    } else if (binding.source == Source::store) {
      pass(text("{}& {}", type, parameter.name), store_name(spec_, binding.payload));
    } else {
      pass(text("{} {}", type, parameter.name), binding.source == Source::absent
                                                    ? text("{}({})", seen, *parameter.fallback)
                                                    : value_name(spec_, static_cast<ValueId>(binding.payload)));
    }
  }

  void pass(std::string parameter, std::string argument) {
    parameters_.push_back(std::move(parameter));
    arguments_.push_back(std::move(argument));
  }

  const KernelSpec& spec_;
  const KernelText& kernel_;
  const KernelAnalysis& analysis_;
  std::vector<std::string> variables_, parameters_, arguments_;
  std::string declarations_;
  int tables_ = 0;
};

}  // namespace

std::string members_text(const std::vector<ArgumentMember>& members) {
  std::string lines;
  for (const auto& [type, name] : members) lines += text("  {} {};\n", type, name);
  return lines;
}

std::string operand_value_type(const KernelSpec& spec, std::size_t i) {
  const OperandSpec& operand = spec.operands[i];
  const bool is_product =
      spec.program.scan() == Combine::prod && operand.role != Role::in && kind_of(operand.value) >= Kind::floating;
  return is_product ? text("Product<{}>", value_type(operand.value)) : std::string(value_type(operand.value));
}

std::string body_text(const KernelSpec& spec) {
  const Program& program = spec.program;
  if (program.body) return UserBodyText(spec).str();
  const std::string store = text("{} = {};", store_name(spec, 0), value_name(spec, program.result));
  return body_struct(spec, program.mask ? text("{}\n    return {};", store, value_name(spec, *program.mask)) : store);
}

}  // namespace kiln::detail
