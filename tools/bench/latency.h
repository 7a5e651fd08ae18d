// What calls cost the host.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "tools/bench/gpu_clock.h"

namespace kiln::bench {

// Must come before other calls of these kernels, since it times first calls.
nlohmann::ordered_json measure_latency(const GpuClock& clock);

}  // namespace kiln::bench
