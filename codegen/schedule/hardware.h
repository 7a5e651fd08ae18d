// Sizes that are the same on every GPU that kiln runs on.
#pragma once

#include <cstdint>

namespace kiln::detail {

inline constexpr int warp = 32;
// The widest access of a thread.
inline constexpr int vector_bytes = 16;
// Memory is moved in sectors, and cached in lines of them.
inline constexpr std::int64_t sector_bytes = 32;
inline constexpr std::int64_t line_bytes = 128;

}  // namespace kiln::detail
