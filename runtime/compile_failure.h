#pragma once

#include <string_view>

#include "runtime/backend.h"

namespace kiln::detail {

// Leads with the kernel's name and the first line of the user's text that the compiler's log blames.
CompileError compile_failure(const CompileRequest& request, std::string_view compiler, std::string_view log);

}  // namespace kiln::detail
