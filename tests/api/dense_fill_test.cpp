// A large fill of narrow slices runs under a mask. scatter_ does not, so it gives the expected buffer.

#include <gmock/gmock.h>

#include <cstdint>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include <kiln/kiln.h>

#include "tests/support/buffer.h"
#include "tests/support/random.h"

namespace kiln::testing {
namespace {

using ::testing::ElementsAre;

const Kernel noise =
    elementwise("noise", "uint32_t seed -> T x", "x = (uint32_t(coord(0)) + seed) * 0x9e3779b1 >> 25;");

// Two buffers of the same noise, with guard elements, and `layout` over each.
struct Twins {
  Context ctx = context();
  Layout layout;
  Tensor copied = noisy(0), scattered = noisy(0);

  explicit Twins(const Layout& self) : layout(self.shifted(64)) {}

  [[nodiscard]] Tensor noisy(int seed) const {
    const Tensor buffer = ctx.empty({layout.span() + 64}, layout.dtype);
    noise(ctx, seed, buffer);
    return buffer;
  }
  [[nodiscard]] Tensor view(const Tensor& buffer) const {
    return buffer.as_strided(layout.shape, layout.strides, layout.offset);
  }
  [[nodiscard]] bool agree() const { return values_of<bool>(ctx, all(eq(copied, scattered))).at(0); }

  void scatter(const Tensor& index, const Expr& source, Bounds mode) const {
    Shape shape = layout.shape, strides(shape.size());
    shape[1] = index.numel();
    strides[1] = 1;
    scatter_(ctx, view(scattered), 1, index.as_strided(shape, strides, 0), source, mode);
  }
};

// Four fifths as many as there are slices. Some occur twice, and the first and the last slice are among them.
std::vector<std::int64_t> draw_indices(std::int64_t size) {
  Random random("dense fill");
  std::vector<std::int64_t> indices(size * 4 / 5);
  for (std::int64_t& index : indices) index = random.between(0, size - 1);
  indices.front() = size - 1;
  indices.back() = 0;
  return indices;
}

struct DenseFill {
  std::string name;
  Layout self;
  Bounds mode;
};

void PrintTo(const DenseFill& call, std::ostream* out) { *out << call.name; }

const Layout columns = dense(DType::f16, {23001, 366});

class DenseFills : public ::testing::TestWithParam<DenseFill> {};
INSTANTIATE_TEST_SUITE_P(
    Every, DenseFills,
    ::testing::Values(DenseFill{"Columns", columns, Bounds::check},
                      DenseFill{"FlippedBytes", dense(DType::u8, {11500, 733}).padded(3).flipped(1), Bounds::skip},
                      DenseFill{"OddSlices", dense(DType::f32, {835, 3400, 3}), Bounds::wrap},
                      DenseFill{"PairsOfHalves", dense(DType::f16, {601, 3500, 2}), Bounds::check},
                      DenseFill{"PackedSlices", dense(DType::bf16, {603, 3500, 4}), Bounds::clamp}),
    ::testing::PrintToStringParamName());

TEST_P(DenseFills, WriteWhatAScatterWrites) {
  const Bounds mode = GetParam().mode;
  const Twins twins(GetParam().self);
  const std::int64_t size = twins.layout.shape[1];
  std::vector<std::int64_t> indices = draw_indices(size);
  if (mode != Bounds::check) {
    indices[1] = -1;
    indices[2] = size + 3;
  }
  const Tensor index = tensor_of(twins.ctx, indices);
  const Tensor source = twins.view(twins.noisy(1)).slice(1, 0, 1);
  index_copy_(twins.ctx, twins.view(twins.copied), 1, index, source + source, mode);
  twins.scatter(index, source + source, mode);
  EXPECT_TRUE(twins.agree()) << seed_note();
}

TEST_P(DenseFills, RunUnderAMask) {
  const Layout& self = GetParam().self;
  const Layout index = dense(DType::i64, {self.shape[1] * 4 / 5});
  EXPECT_THAT(
      schedules_of([&](Context& dry) { index_fill_(dry, self.imagined(0), 1, index.imagined(1), 1, Bounds::skip); }),
      ElementsAre("indexed", "vector"));
}

TEST(DenseFill, WritesNothingIfAnIndexIsBad) {
  const Twins twins(columns);
  std::vector<std::int64_t> indices = draw_indices(366);
  indices[200] = 366;
  index_copy_(twins.ctx, twins.view(twins.copied), 1, tensor_of(twins.ctx, indices), -1);
  const std::optional<IndexError> fault = fault_of(twins.ctx);
  ASSERT_TRUE(fault);
  EXPECT_EQ(fault->position(), 200);
  EXPECT_TRUE(twins.agree());
}

TEST(DenseFill, ReadsAValueThatItOverwritesAsItWas) {
  const Twins twins(columns);
  const Tensor index = tensor_of(twins.ctx, iota(366));
  index_copy_(twins.ctx, twins.view(twins.copied), 1, index, twins.view(twins.copied).slice(1, 7, 8).flip(0));
  twins.scatter(index, twins.view(twins.noisy(0)).slice(1, 7, 8).flip(0), Bounds::check);
  EXPECT_TRUE(twins.agree());
}

}  // namespace
}  // namespace kiln::testing
