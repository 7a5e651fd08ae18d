#include "codegen/ir/print.h"

#include <array>

#include "core/text.h"

namespace kiln::detail {
namespace {

std::string view_text(const View& view) {
  const std::string offset = view.place.offset != 0 ? text("{:+}B", view.place.offset) : "";
  return text("{}{}{} {}{} strides {}", view.place.in == Place::In::tensor ? "tensor" : "buffer", view.place.number,
              offset, view.dtype, view.shape, view.strides);
}

std::string access_text(const ViewAccess& access) {
  constexpr std::array mappings{"", ", for each row", ", at the index", ""};
  return view_text(access.view) + mappings[static_cast<std::size_t>(access.mapping)];
}

std::string index_text(const KernelIndex& index) {
  return text("  index {}, into {} of size {}, bounds {}{}\n", view_text(index.view),
              index.dim ? text("dim {}", *index.dim) : "all dims", index.size, bounds_name(index.bounds),
              index.reports ? ", reported here" : "");
}

std::string instruction_text(const IrKernel& kernel, const Instruction& instruction) {
  using Code = Instruction::Code;
  const std::uint32_t first = instruction.arguments[0];
  if (instruction.code == Code::load) return "load " + access_text(kernel.loads[first]);
  if (instruction.code == Code::number) return text("{} number{}", instruction.type, kernel.number_slots[first]);
  if (instruction.code == Code::literal) return text("{} {}", instruction.type, first);
  std::vector<std::string> values;
  for (const ValueId value : instruction.arguments) values.push_back(text("%{}", value));
  if (instruction.code == Code::convert) return text("{}({})", instruction.type, values[0]);
  const std::string_view kind = instruction.is_reduction() ? "reduce " : instruction.code == Code::scan ? "scan " : "";
  return text("{}{}({})", kind, instruction.function, joined(values));
}

std::string user_body_text(const IrKernel& kernel, const UserBody& body) {
  using Source = Binding::Source;
  constexpr std::array verbs{"reads", "writes", "updates"};
  std::string lines = "  body";
  if (!kernel.counted_dims.empty())
    lines += text(", with coordinates along {}", IntList(kernel.counted_dims.begin(), kernel.counted_dims.end()));
  const std::vector<MarkedReduction>& reductions = body.analysis().body.reductions;
  for (std::size_t k = 0; k < reductions.size(); ++k)
    lines += (k == 0 ? ", which reduces by " : reductions[k].starts_pass ? ", then " : " and ") + reductions[k].name;
  lines += "\n";
  auto table = kernel.tables.begin();
  for (std::size_t i = 0; i < body.bindings.size(); ++i) {
    const Binding& binding = body.bindings[i];
    const Parameter& parameter = body.analysis().signature.parameters[i];
    std::string given = binding.source == Source::absent ? "its default" : text("the constant {:#x}", binding.payload);
    if (binding.source == Source::value) given = text("%{}", binding.payload);
    if (binding.source == Source::store) given = access_text(kernel.stores[binding.payload]);
    if (binding.source == Source::table)
      given = text("the table {}, bounds {}", view_text(table++->view), bounds_name(binding.bounds));
    lines += text("    {} {} {}\n", parameter.name, verbs[static_cast<std::size_t>(parameter.role)], given);
  }
  return lines;
}

std::string ir_text(const IrKernel& kernel) {
  constexpr std::array flag_uses{"", ", setting the flag", ", clearing and setting the flag",
                                 ", unless the flag is set"};
  IntList rows;
  for (std::size_t d = 0; kernel.row_dims && d < kernel.domain.size(); ++d) {
    if ((*kernel.row_dims)[d]) rows.push_back(static_cast<std::int64_t>(d));
  }
  std::string lines =
      text("kernel {} over {}{}{}\n", in_quotes(kernel.name), kernel.domain,
           kernel.row_dims ? text(", rows along {}", rows) : "", flag_uses[static_cast<std::size_t>(kernel.flag)]);
  if (kernel.index) lines += index_text(*kernel.index);
  const Program& program = kernel.program;
  for (ValueId id = 0; id < program.instructions.size(); ++id)
    lines += text("  %{} = {}\n", id, instruction_text(kernel, program.instructions[id]));
  if (program.body) return lines + user_body_text(kernel, *program.body);
  if (kernel.stores.empty()) return lines;
  const bool replaces = program.combine == Combine::replace;
  return lines + text("  {} %{} into {}{}\n",
                      replaces ? "store" : combine_names[static_cast<std::size_t>(program.combine)], program.result,
                      access_text(kernel.stores[0]), program.mask ? text(", if %{}", *program.mask) : "");
}

}  // namespace

std::string ir_text(const Pipeline& pipeline) {
  std::string lines;
  for (std::size_t i = 0; i < pipeline.buffers.size(); ++i) {
    const Buffer& buffer = pipeline.buffers[i];
    const bool is_flag = pipeline.flag == Place{Place::In::buffer, static_cast<std::uint32_t>(i)};
    lines += text("buffer{}: {} bytes{}{}{}\n", i, buffer.bytes, buffer.starts_as_zeros ? " of zeros" : "",
                  buffer.offset ? text(" at {}", *buffer.offset) : "", is_flag ? ", the flag" : "");
  }
  for (const IrKernel& kernel : pipeline.kernels) lines += ir_text(kernel);
  return lines;
}

}  // namespace kiln::detail
