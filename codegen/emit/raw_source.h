// A raw kernel as a file to compile.
#pragma once

#include "codegen/emit/emitter.h"

namespace kiln::detail {

std::string raw_source(const KernelSpec& spec, Library library);

// C++ has no extern __shared__, and the cpu device makes each __shared__ static. The lines stay as they are.
std::string with_shared_memory_for_cpu(std::string_view source);

}  // namespace kiln::detail
