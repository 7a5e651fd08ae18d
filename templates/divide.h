// Division by a size that is only known at launch.
#pragma once

#include "templates/arguments.h"

namespace kiln::device {

KILN_FN u32 divide(u32 n, const Divisor& by) { return (__umulhi(n, u32(by.magic)) + n) >> u32(by.shift); }
KILN_FN u64 divide(u64 n, const Divisor& by) { return (u64(__umul64hi(n, by.magic)) + n) >> u32(by.shift); }

// Returns n % size and leaves n / size in n.
template <class Index>
KILN_FN Index peel(Index& n, const Divisor& by) {
  const Index quotient = divide(n, by);
  const Index remainder = n - quotient * Index(by.size);
  n = quotient;
  return remainder;
}

// Offsets are computed unsigned, where wrapping is defined, and get their sign back here.
KILN_FN i32 to_signed(u32 offset) { return i32(offset); }
KILN_FN i64 to_signed(u64 offset) { return i64(offset); }

}  // namespace kiln::device
