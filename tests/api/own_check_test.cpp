// A small in-place op checks its index in the kernel that writes, and a larger one in a launch before it.
#include <gtest/gtest.h>

#include "kiln/kiln.h"
#include "tests/support/device.h"

namespace kiln::testing {
namespace {

TEST(ScatterOfFewIndices, TakesOneLaunch) {
  const auto launches = [](std::int64_t count) {
    const auto write = [&](Context& dry) {
      index_copy_(dry, dry.empty({4096, 64}, DType::f16), 0, dry.empty({count}, DType::i64),
                  dry.empty({count, 64}, DType::f16));
    };
    return explain("sm_90", write).size();
  };
  EXPECT_EQ(launches(1024), 1);
  EXPECT_EQ(launches(1025), 2);
}

TEST(ScatterOfFewIndices, WritesNothingWhereverTheBadOneIs) {
  const Context ctx = context();
  for (const int count : {1, 257, 1024, 1025}) {
    for (const int width : {8, 37}) {
      for (const int bad : {0, count / 2, count - 1}) {
        std::vector<int> both(static_cast<std::size_t>(count) * 2, -7);
        for (int i = 0; i < count; ++i) both[2 * static_cast<std::size_t>(i)] = i == bad ? 2000 : i;
        const std::vector<float> zeros(static_cast<std::size_t>(width) * 2000);
        const Tensor target = ctx.upload(zeros, {2000, width});
        index_add_(ctx, target, 0, ctx.upload(both, {count, 2}).select(1, 0), 1.0);
        try {
          ctx.synchronize();
          ADD_FAILURE() << count << " indices, of which " << bad << " is bad";
        } catch (const IndexError& error) {
          EXPECT_EQ(error.position(), bad);
          EXPECT_EQ(error.index(), 2000);
        }
        EXPECT_EQ(ctx.download<float>(target), zeros);
      }
    }
  }
}

}  // namespace
}  // namespace kiln::testing
