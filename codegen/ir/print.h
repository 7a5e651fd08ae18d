// The IR as text, for people.
#pragma once

#include <string>

#include "codegen/ir/kernel.h"

namespace kiln::detail {

std::string ir_text(const Pipeline& pipeline);

}  // namespace kiln::detail
