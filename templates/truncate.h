// Conversion from floating point to an integer. It cuts off and saturates, and a NaN gives 0.
#pragma once

#include "templates/types.h"

namespace kiln::device {

template <class To, class From>
KILN_FN To truncated(From value) {
#ifdef __CUDA_ARCH__
  // One instruction does all that, but its NaN is not 0 if either type has 64 bits.
  if constexpr (sizeof(From) == 4 && sizeof(To) <= 4) {
    int whole;
    if constexpr (sizeof(To) == 1 && is_signed<To>) asm("cvt.rzi.s8.f32 %0, %1;" : "=r"(whole) : "f"(value));
    if constexpr (sizeof(To) == 1 && !is_signed<To>) asm("cvt.rzi.u8.f32 %0, %1;" : "=r"(whole) : "f"(value));
    if constexpr (sizeof(To) == 2 && is_signed<To>) asm("cvt.rzi.s16.f32 %0, %1;" : "=r"(whole) : "f"(value));
    if constexpr (sizeof(To) == 2 && !is_signed<To>) asm("cvt.rzi.u16.f32 %0, %1;" : "=r"(whole) : "f"(value));
    if constexpr (sizeof(To) == 4 && is_signed<To>) asm("cvt.rzi.s32.f32 %0, %1;" : "=r"(whole) : "f"(value));
    if constexpr (sizeof(To) == 4 && !is_signed<To>) asm("cvt.rzi.u32.f32 %0, %1;" : "=r"(whole) : "f"(value));
    return To(whole);
  }
#endif
  if (value >= From(highest<To>)) return highest<To>;
  if (value <= From(lowest<To>)) return lowest<To>;
  return value == value ? To(value) : To(0);
}

}  // namespace kiln::device
