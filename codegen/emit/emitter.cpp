#include "codegen/emit/emitter.h"

#include <algorithm>

#include "codegen/emit/body_names.h"
#include "codegen/emit/body_text.h"
#include "codegen/emit/summary.h"
#include "codegen/emit/template_library.h"
#include "core/text.h"
#include "templates/arguments.h"

namespace kiln::detail {
namespace {

constexpr std::array<std::string_view, 3> role_names{"in", "out", "inout"};
constexpr std::array<std::string_view, 5> combine_names{"replace", "sum", "prod", "amax", "amin"};

constexpr std::array<std::string_view, 8> headers_of_every_kernel{
    "templates/convert.h",  "templates/stream_order.h",   "templates/ops/arithmetic.h",   "templates/ops/comparison.h",
    "templates/ops/bits.h", "templates/ops/activation.h", "templates/ops/complex_math.h", "templates/arguments.h"};

// What a schedule adds to a kernel's source.
struct Glue {
  std::string_view header;
  std::string space;     // The type of the arguments that describe the iteration space.
  std::string schedule;  // The type that holds the schedule's constants.
  std::string statement;
  std::string attributes = {};      // Of the kernel, beside its launch bounds.
  std::string blocks_at_once = {};  // That must fit on one SM.
  // The compiler reads a parameter again after each store, and repeats all that follows from it, such as a row's
  // division by its length. So such a kernel works on a copy.
  bool stores_in_steps = false;
};

std::string operand_type(const KernelSpec& spec, std::size_t i) {
  const OperandSpec& operand = spec.operands[i];
  std::vector<std::string> traits;
  for (const OperandTrait& trait : operand_traits) {
    if (operand.*trait.member) traits.emplace_back(trait.name);
  }
  const std::string type =
      text("Operand<{}, Role::{}, {}, {}, Access::{}{}{}>", i, role_names[static_cast<std::size_t>(operand.role)],
           stored_type(operand.dtype), operand_value_type(spec, i),
           access_names[static_cast<std::size_t>(operand.access)], traits.empty() ? "" : ", ", joined(traits, " | "));
  if (operand.run_axes)
    return text("Shared<{}, /*Axes=*/{}, /*Each=*/{}>", type, *operand.run_axes, operand.staged_width);
  return operand.staged_width > 0 ? text("Staged<{}, {}, {}>", type, operand.staged_width, operand.pad_unit) : type;
}

std::string operand_list(const KernelSpec& spec, std::size_t count) {
  std::vector<std::string> types;
  for (std::size_t i = 0; i < count; ++i) types.push_back("\n    " + operand_type(spec, i));
  return text("using Operands = List<{}>;\n", joined(types, ","));
}

std::string_view index_type(const KernelSpec& spec) { return spec.wide ? "u64" : "u32"; }

Glue walk_glue(const KernelSpec& spec, const VectorSchedule& walk) {
  const std::string rank = walk.rank == device::max_rank ? "max_rank" : std::to_string(walk.rank);
  Glue glue{
      .space = text("WalkArguments<{}, {}>", spec.operands.size(), rank),
      .schedule = text("Walk<{}, /*Rank=*/{}, /*Threads=*/{}, /*Chunks=*/{}, /*Width=*/{}, /*Spacing=*/{}, Rows::{}>",
                       index_type(spec), rank, walk.threads, walk.chunks, walk.width, walk.spacing,
                       rows_names[static_cast<std::size_t>(walk.rows)])};
  const auto is_plain = [](const OperandSpec& operand) {
    return operand.access == AccessKind::packed && !operand.reversed;
  };
  if (!spec.index && !spec.gated && !spec.mask && walk.rank == 1 && std::ranges::all_of(spec.operands, is_plain)) {
    glue.header = "templates/schedules/flat.h";
    glue.statement = "run_flat<Schedule>(args, Operands{});";
  } else if (!spec.index) {
    glue.header = spec.mask ? "templates/schedules/masked_map.h" : "templates/schedules/map.h";
    glue.stores_in_steps = walk.rank != device::max_rank;
    glue.statement =
        text("{}<Schedule, /*Gated=*/{}>(args, Operands{{}});", spec.mask ? "run_masked_map" : "run_map", spec.gated);
  } else if (spec.index->only_checks) {
    glue.header = "templates/schedules/index_check.h";
    glue.statement = "run_index_check<Schedule, Index>(args);";
    glue.blocks_at_once = "1";  // Or the compiler spills, to make room for two.
  } else {
    glue.header = "templates/schedules/indexed.h";
    glue.statement = text("run_indexed<Schedule, Index, Combine::{}, /*Gated=*/{}>(args, Operands{{}});",
                          combine_names[static_cast<std::size_t>(spec.index->combine)], spec.gated);
  }
  return glue;
}

Glue glue_of(const KernelSpec& spec, const VectorSchedule& walk) { return walk_glue(spec, walk); }

Glue glue_of(const KernelSpec& spec, const GeneralSchedule& /*general*/) {
  return walk_glue(spec, {.rank = device::max_rank, .threads = GeneralSchedule::threads});
}

Glue glue_of(const KernelSpec& spec, const TileSchedule& tile) {
  return {.header = "templates/schedules/tile.h",
          .space = text("TileArguments<{}, {}, {}>", spec.operands.size(), tile.rank, tile.box),
          .schedule = text(
              "Tile<{}, /*Rank=*/{}, /*Box=*/{}, /*Threads=*/{}, /*Capacity=*/{}, /*Batch=*/{}, /*Width=*/{},\n       "
              "               /*Interleaved=*/{}, /*Ragged=*/{}>",
              index_type(spec), tile.rank, tile.box, tile.threads, tile.capacity, tile.batch, tile.width,
              tile.interleaved, tile.ragged),
          .statement = text("run_tile<Schedule, /*Gated=*/{}>(args, Operands{{}});", spec.gated),
          .stores_in_steps = true};
}

Glue glue_of(const KernelSpec& spec, const ExchangeSchedule& exchange) {
  return {"templates/schedules/exchange.h",
          text("ExchangeArguments<{}, {}, {}>", spec.operands.size(), exchange.rank, exchange.box),
          text("Exchange<{}, /*Rank=*/{}, /*Box=*/{}, /*Threads=*/{}, /*Bytes=*/{}, /*Along=*/{}, /*Steps=*/{},\n"
               "                          /*Exact=*/{}>",
               index_type(spec), exchange.rank, exchange.box, ExchangeSchedule::threads, ExchangeSchedule::bytes,
               exchange.along, exchange.steps, exchange.exact),
          text("run_exchange<Schedule, /*Gated=*/{}>(args, Operands{{}});", spec.gated)};
}

Glue glue_of(const KernelSpec& spec, const StagedGatherSchedule& staged) {
  using Staged = StagedGatherSchedule;
  return {"templates/schedules/staged_gather.h", text("WalkArguments<{}, {}>", spec.operands.size(), staged.rank),
          text("StagedGather<{}, /*Threads=*/{}, /*Batch=*/{}, /*RowBytes=*/{}, /*Segment=*/{}>", index_type(spec),
               Staged::threads, Staged::batch, Staged::row_bytes, Staged::segment),
          text("run_staged_gather<Index, {}>(Schedule{{}}, args, Operands{{}});",
               operand_type(spec, body_operands(spec) - 1))};
}

Glue glue_of(const KernelSpec& spec, const RowSchedule& row) {
  Glue glue{
      .space = text("RowArguments<{}, {}, {}>", spec.operands.size(), row.rows_rank, row.columns_rank),
      .schedule = text(
          "RowLayout<{}, /*Threads=*/{}, /*Lanes=*/{}, /*Cluster=*/{}, /*Depth=*/{}, /*Chunks=*/{},\n"
          "                           /*Width=*/{}, /*Tested=*/{}, Teams::{}, Span::{}, /*Peeled=*/{}, /*Ragged=*/{}>",
          index_type(spec), row.threads, row.lanes, row.cluster, row.depth, row.chunks, row.width, row.tested,
          teams_names[static_cast<std::size_t>(row.teams)], span_names[static_cast<std::size_t>(row.span)], row.peeled,
          row.ragged)};
  glue.stores_in_steps = row.has_effects && row.columns_rank != device::max_rank;
  if (row.registers == Registers::few) glue.blocks_at_once = text("{}", 1024 / row.threads);
  if (row.registers == Registers::fewest) glue.blocks_at_once = text("KILN_SM_THREADS / {}", row.threads);
  const bool relays = row.span == Span::relayed;
  if (row.scan) {
    glue.header = relays ? "templates/schedules/relayed_scan.h" : "templates/schedules/scan.h";
    glue.statement = text("{}<Schedule, Combine::{}, /*InOneRun=*/{}, {}>(args, Operands{{}});",
                          relays           ? "run_relayed_scan"
                          : row.is_split() ? "run_split_scan"
                                           : "run_scan",
                          combine_names[static_cast<std::size_t>(*row.scan)], row.in_one_run,
                          operand_type(spec, spec.operands.size() - 1));
    return glue;
  }
  const int reductions = spec.user->definition->analysis().row.reductions;
  const bool is_audited = spec.user->definition->is_audited();
  const std::vector<Parameter>& parameters = spec.user->definition->analysis().signature.parameters;
  const bool writes_tables = std::ranges::any_of(
      parameters, [](const Parameter& parameter) { return parameter.is_table && parameter.role != Role::in; });
  const std::string audit = is_audited ? text("Audited</*WritesTables=*/{}>", writes_tables) : "Unaudited";
  glue.statement = is_audited ? "KILN_PREPARE_AUDIT\n  " : "";
  if (relays) {
    glue.header = "templates/schedules/relayed_row.h";
    glue.statement += text("run_relayed_row<Schedule, /*Reductions=*/{}, {}>(args, Operands{{}});", reductions, audit);
    return glue;
  }
  glue.header = "templates/schedules/row.h";
  glue.statement += text("run_row<Schedule, {}, /*Reductions=*/{}, /*HasEffects=*/{}, {}>(args, Operands{{}});",
                         row.settled      ? "Settled"
                         : row.is_split() ? "SharedByLaunches"
                                          : "Unshared",
                         reductions, row.has_effects, audit);
  if (row.cluster > 1) glue.attributes = text("KILN_CLUSTER({}) ", row.cluster);
  return glue;
}

std::string heading(const KernelSpec& spec) {
  const Summary summary = summarize(spec);
  std::string lines = text("// Generated by kiln for {}, and specialised for:\n", in_quotes(spec.name()));
  for (const auto& [name, member] : summary_fields) {
    if (name != "op" && !(summary.*member).empty()) lines += text("//   {:<12}{}\n", name, summary.*member);
  }
  return lines + text("// Compile it with {}.\n",
                      spec.fast_math() ? "--use_fast_math" : "--fmad=false, or results may depend on the layout");
}

// A local copy costs nothing unless it is very large or is indexed at run time, as a frame and a table may be.
bool can_copy_arguments(const KernelSpec& spec) {
  const bool has_dimensions =
      spec.user && (spec.user->definition->analysis().uses_coordinates || spec.user->has_tables());
  return !has_dimensions && spec.operands.size() + spec.numbers.size() <= 16;
}

std::string kernel_text(const KernelSpec& spec, const Glue& glue) {
  const bool only_checks = spec.index && spec.index->only_checks;
  const auto* row = std::get_if<RowSchedule>(&spec.schedule);
  const bool names_output_apart =
      std::holds_alternative<StagedGatherSchedule>(spec.schedule) || (row != nullptr && row->scan);
  const std::size_t listed = body_operands(spec) - (names_output_apart ? 1 : 0);
  const std::string attributes = text("{}__launch_bounds__({}{})", glue.attributes, spec.threads(),
                                      glue.blocks_at_once.empty() ? "" : ", " + glue.blocks_at_once);
  std::string members = text("  FaultSink faults;\n  {} space;\n", glue.space);
  std::string types = text("using Schedule = {};\n", glue.schedule) + (only_checks ? "" : operand_list(spec, listed));
  if (spec.index) {
    const IndexSpec& index = *spec.index;
    members += text("  IndexArguments<{}, {}> index;\n", spec.operands.size(), index.unravels ? "max_rank" : "1");
    types += text(
        "using Index = Indexing<{}, Bounds::{},\n                       /*FromEnd=*/{}, /*Reports=*/{}, "
        "/*Uniform=*/{}>;\n",
        operand_type(spec, body_operands(spec)), bounds_name(index.bounds), index.from_end, index.reports,
        index.uniform);
  }
  const bool copies = glue.stores_in_steps && can_copy_arguments(spec);
  members += only_checks ? "  u64 clears_verdict;\n" : "  Body body;\n";
  return text(
      "namespace kiln::device::in_{0} {{\n\n{1}struct Arguments {{\n{2}}};\n\n{3}\n"
      "extern \"C\" __global__ void {4} {0}(const Arguments __grid_constant__ {6}) {{\n"
      "{7}  wait_for_earlier_kernels();\n  {5}\n}}\n\n}}  // namespace kiln::device::in_{0}\n",
      entry_name(spec), only_checks ? "" : body_text(spec) + "\n", members, types, attributes, glue.statement,
      copies ? "given" : "args", copies ? "  const Arguments args = given;\n" : "");
}

void number_resumed_lines(std::string& source) {
  std::size_t line = 1;
  std::size_t counted = 0;
  for (std::size_t at = source.find(resume_marker); at != std::string::npos; at = source.find(resume_marker, at + 1)) {
    line += static_cast<std::size_t>(std::count(source.data() + std::exchange(counted, at), source.data() + at, '\n'));
    source.replace(at, resume_marker.size(), text("#line {} \"generated.cu\"\n", line + 1));
  }
}

}  // namespace

std::string entry_name(const KernelSpec& spec) {
  return text("kiln_{}_{}_{}", as_identifier(spec.name()), spec.schedule_name(), digest_of(spec.key()).substr(0, 12));
}

std::string emit_source(std::span<const KernelSpec* const> specs) {
  std::vector<std::string_view> headers(headers_of_every_kernel.begin(), headers_of_every_kernel.end());
  std::set<std::string> keys;
  BodyNames names;
  std::string headings;
  std::string kernels;
  for (const KernelSpec* spec : specs) {
    if (!keys.insert(spec->key()).second) continue;
    const Glue glue = std::visit([&](const auto& schedule) { return glue_of(*spec, schedule); }, spec->schedule);
    headers.push_back(glue.header);
    if (spec->user) {
      headers.emplace_back("templates/ops/promotion.h");
      if (spec->user->has_tables()) headers.emplace_back("templates/table.h");
      names.add(spec->user->definition->text());
    }
    headings += heading(*spec) + "\n";
    kernels += "\n" + kernel_text(*spec, glue);
  }
  kernels = names.text() + kernels;
  std::string source = headings + "// The kernel is at the end, after the parts of kiln's library that it uses.\n\n" +
                       assemble_templates(headers, kernels) + kernels;
  number_resumed_lines(source);
  return source;
}

std::string emit_source(const KernelSpec& spec) { return emit_source(std::array{&spec}); }

std::string cpu_prelude(std::string_view source) {
  return assemble_templates(std::array<std::string_view, 1>{"templates/cpu/shim.h"}, source) +
         "#line 1 \"generated.cu\"\n";
}

}  // namespace kiln::detail
