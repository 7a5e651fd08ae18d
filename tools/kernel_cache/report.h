// How the tool prints what it finds.
#pragma once

#include <cstdint>
#include <iostream>
#include <nlohmann/json.hpp>
#include <string>

#include "core/text.h"

namespace kiln::tools {

using Report = nlohmann::ordered_json;

inline void print_json(const Report& report) {
  std::cout << report.dump(2, ' ', false, Report::error_handler_t::replace) << '\n';
}

// "1 kernel", "2 kernels"
inline std::string counted(std::uint64_t count, std::string_view noun) {
  return detail::text("{} {}{}", count, noun, count == 1 ? "" : "s");
}

// "12.5K", as --max-size reads it.
inline std::string size_text(std::uint64_t bytes) {
  auto amount = static_cast<double>(bytes);
  const char* unit = "BKMGT";
  for (; amount >= 1024 && unit[1] != '\0'; ++unit) amount /= 1024;
  return detail::text("{:.{}f}{}", amount, *unit == 'B' ? 0 : 1, *unit);
}

}  // namespace kiln::tools
