// What it costs to read an input twice, as a softmax must when its rows don't stay in L2.
#pragma once

#include <cstdint>

#include "tools/bench/gpu_clock.h"

namespace kiln::bench {

// Microseconds for a bare kernel that reads so many bytes, and then one that copies them backwards, so that it starts
// on what is still in L2. They compute and merge nothing. `bytes` is a multiple of 16 KiB.
double time_two_reads(const GpuClock& clock, std::int64_t bytes);

}  // namespace kiln::bench
