// What work costs, for deciding where to cut a graph. The unit is that of Op::cost: one thread's instruction. An H100
// runs about 3e13 of them in a second, and moves 3e12 bytes.
#pragma once

#include <cstddef>
#include <string_view>

namespace kiln::detail::costs {

inline constexpr double byte = 10;
inline constexpr double launch = 6e7;
// What a kernel of halves does for each element while it waits for memory anyway.
inline constexpr int hidden = 40;

// A kernel compiles in more than linear time, so these bound it. A costly op counts as several.
inline constexpr int cost_of_one_op = 16;
inline constexpr std::size_t most_ops = 128;
inline constexpr std::size_t most_instructions = 3 * most_ops;
inline constexpr std::size_t most_fused_operands = 24;
inline constexpr int most_reductions = 8;

inline constexpr std::string_view too_large = "one kernel would be too large";
inline constexpr std::string_view too_costly = "computing it again where it is read would cost more";

}  // namespace kiln::detail::costs
