// Kernels report a fault by a number, which stands for the same names in every call and graph replay.
#pragma once

#include <cstdint>
#include <exception>

#include "codegen/plan/plan.h"
#include "kiln/error.h"
#include "templates/fault_record.h"

namespace kiln::detail {

std::uint32_t number_of_site(const FaultSite& site);

// The IndexError or CompileError of a new fault in the record, which is then free for the next; or else null. One
// thread at a time may ask.
std::exception_ptr take_fault(device::FaultRecord& record);

}  // namespace kiln::detail
