// The cures for mistakes that people often make in a kernel's text. It only reads text that has failed to compile.
#pragma once

#include <string>
#include <string_view>

#include "codegen/graph/definition.h"

namespace kiln::detail {

// A line for each cure. `code` is the user's line that the compiler blames, and `error` what it says of that.
std::string advice_for(const Definition& kernel, std::string_view code, std::string_view error);

}  // namespace kiln::detail
