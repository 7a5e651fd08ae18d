#include "codegen/emit/summary.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/SHA256.h>

#include <algorithm>

#include "core/text.h"

namespace kiln::detail {
namespace {

std::string definition_of(const Program& program) {
  constexpr std::size_t most_shown = 12;
  std::vector<std::string> parts;
  for (const Instruction& instruction : program.instructions) {
    if (!instruction.function.empty()) parts.emplace_back(instruction.function);
  }
  if (parts.size() > most_shown) parts = {text("{} ops", parts.size())};
  if (!program.numbers.empty())
    parts.push_back(text("{} number{}", program.numbers.size(), program.numbers.size() > 1 ? "s" : ""));
  if (program.body) {
    const KernelAnalysis& analysis = program.body->analysis();
    parts.push_back(text("a body with digest {:08x}", analysis.digest[0] >> 32));
    for (std::size_t i = 0; i < program.body->bindings.size(); ++i) {
      const Binding& binding = program.body->bindings[i];
      const std::string& name = analysis.signature.parameters[i].name;
      if (binding.source == Binding::Source::constant) parts.push_back(text("{} = {:#x}", name, binding.payload));
      if (binding.source == Binding::Source::absent) parts.push_back("no " + name);
      if (binding.source == Binding::Source::table)
        parts.push_back(text("{} is {}-D {}", name, binding.payload, binding.stored));
    }
  }
  return parts.empty() ? "no arithmetic" : joined(parts);
}

// Those of the phrases that hold.
std::string phrases(std::initializer_list<std::pair<std::string_view, bool>> all) {
  std::string kept;
  for (const auto& [phrase, holds] : all) kept += holds ? phrase : "";
  return kept;
}

std::string layout_of(const OperandSpec& operand) {
  constexpr std::array accesses{"vectors", "unaligned vectors", "a repeated element", "single elements"};
  return phrases({{"reversed ", operand.reversed},
                  {accesses[static_cast<std::size_t>(operand.access)], true},
                  {" in one run", operand.gapless},
                  {" at an index", operand.mapping == Mapping::indexed},
                  {" for each row", operand.mapping == Mapping::row},
                  {" for each group", operand.mapping == Mapping::group},
                  {" summed over rows", operand.mapping == Mapping::column},
                  {" through shared memory", operand.staged},
                  {" (converted once)", operand.holding == Holding::converted},
                  {" (loaded in each pass)", operand.holding == Holding::reloaded},
                  {" (first to leave the cache)", operand.evict_first}});
}

std::string tables_of(const KernelSpec& spec) {
  std::vector<std::string> tables;
  for (const TableSpec& table : spec.tables.each)
    tables.push_back(table.lined >= 0 ? text("in vectors along dimension {}", table.lined) : "by single elements");
  return tables.empty() ? "" : "; tables " + joined(tables);
}

std::string bounds_of(const KernelSpec& spec) {
  std::vector<std::string> modes;
  if (spec.index) modes.emplace_back(bounds_name(spec.index->bounds));
  for (const Instruction& instruction : spec.program.instructions) {
    if (instruction.code == Instruction::Code::check) modes.emplace_back(bounds_name(instruction.rule.bounds));
  }
  for (const Binding& binding : spec.program.body ? spec.program.body->bindings : std::vector<Binding>()) {
    if (binding.source == Binding::Source::table) modes.emplace_back(bounds_name(binding.bounds));
  }
  return modes.empty() ? "none" : joined(modes, ",");
}

std::string details_of(const WalkSchedule& walk) {
  if (walk.rank == device::max_rank) return "any dimensions, an element a thread";
  return text("{}-D, {} x {} elements a thread", walk.rank, walk.chunks, walk.width) +
         phrases({{", a warp apart", walk.spacing > 1},
                  {", which may run into the next row", walk.rows == Rows::crossed},
                  {", or one by one at the end of a row", walk.rows == Rows::parted},
                  {", each located by itself", walk.rows == Rows::scattered},
                  {", in rows that are padded", walk.rows == Rows::padded},
                  {", which are several rows", walk.rows == Rows::several},
                  {", added in pairs", walk.adds_in_pairs}});
}

std::string details_of(const TileSchedule& tile) {
  return text("{}-D, in {}-D boxes of {} elements, {} at a time", tile.rank, tile.box, tile.capacity, tile.width);
}

std::string details_of(const ExchangeSchedule& exchange) {
  return text("{}-D, in {}-D boxes, {} at a time along dimension {}", exchange.rank, exchange.box, exchange.steps,
              exchange.along);
}

std::string details_of(const StagedGatherSchedule& /*staged*/) { return "a row of the input in shared memory"; }

std::string details_of(const RowSchedule& row) {
  constexpr std::array spans{"held in registers", "loaded for each pass", "split over blocks",
                             "passed on between blocks"};
  return text("{} threads to {} row{}, {} x {} elements a thread", row.lanes * row.cluster, row.depth,
              row.depth > 1 ? "s" : "", row.chunks, row.width) +
         (row.tested > 0 ? text(", of which {} chunks may lie past the end", row.tested) : "") +
         phrases({{", neighbouring threads on neighbouring rows", row.is_across()},
                  {", a thread's rows side by side", row.has_adjacent_rows()},
                  {", ends taken singly", row.peeled >= 0 || row.ragged},
                  {", a segment at a time", row.segment_in_turn > 0},
                  {", last pass only", row.passes == Passes::elements},
                  {", ", true},
                  {spans[static_cast<std::size_t>(row.span)], true}});
}

}  // namespace

Summary summarize(const KernelSpec& spec) {
  std::array<std::vector<std::string>, 2> dtypes;
  std::array<std::vector<std::string>, 2> layouts;
  for (const OperandSpec& operand : spec.operands) {
    if (operand.access == AccessKind::counter) continue;
    dtypes[operand.role != Role::in ? 1 : 0].emplace_back(name_of(operand.dtype));
    layouts[operand.role != Role::in ? 1 : 0].push_back(layout_of(operand));
  }
  const auto listed = [](const std::vector<std::string>& items) { return items.empty() ? "nothing" : joined(items); };
  const std::string quoted = in_quotes(spec.name);
  if (spec.is_raw())
    return {.op = quoted.substr(1, quoted.size() - 2), .definition = definition_of(spec.program), .schedule = "raw"};
  const std::string details = std::visit([](const auto& schedule) { return details_of(schedule); }, spec.schedule);
  return {.op = quoted.substr(1, quoted.size() - 2),
          .definition = definition_of(spec.program),
          .dtypes = joined(dtypes[0], ",") + "->" + joined(dtypes[1], ","),
          .layout = text("reads {}; writes {}", listed(layouts[0]), listed(layouts[1])) + tables_of(spec),
          .bounds = bounds_of(spec),
          .schedule = text("{}, {}", spec.schedule_name(), details) +
                      phrases({{", stored under a mask", spec.program.mask.has_value()},
                               {", unless an index was bad", spec.gated},
                               {", within lengths", spec.program.has_lengths()},
                               {text(", for up to {} members of a list", spec.list_capacity), spec.list_capacity > 0}}),
          .offsets = spec.wide ? "64-bit" : "32-bit"};
}

std::string digest_of(std::string_view key) {
  llvm::SHA256 hash;
  hash.update(llvm::StringRef(key));
  return llvm::toHex(hash.final(), true).substr(0, 32);
}

std::string file_stem(const KernelSpec& spec) {
  return as_identifier(spec.name) + "-" + digest_of(spec.key()).substr(0, 12);
}

}  // namespace kiln::detail
