// What schedules know of a GPU. It follows from the architecture's name, so a build machine can predict every plan.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "core/architecture.h"

namespace kiln::detail {

struct Target {
  int sm;
  int multiprocessors;
  int threads_each;
  std::int64_t l2_bytes;
  bool has_clusters;

  // About as many as it runs at once: a power of two.
  [[nodiscard]] constexpr std::int64_t threads() const {
    return std::bit_floor(static_cast<std::uint32_t>(multiprocessors * threads_each));
  }
  // How much of what one launch reads the next still finds in L2.
  [[nodiscard]] std::int64_t kept_bytes() const { return l2_bytes * 12 / 25; }
};

// Each row is one common GPU of its architecture.
inline constexpr auto targets = std::to_array<Target>({
    {75, 40, 1024, 4 << 20, false},     // T4
    {80, 108, 2048, 40 << 20, false},   // A100
    {86, 82, 1536, 6 << 20, false},     // RTX 3090
    {89, 128, 1536, 72 << 20, false},   // RTX 4090
    {90, 132, 2048, 50 << 20, true},    // H100, H200
    {100, 148, 2048, 126 << 20, true},  // B200
    {120, 170, 1536, 96 << 20, true},   // RTX 5090
});

// The last row that is not newer. The cpu device stands in for sm_90.
constexpr const Target& target_for(Architecture architecture) {
  const int sm = architecture.sm == 0 ? 90 : architecture.sm;
  const Target* found = targets.data();
  for (const Target& target : targets) found = target.sm <= sm ? &target : found;
  return *found;
}

}  // namespace kiln::detail
