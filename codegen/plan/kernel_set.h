// The kernels that many calls need between them: those of a range of sizes, or of a manifest line.
#pragma once

#include <functional>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <string>

#include "codegen/plan/plan.h"
#include "kiln/inspect.h"

namespace kiln::detail {

// By their keys.
using KernelSet = std::map<std::string, KernelSpec>;

KernelSet kernels_in(const Plan& plan);
std::vector<const KernelSpec*> specs_of(const KernelSet& kernels);

// Of all sizes in the range, though it asks for only some. Throws ValueError for a range that is empty or negative.
KernelSet kernels_over(SizeRange sizes, const std::function<KernelSet(std::int64_t)>& kernels_of_size);

// Of all calls that the line describes. Throws a kiln::Error.
KernelSet kernels_of_line(const nlohmann::json& line, const Target& target, PlanMode mode);

}  // namespace kiln::detail
