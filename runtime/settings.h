// Reads settings from the environment.
#pragma once

#include <cstdint>
#include <string_view>

#include "kiln/settings.h"

namespace kiln::detail {

// Throws ValueError or DeviceError, which names the variable.
Settings settings_from_environment();

// Reads "200M", "1.5GiB" or "4096". The units are powers of 1024. Throws ValueError.
std::uint64_t parse_size(std::string_view size);

}  // namespace kiln::detail
