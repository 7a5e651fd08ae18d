// Plans a manifest line.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "codegen/manifest/reader.h"
#include "codegen/plan/plan.h"
#include "core/text.h"

namespace kiln::detail {

inline Plan plan_of(const std::string& line, int sm = 90, const IrObserver& observe = {}) {
  return make_plan(Call(*read_calls(parse_line(line)).at(0), Bounds::check), target_for({sm}), PlanMode::tuned,
                   observe);
}

inline Plan plan_of(const std::string& op, const std::string& arguments, int dim, int sm = 90) {
  return plan_of(text(R"({{"op": "{}", "args": [{}], "dim": {}}})", op, arguments, dim), sm);
}

}  // namespace kiln::detail
