// KILN_DEBUG: asks the driver whose memory a tensor lies in.
#pragma once

#include <optional>
#include <string>

#include "core/tensor_data.h"
#include "runtime/cuda/primary_context.h"

namespace kiln::detail {

// As Queue::find_misplacement.
std::optional<std::string> find_misplacement(const PrimaryContext& primary, Extent extent);

}  // namespace kiln::detail
