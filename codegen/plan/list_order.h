// Which members of a list may run at once.
#pragma once

#include <span>
#include <vector>

#include "codegen/graph/call.h"

namespace kiln::detail {

// For each member, how many of the first must have ended before it starts: it reads what one of them writes, or the
// reverse. Throws ValueError if the outputs of two may overlap, unless they are the same table.
std::vector<std::size_t> members_to_wait_for(std::span<const Call> members);

}  // namespace kiln::detail
