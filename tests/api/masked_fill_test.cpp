// A fill under a mask stores where that is true, and nowhere else.

#include <gmock/gmock.h>

#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

#include <kiln/kiln.h>

#include "tests/support/buffer.h"
#include "tests/support/random.h"

namespace kiln::testing {
namespace {

// Mostly single trues, so that each place in a chunk gets to be its only one.
Values draw_mask(std::int64_t count, Random& random) {
  Values mask(count);
  for (std::int64_t i = random.between(0, 2); i < count; i += random.one_in(3) ? 1 : random.between(2, 70)) mask[i] = 1;
  return mask;
}

TEST(MaskedFill, StoresWhereverASparseMaskIsTrue) {
  for (int round = 0; round < scaled(on_gpu() ? 100 : 6); ++round) {
    Random random("masked fill", round);
    const Memory memory = memory_for_round(round);
    const Shape shape{random.between(1, 9), random.pick({5, 64, 203, 4096, 4099})};
    const Layout layout = random.layout(random.pick(all_dtypes), shape);
    const Layout mask_layout = random.broadcasting_layout(DType::boolean, shape);
    const Buffer self(memory, layout, random.any_values(layout));
    const Buffer mask(memory, mask_layout, draw_mask(mask_layout.numel(), random));
    masked_fill_(memory.context, self.tensor(), mask.tensor(), 1);

    Values expected = self.initial();
    const Values is_filled = mask.initial(shape);
    for (std::size_t i = 0; i < expected.size(); ++i) expected[i] = is_filled[i] == Value(1) ? 1 : expected[i];
    ASSERT_TRUE(self.holds(expected)) << seed_note() << ": " << layout << " under " << mask_layout;
  }
}

TEST(MaskedFill, ReadsAMaskThatItOverwritesAsItWas) {
  const Context ctx = context();
  Random random("own mask");
  const Values before = draw_mask(5001, random);
  for (const std::int64_t shift : {0, 1}) {
    const Buffer all(ctx, dense(DType::boolean, {5001}), before);
    masked_fill_(ctx, all.tensor().slice(0, shift, 5000 + shift), all.tensor().slice(0, 0, 5000), false);
    Values expected = before;
    for (std::int64_t i = 0; i < 5000; ++i) expected[i + shift] = before[i] == Value(1) ? 0 : before[i + shift];
    EXPECT_TRUE(all.holds(expected)) << seed_note();
  }
}

TEST(MaskedFill, LosesNoWriteOfAnotherThreadToTheElementsBetween) {
  constexpr std::int64_t rows = 4096, columns = 1024;
  const Context ctx("cpu");
  std::vector<std::uint8_t> cells(rows * columns);
  std::vector<int> even(columns / 2);
  for (int i = 0; i < std::ssize(even); ++i) even[i] = 2 * i;
  const Tensor self = Tensor::wrap(cells.data(), DType::u8, {rows, columns}, "cpu"), index = tensor_of(ctx, even);
  const Tensor mask = ctx.empty({columns}, DType::boolean);
  ctx.assign(mask, false);
  index_fill_(ctx, mask, 0, index, true);
  std::atomic<bool> is_done = false;
  const std::jthread filler([&] {
    for (int i = 0; i < 4; ++i) {
      index_fill_(ctx, self, 1, index, 9);
      masked_fill_(ctx, self, mask, 9);
    }
    is_done = true;
  });
  std::uint8_t rounds = 0;
  for (; !is_done; ++rounds) {
    for (std::size_t i = 1; i < cells.size(); i += 62) ++cells[i];
  }
  std::size_t lost = 0;
  for (std::size_t i = 1; i < cells.size(); i += 62) lost += cells[i] != rounds || cells[i - 1] != 9 ? 1 : 0;
  EXPECT_EQ(lost, 0U);
}

// One line that outgrows L2, and lines whose offsets take 64 bits.
TEST(MaskedFill, ServesAnIndexFillOfHugeTensors) {
  if (!on_gpu()) GTEST_SKIP() << "takes too long on cpu";
  const Context ctx = context();
  const Kernel thirds = elementwise("thirds", "int64_t below -> int64_t index", "index = coord(0) * 3 % below;");
  const Kernel count_wrong =
      elementwise("count_wrong", "T x -> inout int wrong[]", "if (x != (coord(1) % 3 == 0)) atomic_add(wrong(0), 1);");
  for (const Layout& layout : {dense(DType::f32, {1, 30'000'000}), dense(DType::u8, {150'001, 30'000})}) {
    const Tensor self = ctx.empty(layout.shape, layout.dtype), index = ctx.empty({layout.shape[1]}, DType::i64);
    const Tensor wrong = tensor_of<int>(ctx, {0});
    ctx.assign(self, 0);
    thirds(ctx, layout.shape[1], index);
    const auto fill = [&](const Context& on) { index_fill_(on, self, 1, index, 1); };
    EXPECT_EQ(schedules_of(fill).back(), "vector") << layout;
    fill(ctx);
    count_wrong(ctx, self, wrong);
    EXPECT_THAT(ctx.download<int>(wrong), ::testing::ElementsAre(0)) << layout;
  }
}

// Enough indices to be worth a mask, which all fall on every 37th slice.
TEST(MaskedFill, ServesAnIndexFillOfFewSlicesManyTimes) {
  for (const Layout& layout : {dense(DType::f16, {2, 40001, 3}).shifted(1), dense(DType::f32, {3, 90000}),
                               dense(DType::u8, {4, 30011}).flipped(1)}) {
    const Context ctx = context();
    std::vector<int> indices(700'000);
    for (std::size_t i = 0; i < indices.size(); ++i) indices[i] = static_cast<int>(i % (layout.shape[1] / 37) * 37);
    const Tensor index = tensor_of(ctx, indices), value = tensor_of<int>(ctx, {7}, layout.dtype).reshape({});
    const Buffer self(ctx, layout, Values(layout.numel(), 1));
    const auto fill = [&](const Context& on) { index_fill_(on, self.tensor(), 1, index, value); };
    EXPECT_THAT(schedules_of(fill), ::testing::ElementsAre("check", "indexed", "vector")) << layout;
    fill(ctx);

    Values expected = self.initial();
    const std::int64_t inner = layout.numel() / layout.shape[0] / layout.shape[1];
    for (std::int64_t i = 0; i < layout.numel(); ++i) {
      const std::int64_t slice = i / inner % layout.shape[1];
      if (slice % 37 == 0 && slice < layout.shape[1] / 37 * 37) expected[i] = 7;
    }
    EXPECT_TRUE(self.holds(expected)) << layout;
  }
}

}  // namespace
}  // namespace kiln::testing
