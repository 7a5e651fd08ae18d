// A softmax or layer_norm finds both of its statistics in one pass, which is best for a row that each pass reads again.
// For a row that stays in registers, two plainer passes take fewer instructions.
#include <algorithm>
#include <array>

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

Program in_two_passes(const Program& program, DType type) {
  Program split{.numbers = program.numbers};
  std::vector<ValueId> moved;
  for (Instruction instruction : program.instructions) {
    for (std::uint32_t& argument : instruction.arguments)
      argument = instruction.takes_values() ? moved[argument] : argument;
    const auto* form = std::ranges::find(two_passes, instruction.function, &TwoPasses::whole);
    if (form != two_passes.end()) {
      instruction.arguments.push_back(split.add({Instruction::Code::reduce, type, form->first, instruction.arguments}));
      instruction.function = form->second;
    }
    moved.push_back(split.add(std::move(instruction)));
  }
  split.result = moved[program.result];
  return split;
}

}  // namespace

void two_pass_statistics(Pipeline& pipeline, const PassOptions& options) {
  for (IrKernel& kernel : pipeline.kernels) {
    if (!kernel.row_dims || kernel.program.body || kernel.stores[0].mapping != Mapping::element) continue;
    IrKernel split = kernel;
    split.program = in_two_passes(kernel.program, kernel.stores[0].value);
    const bool differs = split.program.instructions.size() > kernel.program.instructions.size();
    if (differs && holds_rows(split, options.target)) kernel = std::move(split);
  }
}

}  // namespace kiln::detail
