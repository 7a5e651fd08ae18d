// A plan is the launches of one call. Running, explaining, precompiling, recording and bundling all read it.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "codegen/call/call.h"
#include "codegen/plan/launch_arguments.h"
#include "codegen/plan/spec.h"

namespace kiln::detail {

// The names in a fault's error. A kernel reports an argument or a reduction by its place in the list.
struct FaultSite {
  std::string op;
  std::vector<std::string> arguments;
  std::vector<std::string> reductions = {};
  std::map<std::uint64_t, std::string> outputs = {};  // By operand.

  friend auto operator<=>(const FaultSite&, const FaultSite&) = default;
};

struct Launch {
  KernelSpec spec;
  std::uint32_t blocks = 0;
  LaunchArguments arguments;
  std::string_view reason;        // Why it has that schedule.
  std::optional<FaultSite> site;  // If it can report a fault.
};

// Sets bytes of scratch to zero.
struct Clear {
  std::int64_t offset;
  std::int64_t bytes;
};

using Step = std::variant<Launch, Clear>;

// A number that has to fit its parameter, in every call that shares the plan.
struct NumberCheck {
  std::uint32_t slot;
  DType dtype;
  std::string argument;
};

// It holds no address and no number, so it serves every call with the same fingerprint.
struct Plan {
  std::vector<Step> steps;
  std::int64_t scratch_bytes = 0;
  std::vector<NumberCheck> number_checks;

  // Throws ValueError.
  void check_numbers(const Call& call) const;
  [[nodiscard]] std::vector<const Launch*> launches() const;
};

enum class PlanMode : std::uint8_t {
  tuned,
  // With general kernels only, which depend on nothing but ops, dtypes and bounds modes.
  general,
  // Not to be run: lists every general kernel that the call could need with other sizes, strides or overlap.
  reserve,
};

// A plan is the same for every architecture. Throws ShapeError, TypeError or ValueError for a call that is wrong.
Plan make_plan(const Call& call, PlanMode mode = PlanMode::tuned);

}  // namespace kiln::detail
