#pragma once

#include <string>
#include <vector>

#include "runtime/backend.h"

namespace kiln::detail {

Backend& cuda_backend();

struct GpuInfo {
  std::string name;
  Architecture architecture;
};

// By index. Throws DeviceError if there is none.
std::vector<GpuInfo> list_gpus();

}  // namespace kiln::detail
