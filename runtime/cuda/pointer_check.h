// Asks the driver whose memory a tensor lies in.
#pragma once

#include <optional>
#include <string>

#include "core/tensor_data.h"
#include "runtime/cuda/primary_context.h"

namespace kiln::detail {

// As Queue::find_misplacement.
std::optional<std::string> find_misplacement(const PrimaryContext& primary, Extent extent);

// The index of the GPU that it was allocated for, or 0 if the driver knows of none.
int gpu_of_managed_memory(std::uintptr_t address);

}  // namespace kiln::detail
