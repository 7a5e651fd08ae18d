#include "codegen/emit/glue.h"

#include <algorithm>
#include <array>
#include <bit>
#include <span>

#include "codegen/emit/program_text.h"
#include "codegen/schedule/tuning.h"
#include "core/text.h"

namespace kiln::detail {
namespace {

template <class Enum, class... Names>
std::string_view enumerator(Enum value, Names... names) {
  return std::array{names...}[static_cast<std::size_t>(value)];
}

std::string_view combine_name(Combine combine) { return combine_names[static_cast<std::size_t>(combine)]; }

std::string counter_type(const KernelSpec& spec, std::size_t i) {
  const auto& [dim, load_bits, step, period, jump, columns] = spec.operands[i].counting;
  const std::string steps =
      text(", /*Step=*/{}, /*Period=*/{}, /*Jump=*/{}, /*IsAligned=*/{}", step, period, jump, columns > 0);
  const int needed = load_bits > 0 ? load_bits : dim ? 30 : spec.wide ? 63 : 31;
  const int bits = spec.tables.each.empty() && !spec.program.draws() ? std::max(needed, 32) : needed;
  return text("Counter<{}, /*Bits=*/{}{}>", i, bits, step < 0 ? "" : steps);
}

std::string operand_type(const KernelSpec& spec, std::size_t i) {
  const OperandSpec& operand = spec.operands[i];
  if (!spec.index && operand.access == AccessKind::counter) return counter_type(spec, i);
  std::vector<std::string> traits;
  for (const auto& [name, has] : {std::pair("staged", operand.staged),
                                  {"indexed", operand.mapping == Mapping::indexed},
                                  {"per_row", operand.mapping == Mapping::row},
                                  {"per_column", operand.mapping == Mapping::column},
                                  {"gapless", operand.gapless},
                                  {"reversed", operand.reversed},
                                  {"converted", operand.holding == Holding::converted},
                                  {"reloaded", operand.holding == Holding::reloaded},
                                  {"evict_first", operand.evict_first}}) {
    if (has) traits.emplace_back(name);
  }
  std::string type =
      text("Operand<{}, Role::{}, {}, {}, Access::{}{}{}>", i, enumerator(operand.role, "in", "out", "inout"),
           stored_type(operand.dtype), operand_value_type(spec, i),
           enumerator(operand.access, "packed", "shifted", "broadcast", "strided", "counter"),
           traits.empty() ? "" : ", ", joined(traits, " | "));
  if (operand.group > 0) {
    const auto earlier = std::ranges::count(std::span(spec.operands).first(i), Mapping::group, &OperandSpec::mapping);
    return text("Grouped<{}, /*Size=*/{}, /*Number=*/{}, /*Rank=*/{}>", type, operand.group, earlier,
                operand.group_rank);
  }
  if (const auto* tile = std::get_if<TileSchedule>(&spec.schedule); tile != nullptr && operand.staged)
    return text("Staged<{}, /*Width=*/{}, /*Unit=*/{}>", type, tile->staged_width[i], tile->pad_unit[i]);
  if (const auto* exchange = std::get_if<ExchangeSchedule>(&spec.schedule); exchange != nullptr && operand.staged)
    return text("Shared<{}, /*Axes=*/{}, /*Each=*/{}>", type, exchange->axes[i], exchange->elements_each[i]);
  return type;
}

std::string output_type(const KernelSpec& spec) { return operand_type(spec, spec.program_operands() - 1); }

std::string_view offset_type(const KernelSpec& spec) { return spec.wide ? "u64" : "u32"; }

Glue glue_of(const KernelSpec& spec, const WalkSchedule& walk) {
  const bool is_general = walk.rank == device::max_rank;
  std::string schedule = text(
      "Walk<{}, /*Rank=*/{}, /*Threads=*/{}, /*Chunks=*/{}, /*Width=*/{}, /*Spacing=*/{}, Rows::{}{}>",
      offset_type(spec), is_general ? "max_rank" : std::to_string(walk.rank), walk.threads, walk.chunks, walk.width,
      walk.spacing, enumerator(walk.rows, "whole", "crossed", "parted", "scattered", "padded", "several"),
      walk.length > 1 ? text(", /*Length=*/{}", walk.length) : "");
  // With a choice, the compiler would spill to make room for two blocks.
  if (spec.only_checks())
    return {"templates/schedules/index_check.h", schedule, "run_index_check<Schedule, Index>(args);", {}, 1};
  if (spec.index && spec.index->in_runs) {
    return {"templates/schedules/ordered_scatter.h", schedule,
            text("run_ordered_scatter<Schedule, Index, Combine::{}, /*Gated=*/{}, {}>(args, Operands{{}});",
                 combine_name(spec.program.combine), spec.gated, output_type(spec))};
  }
  if (spec.index) {
    return {"templates/schedules/indexed.h", schedule,
            text("run_indexed<Schedule, Index, Combine::{}, /*InPairs=*/{}, {}>(args, Operands{{}});",
                 combine_name(spec.program.combine), walk.adds_in_pairs,
                 spec.index->checks_itself ? "OwnCheck<Schedule, Index>" : text("Gate</*Gated=*/{}>", spec.gated))};
  }
  if (spec.program.mask) {
    return {"templates/schedules/masked_map.h",
            schedule,
            text("run_masked_map<Schedule, /*Gated=*/{}>(args, Operands{{}});", spec.gated),
            {},
            0,
            !is_general};
  }
  if (!spec.tables.each.empty()) {
    return {"templates/schedules/table_map.h", schedule,
            text("run_table_map<Schedule, /*HasEffects=*/{}>(args, Operands{{}});",
                 spec.program.body && spec.program.body->has_effects())};
  }
  const auto is_plain = [](const OperandSpec& operand) {
    return operand.access == AccessKind::packed && !operand.reversed && !is_nibble(operand.dtype);
  };
  if (walk.rank == 1 && std::ranges::all_of(spec.operands, is_plain))
    return {"templates/schedules/flat.h", schedule, "run_flat<Schedule>(args, Operands{});"};
  return {"templates/schedules/map.h", schedule, "run_map<Schedule>(args, Operands{});", {}, 0, !is_general};
}

Glue glue_of(const KernelSpec& spec, const TileSchedule& tile) {
  return {.header = "templates/schedules/tile.h",
          .schedule = text(
              "Tile<{}, /*Rank=*/{}, /*Box=*/{}, /*Threads=*/{}, /*Capacity=*/{}, /*Batch=*/{}, /*Width=*/{},\n       "
              "               /*Interleaved=*/{}, /*Ragged=*/{}>",
              offset_type(spec), tile.rank, tile.box, tile.threads, tile.capacity, tile.batch, tile.width,
              tile.interleaved, tile.ragged),
          .statement = "run_tile<Schedule>(args, Operands{});",
          .stores_in_steps = true};
}

Glue glue_of(const KernelSpec& spec, const ExchangeSchedule& exchange) {
  return {"templates/schedules/exchange.h",
          text("Exchange<{}, /*Rank=*/{}, /*Box=*/{}, /*Threads=*/{}, /*Bytes=*/{}, /*Along=*/{}, /*Steps=*/{}>",
               offset_type(spec), exchange.rank, exchange.box, ExchangeSchedule::threads, ExchangeSchedule::bytes,
               exchange.along, exchange.steps),
          "run_exchange<Schedule>(args, Operands{});"};
}

Glue glue_of(const KernelSpec& spec, const StagedGatherSchedule& /*staged*/) {
  using Staged = StagedGatherSchedule;
  return {"templates/schedules/staged_gather.h",
          text("StagedGather<{}, /*Threads=*/{}, /*Batch=*/{}, /*RowBytes=*/{}, /*Segment=*/{}>", offset_type(spec),
               Staged::threads, Staged::batch, Staged::row_bytes, Staged::segment),
          text("run_staged_gather<Index, {}>(Schedule{{}}, args, Operands{{}});", output_type(spec))};
}

// A user's body is checked as it runs.
std::string audit_type(const KernelSpec& spec) {
  if (!spec.program.body) return "Unaudited";
  return text("Audited</*WritesTables=*/{}>", spec.program.body->writes_tables());
}

std::string reductions_type(const Program& program) {
  std::string type =
      text("Reductions</*Count=*/{}, /*Starts=*/{:#b}>", program.reductions().size(), program.pass_starts());
  if (program.scans() != 0) type = text("WithScans<{}, {:#b}>", type, program.scans());
  std::vector<std::string> sizes;
  for (const int size : program.group_sizes()) sizes.push_back(std::to_string(size));
  return std::ranges::count(sizes, "0") < std::ssize(sizes) ? text("InGroups<{}, {}>", type, joined(sizes)) : type;
}

Glue glue_of(const KernelSpec& spec, const RowSchedule& row) {
  const int scans = std::popcount(spec.program.scans());
  Glue glue{
      .schedule = text("RowLayout<{}, /*Threads=*/{}, /*Lanes=*/{}, /*Cluster=*/{}, /*Depth=*/{}, /*Chunks=*/{},\n"
                       "                           /*Width=*/{}, /*Tested=*/{}, Teams::{}, Span::{}, /*Peeled=*/{}, "
                       "/*Ragged=*/{}{}>",
                       offset_type(spec), row.threads, row.lanes, row.cluster, row.depth, row.chunks, row.width,
                       row.tested, enumerator(row.teams, "along", "across", "across_in_vectors", "interleaved"),
                       enumerator(row.span, "held", "streamed", "split", "relayed"), row.peeled, row.ragged,
                       scans > 0 ? text(", /*Scans=*/{}", scans) : ""),
      .statement = spec.program.body ? "KILN_PREPARE_AUDIT\n  " : "",
      .attributes = row.cluster > 1 ? text("KILN_CLUSTER({}) ", row.cluster) : "",
      // One large block alone can't load while it computes.
      .blocks_at_once = (row.span == Span::held || row.tested > 0) && row.threads == 512 ? 2 : 0,
      .stores_in_steps = row.passes != Passes::reductions && !row.is_general};
  if (row.segment_in_turn > 0) glue.schedule = text("InSegments<{}, {}>", glue.schedule, row.segment_in_turn);
  if (row.prefetches) glue.schedule = text("Prefetching<{}>", glue.schedule);
  const bool relays = row.span == Span::relayed;
  const std::string reductions = reductions_type(spec.program);
  if (const std::optional<Combine> scan = spec.program.scan()) {
    glue.header = relays ? "templates/schedules/relayed_scan.h" : "templates/schedules/scan.h";
    glue.statement = text("{}<Schedule, Combine::{}, /*InOneRun=*/{}, {}>(args, Operands{{}});",
                          relays                    ? "run_relayed_scan"
                          : row.span == Span::split ? "run_split_scan"
                                                    : "run_scan",
                          combine_name(*scan), row.in_one_run, output_type(spec));
  } else if (std::ranges::count(spec.operands, Mapping::column, &OperandSpec::mapping) > 0) {
    glue.header = "templates/schedules/column_sums.h";
    glue.statement = text("run_rows_and_sum_columns<Schedule, {}>(args, Operands{{}});", reductions);
    glue.blocks_at_once = tuning::row::summing_blocks(row.threads, row.chunks * row.width);
  } else if (relays) {
    glue.header = "templates/schedules/relayed_row.h";
    glue.statement += text("run_relayed_row<Schedule, {}, {}>(args, Operands{{}});", reductions, audit_type(spec));
  } else {
    glue.header = "templates/schedules/row.h";
    glue.statement += text("run_row<Schedule, {}, {}, /*HasEffects=*/{}, {}>(args, Operands{{}});",
                           row.passes == Passes::elements          ? "AlreadyMerged"
                           : row.span == Span::split && scans == 0 ? "SharedByLaunches"
                                                                   : "Unshared",
                           reductions, row.passes != Passes::reductions, audit_type(spec));
  }
  return glue;
}

}  // namespace

Glue glue_for(const KernelSpec& spec) {
  return std::visit([&](const auto& schedule) { return glue_of(spec, schedule); }, spec.schedule);
}

std::string limited_grid(const KernelSpec& spec, std::string_view grid, std::string_view arguments) {
  const std::vector<Instruction>& instructions = spec.program.instructions;
  std::vector<std::string> types, numbers;
  for (const Length& length : spec.program.body->lengths) {
    const auto slot_of = [&](std::optional<ValueId> load) {
      return load ? static_cast<int>(instructions[*load].slot) : -1;
    };
    const bool is_number = instructions[length.value].code == Instruction::Code::number;
    types.push_back(
        text("\n      Length<{}, {}, /*Slot=*/{}, /*Position=*/{}, /*Coordinate=*/{}, Bounds::{}, /*Argument=*/{}>",
             types.size(), stored_type(instructions[length.value].type), is_number ? -1 : slot_of(length.value),
             slot_of(length.position), slot_of(length.coordinate), bounds_name(length.bounds), length.parameter));
    numbers.push_back(is_number ? text("{}.body.{}", arguments, value_name(spec, length.value)) : "0");
  }
  return text("Limited<{0}>{{\n      {1}, {2}.faults, {2}.lengths, {{{3}}}}}", joined(types, ","), grid, arguments,
              joined(numbers));
}

std::string operand_types(const KernelSpec& spec) {
  const bool names_output_apart = std::holds_alternative<StagedGatherSchedule>(spec.schedule) || spec.program.scan();
  std::vector<std::string> types;
  for (std::size_t i = 0; i < spec.program_operands() - (names_output_apart ? 1 : 0); ++i)
    types.push_back("\n    " + operand_type(spec, i));
  std::string lines = spec.only_checks() ? "" : text("using Operands = List<{}>;\n", joined(types, ","));
  if (!spec.index) return lines;
  const auto* walk = std::get_if<WalkSchedule>(&spec.schedule);
  return lines + text(
                     "using Index = Indexing<{}, Bounds::{},\n"
                     "                       /*FromEnd=*/{}, /*Reports=*/{}, /*Uniform=*/{}>;\n",
                     operand_type(spec, spec.program_operands()), bounds_name(spec.index->bounds),
                     spec.index->counts_from_end, spec.index->reports, walk != nullptr && walk->uniform_index);
}

}  // namespace kiln::detail
