// The order in which each operand lies in memory, and whether a walk can serve them all.
#pragma once

#include "codegen/schedule/space.h"

namespace kiln::detail {

using DimList = llvm::SmallVector<std::size_t, 6>;

inline std::int64_t step_bytes(const Operand& operand, std::size_t d) {
  return std::abs(operand.stride(d)) * operand.bytes();
}

// The dimensions that an operand moves along, from its smallest stride up.
DimList own_order(const Space& space, const Operand& operand);

// An operand that stays in a few cache lines, or whose elements share no sector, costs the same in any order.
bool cares_about_order(const Space& space, const Operand& operand);

// Whether every byte from its lowest element to its highest belongs to it.
bool is_gapless(const Space& space, const Operand& operand);

// Whether a walk would read or write some operand in short runs.
bool needs_transposing(const Space& space);

}  // namespace kiln::detail
