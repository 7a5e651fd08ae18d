// What one run of a row body leaves for the audit.
#pragma once

#include "templates/types.h"

// @when Audited
// Once in a kernel, before any ElementWatch starts.
#ifdef __CUDA_ARCH__
#define KILN_PREPARE_AUDIT asm volatile(".reg .b32 kiln_element_was_needed;");
#else
#define KILN_PREPARE_AUDIT
#endif
// @end

namespace kiln::device {

struct Trace;

// @when Audited Frame Table own_column
// Tells whether a value was needed, by a side effect that the compiler doesn't know of and so drops with the value.
struct ElementWatch {
  bool is_on = false;
  u32 after_start = 0;

  static KILN_FN ElementWatch start() {
    ElementWatch watch{true};
#ifdef __CUDA_ARCH__
    asm volatile("mov.b32 kiln_element_was_needed, 0; mov.b32 %0, 0;" : "=r"(watch.after_start));
#endif
    return watch;
  }

  template <class T>
  KILN_FN T mark(T value, [[maybe_unused]] bool counts = true) const {
#ifdef __CUDA_ARCH__
    if (!is_on) return value;
    u32 zero;
    asm("or.b32 kiln_element_was_needed, kiln_element_was_needed, %2; mov.b32 %0, %1;"
        : "=r"(zero)
        : "r"(after_start), "r"(u32(counts)));
    if constexpr (is_complex<T>) {
      return {mark(value.re), mark(value.im)};
    } else if constexpr (is_same<T, bool>) {
      return value != (zero != 0);
    } else {
      using Bits = Unsigned<sizeof(T)>;
      return bit_cast<T>(Bits(bit_cast<Bits>(value) ^ Bits(u64(zero) << 32 | zero)));
    }
#else
    return value;
#endif
  }

  KILN_FN bool was_needed_for([[maybe_unused]] u64 result) const {
    u32 was_needed = 1;
#ifdef __CUDA_ARCH__
    asm volatile("mov.b32 %0, kiln_element_was_needed;" : "=r"(was_needed) : "l"(result));
#endif
    return was_needed != 0;
  }
};

struct Trace {
  ElementWatch watch;
  u32 reached = 0;  // A bit for each reduction.
  int statement = 0;
  int misplaced = -1;  // A reduction that was reached again, or after one in a later statement.
  bool is_repeated = false;
  u64 written_tables = 0;
  bool may_see_effects = false;  // It has made an atomic, or has looked at a table after writing to it.
  int first_after_effect = -1;
  u64 arguments = 0;  // A digest of those of the reductions from that one on.

  KILN_FN void reach(int reduction, int its_statement) {
    const bool was_reached = (reached >> reduction & 1) != 0;
    if (misplaced < 0 && (was_reached || its_statement < statement)) {
      misplaced = reduction;
      is_repeated = was_reached;
    }
    reached |= 1U << reduction;
    statement = its_statement;
  }
};
// @end

}  // namespace kiln::device
