// A softmax or layer_norm finds both of its statistics in one pass, which is best for a row that each pass reads again.
// For a row that stays in registers, two plainer passes take fewer instructions.
#include <algorithm>
#include <array>

#include "codegen/ir/rewrite.h"
#include "codegen/passes/passes.h"
#include "codegen/schedule/choose.h"

namespace kiln::detail {
namespace {

struct TwoPasses {
  std::string_view whole, first;
  std::string_view second;  // It also takes the result of the first.
};
constexpr std::array two_passes{TwoPasses{"powers_of", "amax", "powers_below"},
                                TwoPasses{"spread_of", "centre_of", "spread_about"}};

IrKernel in_two_passes(const IrKernel& kernel) {
  return rewritten(kernel, [&](IrKernel& to, ValueId id, llvm::ArrayRef<ValueId> arguments) -> std::optional<ValueId> {
    Instruction second = kernel.program.instructions[id];
    const auto* form = std::ranges::find(two_passes, second.function, &TwoPasses::whole);
    if (form == two_passes.end()) return std::nullopt;
    const ValueId x = arguments[0];
    second.function = form->second;
    second.arguments = {x, to.program.add({Instruction::Code::reduce, to.program.type_of(x), form->first, {x}})};
    return to.program.add(std::move(second));
  });
}

bool may_gain(const IrKernel& kernel) {
  const auto has_two_passes = [](const Instruction& instruction) {
    return std::ranges::count(two_passes, instruction.function, &TwoPasses::whole) > 0;
  };
  return kernel.has_store(Mapping::element) && std::ranges::any_of(kernel.program.instructions, has_two_passes);
}

}  // namespace

void two_pass_statistics(Pipeline& pipeline, const PassOptions& options) {
  for (IrKernel& kernel : pipeline.kernels) {
    if (kernel.program.body || !may_gain(kernel)) continue;
    IrKernel split = in_two_passes(kernel);
    if (holds_rows(split, options.target)) kernel = std::move(split);
  }
}

}  // namespace kiln::detail
