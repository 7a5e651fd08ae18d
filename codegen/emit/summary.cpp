#include "codegen/emit/summary.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/SHA256.h>

#include <algorithm>

#include "core/text.h"

namespace kiln::detail {
namespace {

std::string definition_of(const KernelSpec& spec) {
  constexpr std::size_t most_shown = 12;
  std::vector<std::string> parts;
  for (const Instruction& instruction : spec.program) {
    if (instruction.code == Instruction::Code::call) parts.emplace_back(instruction.function);
  }
  if (parts.size() > most_shown) parts = {text("{} ops", parts.size())};
  if (!spec.numbers.empty())
    parts.push_back(text("{} number{}", spec.numbers.size(), spec.numbers.size() > 1 ? "s" : ""));
  if (spec.user) {
    const KernelAnalysis& analysis = spec.user->definition->analysis();
    parts.push_back(text("text {:08x}", analysis.digest[0] >> 32));
    for (std::size_t i = 0; i < spec.user->bindings.size(); ++i) {
      const Binding& binding = spec.user->bindings[i];
      const std::string& name = analysis.signature.parameters[i].name;
      if (binding.source == Binding::Source::constant) parts.push_back(text("{} = {:#x}", name, binding.payload));
      if (binding.source == Binding::Source::absent) parts.push_back("no " + name);
      if (binding.source == Binding::Source::table)
        parts.push_back(text("{} is {}-D {}", name, binding.payload, binding.stored));
    }
  }
  return parts.empty() ? "no arithmetic" : joined(parts);
}

std::string layout_of(const OperandSpec& operand) {
  std::string layout = operand.staged_width > 0 || operand.run_axes ? "staged-" : "";
  for (const OperandTrait& trait : operand_traits) {
    if (operand.*trait.member) layout.append(trait.label).append("-");
  }
  return layout.append(access_names[static_cast<std::size_t>(operand.access)]);
}

std::string bounds_of(const KernelSpec& spec) {
  std::vector<std::string> modes;
  if (spec.index) modes.emplace_back(bounds_name(spec.index->bounds));
  for (const Binding& binding : spec.user ? spec.user->bindings : std::vector<Binding>()) {
    if (binding.source == Binding::Source::table) modes.emplace_back(bounds_name(binding.bounds));
  }
  return modes.empty() ? "none" : joined(modes, ",");
}

std::string schedule_of(const KernelSpec& spec) {
  std::string name(spec.schedule_name());
  if (const auto* walk = std::get_if<VectorSchedule>(&spec.schedule)) {
    name += text(", rank {}, {} x {} elements a thread, {} rows", walk->rank, walk->chunks, walk->width,
                 rows_names[static_cast<std::size_t>(walk->rows)]);
  } else if (const auto* tile = std::get_if<TileSchedule>(&spec.schedule)) {
    name +=
        text(", rank {}, {}-D boxes of {} elements, {} at a time", tile->rank, tile->box, tile->capacity, tile->width);
  } else if (const auto* exchange = std::get_if<ExchangeSchedule>(&spec.schedule)) {
    name += text(", rank {}, {}-D boxes, {} at a time along dimension {}", exchange->rank, exchange->box,
                 exchange->steps, exchange->along);
  } else if (const auto* row = std::get_if<RowSchedule>(&spec.schedule)) {
    name += text(", ranks {} and {}, {} threads to {} row{}, {} x {} elements a thread, {} tested, {}, {}",
                 row->rows_rank, row->columns_rank, row->lanes * row->cluster, row->depth, row->depth > 1 ? "s" : "",
                 row->chunks, row->width, row->tested, teams_names[static_cast<std::size_t>(row->teams)],
                 span_names[static_cast<std::size_t>(row->span)]);
    if (row->peeled >= 0) name += ", peeled";
  }
  return name + (spec.mask ? ", masked" : "") + (spec.gated ? ", gated" : "");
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
  const auto both_sides = [](const auto& sides) { return joined(sides[0], ",") + "->" + joined(sides[1], ","); };
  const std::string quoted = in_quotes(spec.name());
  return {.op = quoted.substr(1, quoted.size() - 2),
          .definition = definition_of(spec),
          .dtypes = both_sides(dtypes),
          .layout = both_sides(layouts),
          .bounds = bounds_of(spec),
          .schedule = schedule_of(spec),
          .offsets = spec.wide ? "64-bit" : "32-bit"};
}

std::string digest_of(std::string_view key) {
  llvm::SHA256 hash;
  hash.update(llvm::StringRef(key));
  return llvm::toHex(hash.final(), true).substr(0, 32);
}

std::string file_stem(const KernelSpec& spec) {
  return as_identifier(spec.name()) + "-" + digest_of(spec.key()).substr(0, 12);
}

}  // namespace kiln::detail
