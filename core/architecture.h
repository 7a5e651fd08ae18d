// What a kernel is compiled for.
#pragma once

#include <string>
#include <string_view>

#include "kiln/device.h"

namespace kiln::detail {

struct Architecture {
  static constexpr int oldest_sm = 75;

  int sm = 0;  // 90 for sm_90; 0 for the cpu device.

  [[nodiscard]] DeviceType device_type() const { return sm == 0 ? DeviceType::cpu : DeviceType::cuda; }
  [[nodiscard]] std::string name() const { return sm == 0 ? "cpu" : "sm_" + std::to_string(sm); }

  friend auto operator<=>(const Architecture&, const Architecture&) = default;
};

// Reads "sm_90" or "cpu", in any letter case. Throws ValueError.
Architecture parse_architecture(std::string_view name);

}  // namespace kiln::detail
