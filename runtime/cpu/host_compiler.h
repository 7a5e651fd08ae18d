// Compiles generated source into a shared library, with the machine's C++ compiler.
#pragma once

#include <string>

#include "runtime/backend.h"

namespace kiln::detail {

// It tells machines and sanitizer builds apart.
std::string host_flavor();

// Throws CompileError if compiling is off.
const Compiler& host_compiler();

}  // namespace kiln::detail
