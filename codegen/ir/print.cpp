#include "codegen/ir/print.h"

#include <array>

#include "core/text.h"

namespace kiln::detail {
namespace {

std::string view_text(const View& view) {
  if (view.is_counter()) return text("counter from {} over {} strides {}", view.place.offset, view.shape, view.strides);
  const std::string offset = view.place.offset != 0 ? text("{:+}B", view.place.offset) : "";
  return text("{}{}{} {}{} strides {}", view.place.in == Place::In::tensor ? "tensor" : "buffer", view.place.number,
              offset, view.dtype, view.shape, view.strides);
}

std::string access_text(const ViewAccess& access) {
  constexpr std::array mappings{"", ", for each row",         ", for each group", ", at the index",
                                "", ", summed over some rows"};
  return view_text(access.view) + mappings[static_cast<std::size_t>(access.mapping)];
}

std::string index_text(const KernelIndex& index) {
  return text("  index {}, into {} of size {}, bounds {}{}{}\n", view_text(index.view),
              index.dim ? text("dim {}", *index.dim) : "all dims", index.size, bounds_name(index.bounds),
              index.reports         ? ", reported here"
              : index.checks_itself ? ", checked by each block"
                                    : "",
              index.runs ? ", in the order of " + view_text(*index.runs) : "");
}

std::string instruction_text(const IrKernel& kernel, const Instruction& instruction) {
  using Code = Instruction::Code;
  const std::uint32_t slot = instruction.slot;
  if (instruction.code == Code::load) return "load " + access_text(kernel.loads[slot]);
  if (instruction.code == Code::number) {
    const NumberSource& source = kernel.numbers[slot];
    return source.slot ? text("{} number{}", instruction.type, *source.slot) : text("argument {}", source.fixed);
  }
  if (instruction.code == Code::literal) return text("{} {}", instruction.type, slot);
  std::vector<std::string> values;
  for (const ValueId value : instruction.arguments) values.push_back(text("%{}", value));
  if (instruction.code == Code::convert) return text("{}({})", instruction.type, values[0]);
  if (instruction.code == Code::lookup)
    return text("look up ({}) in {}", joined(values), view_text(kernel.tables[slot].view));
  if (instruction.code == Code::check)
    return text("index({}) of {}, bounds {}", joined(values), instruction.function,
                bounds_name(instruction.rule.bounds));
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
    if (binding.source == Source::value) given = text("%{}", binding.value);
    if (parameter.length_dim) given += text(", as the length along {}", *parameter.length_dim);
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
  const bool replaces = program.combine == Combine::replace;
  for (std::size_t i = 0; i < kernel.stores.size(); ++i) {
    lines +=
        text("  {} %{} into {}{}\n", replaces ? "store" : combine_names[static_cast<std::size_t>(program.combine)],
             program.results[i], access_text(kernel.stores[i]), program.mask ? text(", if %{}", *program.mask) : "");
  }
  return lines;
}

}  // namespace

std::string ir_text(const Pipeline& pipeline) {
  std::string lines;
  for (std::size_t i = 0; i < pipeline.buffers.size(); ++i) {
    const Buffer& buffer = pipeline.buffers[i];
    if (buffer.bytes == 0) continue;
    const bool is_flag = pipeline.flag == Place{Place::In::buffer, static_cast<std::uint32_t>(i)};
    lines += text("buffer{}: {} bytes{}{}{}{}\n", i, buffer.bytes, buffer.starts_as_zeros ? " of zeros" : "",
                  buffer.offset ? text(" at {}", *buffer.offset) : "", is_flag ? ", the flag" : "",
                  buffer.why.empty() ? "" : text(", for {}: {}", buffer.op, buffer.why));
  }
  for (const IrKernel& kernel : pipeline.kernels) lines += ir_text(kernel);
  return lines;
}

}  // namespace kiln::detail
