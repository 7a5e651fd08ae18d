// Kernels report a fault by a number, which stands for the same names in every call and graph replay.
#pragma once

#include <cstdint>
#include <optional>

#include "codegen/plan/plan.h"
#include "kiln/error.h"

namespace kiln::detail {

std::uint32_t number_of_site(const FaultSite& site);

// The fault in the record, if there is a new one, which frees the record for the next. One thread at a time may ask.
std::optional<IndexError> take_fault(device::FaultRecord& record);

}  // namespace kiln::detail
