#include "codegen/plan/launch.h"

#include "codegen/plan/argument_writer.h"
#include "core/text.h"
#include "kiln/error.h"

namespace kiln::detail {
namespace {

std::string record_type(const device::WalkArguments<>& walk) {
  return text("WalkArguments<{}, {}>", walk.operand.size(), walk.size.size());
}
std::string record_type(const device::TileArguments<>& tile) {
  return text("TileArguments<{}, {}, {}>", tile.operand.size(), tile.dim.size(), tile.count.size());
}
std::string record_type(const device::ExchangeArguments<>& exchange) {
  return text("ExchangeArguments<{}, {}, {}>", exchange.operand.size(), exchange.dim.size(), exchange.count.size());
}
std::string record_type(const device::RowArguments<>& row) {
  return text("RowArguments<{}, {}, {}{}>", row.rows.operand.size(), row.rows.size.size(), row.columns.size.size(),
              row.groups.empty() ? "" : text(", {}", row.groups.size()));
}
std::string record_type(const device::IndexArguments<>& index) {
  return text("IndexArguments<{}, {}>", index.stride.size(), index.size.size());
}

std::string number_type(NumberSpec number) {
  if (number.form == NumberForm::threshold) return text("Threshold<{}>", value_type(number.dtype));
  // A c128 would be aligned to 16 bytes, and records are aligned to 8.
  if (number.dtype == DType::c128) return "Array<double, 2>";
  return text("alignas(8) {}", number.form == NumberForm::compared ? "float" : value_type(number.dtype));
}

device::TableArguments<> table_record(const View& table) {
  device::TableArguments<> record{.data = table.place};
  for (std::size_t d = 0; d < table.shape.size(); ++d) {
    const device::Divisor divisor = make_divisor(table.shape[d]);
    record.dim.push_back({table.shape[d], table.strides[d], static_cast<std::uint32_t>(divisor.magic),
                          static_cast<std::uint32_t>(divisor.shift)});
  }
  if (record.dim.empty()) record.dim.emplace_back();
  return record;
}

device::Frame frame_record(const IrKernel& kernel, bool wide) {
  const Dims steps = row_major_strides(kernel.domain);
  device::Frame frame{.rank = std::ssize(kernel.domain),
                      .row_dims = kernel.row_dims.value_or(DimSet()).to_ulong(),
                      .last_size = kernel.domain.empty() ? 1 : kernel.domain.back()};
  for (std::size_t d = 0; d < kernel.domain.size(); ++d) {
    frame.dim[d] = {make_divisor(kernel.domain[d], wide), make_divisor(steps[d], wide)};
    // The outputs of an empty row may ask for its size.
    frame.dim[d].size.size = static_cast<std::uint64_t>(kernel.domain[d]);
  }
  return frame;
}

// The one place that says what a kernel's arguments are. Both their bytes and their struct follow from it.
void write_arguments(const IrKernel& kernel, const Stage& stage, const Pipeline& pipeline, Launch& launch) {
  ArgumentWriter writer(launch.arguments, pipeline);
  std::vector<ArgumentMember>* members = &launch.spec.arguments;
  const auto add = [&](std::string type, std::string name, const auto& record) {
    members->push_back({std::move(type), std::move(name)});
    writer.write(record);
  };
  add("FaultSink", "faults", FlagAddress{kernel.flag != FlagUse::none ? pipeline.flag : Place{}});
  std::visit([&](const auto& space) { add(record_type(space), "space", space); }, stage.space);
  if (stage.index) add(record_type(*stage.index), "index", *stage.index);
  if (stage.lengths) add(text("LengthArguments<{}>", stage.lengths->dim.size()), "lengths", *stage.lengths);

  members = &launch.spec.body_arguments;
  const Program& program = kernel.program;
  for (std::size_t i = 0; i < program.numbers.size(); ++i) {
    const auto add_number = [&](const auto& value) {
      add(number_type(program.numbers[i]), text("number{}", i), value);
    };
    const NumberSource& source = kernel.numbers[i];
    source.slot ? add_number(NumberArgument{*source.slot, program.numbers[i]}) : add_number(source.fixed);
  }
  for (std::size_t i = 0; i < kernel.tables.size(); ++i) {
    const View& table = kernel.tables[i].view;
    add(text("TableArguments<{}>", table.shape.size()), text("table{}", i), table_record(table));
  }
  if (program.analysis().uses_coordinates) add("Frame", "frame", frame_record(kernel, stage.wide));
  // An empty struct still takes room.
  if (members->empty()) writer.write(std::uint64_t{0});
}

FaultSite fault_site(const IrKernel& kernel) {
  if (kernel.index) return {std::string(kernel.name), {"index"}};
  FaultSite site{std::string(kernel.name), {}};
  for (const Instruction& instruction : kernel.program.instructions) {
    if (instruction.code != Instruction::Code::check) continue;
    site.arguments.emplace_back("index");
    site.fused_ops.emplace_back(instruction.function);
  }
  const KernelAnalysis& analysis = kernel.program.analysis();
  for (std::size_t i = 0; i < analysis.signature.parameters.size(); ++i) {
    const std::string& name = site.arguments.emplace_back(analysis.signature.parameters[i].name);
    if (analysis.signature.parameters[i].length_dim) site.lengths.insert(i);
    const int group = analysis.signature.parameters[i].group;
    const Binding& binding = kernel.program.body->bindings[i];
    if (binding.source == Binding::Source::store)
      site.outputs[kernel.loads.size() + binding.payload] =
          group > 0 ? text("row<{}> {} differs between the elements of a group", group, name)
                    : text("row {} differs between the elements of a row", name);
  }
  if (analysis.body.count("row_at") > 0) site.arguments.emplace_back("the row of row_at");
  for (const MarkedReduction& reduction : analysis.body.reductions)
    site.reductions.push_back(text("{} at line {} of the body", reduction.name, reduction.line));
  return site;
}

}  // namespace

Launch make_launch(const IrKernel& kernel, const Stage& stage, const Pipeline& pipeline) {
  Launch launch{.spec = {.name = kernel.name,
                         .program = kernel.program,
                         .gated = kernel.flag == FlagUse::obeys,
                         .schedule = stage.schedule,
                         .operands = stage.operands,
                         .tables = stage.tables,
                         .wide = stage.wide},
                .blocks = static_cast<std::uint32_t>(stage.blocks),
                .reason = stage.reason};
  if (kernel.index)
    launch.spec.index = {kernel.index->bounds, kernel.index->counts_from_end, kernel.index->reports,
                         kernel.index->runs.has_value(), kernel.index->checks_itself};
  if (kernel.reports_faults()) launch.site = fault_site(kernel);
  write_arguments(kernel, stage, pipeline, launch);
  launch.spec.argument_bytes = launch.arguments.words.size() * sizeof(std::uint64_t);
  if (launch.spec.argument_bytes > LaunchArguments::max_bytes) {
    fail<ValueError>("{}: its numbers and layouts take {} bytes, and a launch has room for {}; eval() part of it",
                     pipeline.name, launch.spec.argument_bytes, LaunchArguments::max_bytes);
  }
  return launch;
}

}  // namespace kiln::detail
