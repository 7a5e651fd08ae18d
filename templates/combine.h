// The ways to merge two values, which atomics, reductions and scans share.
#pragma once

#include "templates/types.h"

namespace kiln::device {

enum class Combine { replace, sum, prod, amax, amin };

template <Combine How, class T>
KILN_FN T combine(T a, T b) {
  using Wrapping = If<is_integer<T>, u64, T>;
  if constexpr (How == Combine::sum) {
    return T(Wrapping(a) + Wrapping(b));
  } else if constexpr (How == Combine::prod) {
    return T(Wrapping(a) * Wrapping(b));
  } else {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    if constexpr (is_same<T, float>) {
      float chosen;
      if constexpr (How == Combine::amax) asm("max.NaN.f32 %0, %1, %2;" : "=f"(chosen) : "f"(a), "f"(b));
      if constexpr (How == Combine::amin) asm("min.NaN.f32 %0, %1, %2;" : "=f"(chosen) : "f"(a), "f"(b));
      return chosen;
    }
#endif
    return (How == Combine::amax ? a > b : a < b) || a != a ? a : b;
  }
}

// What leaves any value as it is.
template <Combine How, class T>
KILN_FN T identity_of() {
  if constexpr (How == Combine::sum || How == Combine::prod) {
    return T(How == Combine::prod);
  } else if constexpr (is_floating<T>) {
    return bit_cast<float>(How == Combine::amax ? 0xff800000U : 0x7f800000U);
  } else if constexpr (is_same<T, bool>) {
    return How == Combine::amin;
  } else {
    return How == Combine::amax ? lowest<T> : highest<T>;
  }
}

}  // namespace kiln::device
