#include "tests/fuzz/exercise.h"

#include <cstdlib>
#include <iostream>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "codegen/emit/emitter.h"
#include "codegen/ir/print.h"
#include "codegen/manifest/reader.h"
#include "codegen/manifest/writer.h"
#include "codegen/plan/plan.h"
#include "kiln/error.h"

namespace kiln::fuzzing {
namespace {

using namespace detail;

std::vector<std::string> keys_of(const Plan& plan) {
  std::vector<std::string> keys;
  for (const Launch* launch : plan.launches()) keys.push_back(launch->spec.key());
  return keys;
}

void exercise_call(const Call& call) {
  // The smallest and the usual one.
  for (const Target& target : {targets[0], target_for({})}) {
    const Plan plan = make_plan(call, target);
    for (const Launch* launch : plan.launches()) {
      require(launch->blocks > 0 && launch->blocks <= INT32_MAX, "a grid can be launched");
      require(emit_source(launch->spec).find(entry_name(launch->spec)) != std::string::npos, "source has its kernel");
    }
  }
  make_plan(call, target_for({}), PlanMode::general,
            [](std::string_view /*step*/, const Pipeline& ir) { ir_text(ir); });
  make_plan(call, target_for({}), PlanMode::reserve);
}

void require_round_trip(const Call& call) {
  const std::string line = manifest_line(call);
  try {
    const std::vector<NodePtr> again = read_calls(parse_line(line));
    require(keys_of(make_plan(Call(*again.at(0), Bounds::check), target_for({}))) ==
                keys_of(make_plan(call, target_for({}))),
            "a line that kiln wrote plans the same kernels", line);
  } catch (const Error& error) {
    require(false, error.what(), line);
  }
}

}  // namespace

void require(bool holds, std::string_view claim, std::string_view about) {
  if (holds) return;
  std::cerr << "FAILED: " << claim << '\n' << about << '\n';
  std::abort();
}

void exercise_line(std::string_view line) {
  constexpr std::size_t most_calls = 4;
  const std::vector<NodePtr> roots = read_calls(parse_line(line));
  for (std::size_t i = 0; i < roots.size() && i < most_calls; ++i) {
    const Call call(*roots[i], Bounds::check);
    exercise_call(call);
    require_round_trip(call);
  }
}

// The line is built as JSON values and never written out, so the text need not be UTF-8.
void exercise_kernel(const char* family, std::string_view signature, std::string_view body, std::string_view dtype) {
  nlohmann::json arguments = nlohmann::json::array();
  for (const Parameter& parameter : parse_signature("fuzzed", signature).parameters) {
    const std::string operand = std::string(dtype) + (parameter.is_row ? ":4" : ":4x64");
    arguments.push_back(parameter.is_constant ? nlohmann::json(1) : nlohmann::json(operand));
  }
  const nlohmann::json line{{family, "fuzzed"}, {"signature", signature}, {"body", body}, {"args", arguments}};
  exercise_call(Call(*read_calls(line).at(0), Bounds::check));
}

}  // namespace kiln::fuzzing

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    kiln::fuzzing::fuzz({reinterpret_cast<const char*>(data), size});
  } catch (const kiln::Error& error) {
    kiln::fuzzing::require(*error.what() != '\0', "an error has a message");
  }
  return 0;
}
