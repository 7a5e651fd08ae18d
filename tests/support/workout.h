// A few calls that between them take every path through the runtime: launches, scratch, clears and fault records.
#pragma once

#include <cstdint>
#include <vector>

#include <kiln/kiln.h>

namespace kiln::testing {

/// Changes some of the process's settings.
template <class Change>
void reconfigure(const Change& change) {
  Settings changed = settings();
  change(changed);
  configure(changed);
}

struct Workout {
  explicit Workout(const Context& ctx)
      : small(ctx.upload(std::vector<float>(64, 1), {64})),
        large(ctx.empty({1 << 17}, DType::f32)),
        few(ctx.upload(std::vector<std::int32_t>{0, 63}, {2})),
        many(ctx.empty({1 << 20}, DType::u8)) {}

  /// Scratch that a context keeps for its next call, scratch that is too large for that, and a verdict that is cleared.
  void run(const Context& ctx) const {
    ctx.assign(small, small.flip(0) + 1);
    ctx.assign(large, large.flip(0) + 1);
    index_fill_(ctx, small, 0, few, 2);
    index_fill_(ctx, large, 0, many, 2);
  }

  Tensor small, large, few, many;
};

}  // namespace kiln::testing
