// One conformance case.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "kiln/device.h"

namespace kiln::tools {

// Returns how the case failed, or nothing if it passed.
std::string run_case(std::string_view line, Device device);

}  // namespace kiln::tools
