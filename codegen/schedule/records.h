// The records of templates/arguments.h as the host fills them: an array has any length, and an address is a Place.
#pragma once

#include <bit>
#include <vector>

#include "codegen/ir/view.h"

namespace kiln::device {
template <class T, int /*Count*/>
using Array = std::vector<T>;
using Address = detail::Place;
}  // namespace kiln::device

#define KILN_HOST_RECORDS
#include "templates/arguments.h"

namespace kiln::detail {

// For 64-bit dividends if `wide`, else for 32-bit ones.
inline device::Divisor make_divisor(std::int64_t size, bool wide = false) {
  __extension__ using Product = unsigned __int128;
  const auto divisor = static_cast<std::uint64_t>(std::max<std::int64_t>(size, 1));
  const auto shift = static_cast<std::uint64_t>(std::bit_width(divisor - 1));
  const Product excess = (Product{1} << shift) - divisor;
  return {divisor, static_cast<std::uint64_t>((excess << (wide ? 64 : 32)) / divisor + 1), shift};
}

// `count` of them, padded with zeros.
inline std::vector<std::int64_t> padded(Ints values, std::size_t count) {
  std::vector<std::int64_t> all(values.begin(), values.end());
  all.resize(count);
  return all;
}

}  // namespace kiln::detail
