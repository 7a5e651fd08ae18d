// A plan is the launches of one call. Running, explaining, precompiling, recording and bundling all read it.
#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "codegen/emit/spec.h"
#include "codegen/passes/passes.h"
#include "codegen/plan/launch_arguments.h"

namespace kiln::detail {

// The names in a fault's error. A kernel reports an argument or a reduction by its place in the list.
struct FaultSite {
  std::string op;
  std::vector<std::string> arguments;
  std::vector<std::string> reductions = {};
  std::map<std::uint64_t, std::string> outputs = {};  // By operand.
  std::vector<std::string> fused_ops = {};            // In a fused kernel, the op of each argument.
  std::set<std::size_t> lengths = {};                 // The arguments that are.

  friend auto operator<=>(const FaultSite&, const FaultSite&) = default;
};

struct Launch {
  KernelSpec spec;
  std::uint32_t blocks = 0;
  LaunchArguments arguments;
  std::string_view reason;        // Why it has that schedule.
  std::optional<FaultSite> site;  // If it can report a fault.
  std::vector<std::string> cuts;  // What it leaves in scratch for a later kernel, and why.
};

// Sets bytes of scratch to zero.
struct Clear {
  std::int64_t offset;
  std::int64_t bytes;
};

using Step = std::variant<Launch, Clear>;

// It holds no address and no number, so it serves every call with the same fingerprint.
struct Plan {
  std::vector<Step> steps;
  std::int64_t scratch_bytes = 0;
  std::vector<NumberCheck> number_checks;

  // Throws ValueError.
  void check_numbers(const Call& call) const;
  [[nodiscard]] std::vector<const Launch*> launches() const;
};

// Is shown the IR as it is lowered, under the name "lower", and after each pass.
using IrObserver = std::function<void(std::string_view step, const Pipeline& pipeline)>;

// Throws ShapeError, TypeError or ValueError for a call that is wrong.
Plan make_plan(const Call& call, const Target& target, PlanMode mode = PlanMode::tuned, const IrObserver& observe = {});

}  // namespace kiln::detail
