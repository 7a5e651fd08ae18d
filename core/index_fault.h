// What an IndexError holds.
#pragma once

#include <cstdint>
#include <string>

namespace kiln::detail {

struct IndexFault {
  std::string op;
  std::string argument;
  std::int64_t index = 0;
  bool index_is_signed = true;
  std::int64_t dim = 0;
  std::int64_t size = 0;
  std::int64_t position = 0;
  bool is_length = false;
};

}  // namespace kiln::detail
