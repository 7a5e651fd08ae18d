#pragma once

#include <cstdint>

namespace kiln {

/// What becomes of an index that is not in 0 <= i < size.
enum class Bounds : std::uint8_t {
  check,      ///< An IndexError. A bad read gives zero, and an in-place op writes nothing at all.
  clamp,      ///< It becomes 0 or size - 1.
  wrap,       ///< It is taken modulo size.
  skip,       ///< It reads as zero, and its write is dropped.
  unchecked,  ///< It must not occur: the kernel has no check.
};

}  // namespace kiln
