// Gathers and scatters on tensors that outgrow L2, which have schedules of their own, against a naive loop.

#include <gmock/gmock.h>

#include <cstdint>
#include <optional>
#include <ostream>
#include <string>
#include <utility>
#include <vector>

#include <kiln/kiln.h>

#include "tests/support/buffer.h"

namespace kiln::testing {
namespace {

using ::testing::HasSubstr;

constexpr const char* in_strips = "a strip at a time";

// Indexed along the middle dimension.
struct Case {
  std::string name;
  DType dtype;
  Shape shape;
  std::int64_t count;
  std::size_t launches = 1;
  bool flipped = false;

  [[nodiscard]] Shape moved() const { return {shape[0], count, shape[2]}; }

  // One element into its buffer, which has one more after it.
  [[nodiscard]] Tensor view_of(const Tensor& buffer) const {
    const std::int64_t step = flipped ? -1 : 1;
    return buffer.as_strided(shape, {shape[1] * shape[2], shape[2], step}, flipped ? shape[2] : 1);
  }
  [[nodiscard]] std::int64_t buffer_size() const { return shape[0] * shape[1] * shape[2] + 2; }
  [[nodiscard]] std::int64_t place_of(std::int64_t position, std::int64_t index) const {
    const std::int64_t column = position % shape[2];
    return 1 + (position / (count * shape[2]) * shape[1] + index) * shape[2] +
           (flipped ? shape[2] - 1 - column : column);
  }
};

void PrintTo(const Case& call, std::ostream* out) { *out << call.name; }

class IndexPastTheCache : public ::testing::TestWithParam<Case> {
 protected:
  IndexPastTheCache() {
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<std::uint8_t>(i % 61);
    for (std::size_t i = 0; i < indices.size(); ++i)
      indices[i] = static_cast<int>((i * 0x9e3779b97f4a7c15 >> 33) % call.shape[1]);
    buffer = tensor_of(ctx, values, call.dtype);
  }

  [[nodiscard]] Tensor index() const { return ctx.upload(indices, call.moved()); }
  // Not by EXPECT_EQ, which would print millions of elements.
  [[nodiscard]] bool holds(const Tensor& tensor, const std::vector<std::uint8_t>& expected) const {
    return ctx.download<std::uint8_t>(tensor) == expected;
  }
  [[nodiscard]] std::vector<std::int64_t> both_ends() const { return {0, std::ssize(indices) - 1}; }

  const Case call = GetParam();
  const Context ctx = context();
  std::vector<std::uint8_t> values = std::vector<std::uint8_t>(call.buffer_size());
  std::vector<int> indices = std::vector<int>(call.shape[0] * call.count * call.shape[2]);
  Tensor buffer;
};

std::vector<Case> cases() {
  std::vector<Case> all{{"StripsAndMoreColumns", DType::f64, {1, 6600, 1003}, 3200, 2}};
  if (!on_gpu()) return all;
  all.insert(all.end(), {{"WholeStrips", DType::f32, {2, 13000, 1024}, 3300},
                         {"StripsAndOneColumn", DType::f16, {1, 52000, 513}, 6300, 2, true}});
  return all;
}

INSTANTIATE_TEST_SUITE_P(Every, IndexPastTheCache, ::testing::ValuesIn(cases()), ::testing::PrintToStringParamName());

TEST_P(IndexPastTheCache, ScatterAddsEachElementOnceOrNothingAtAll) {
  const auto add_ones = [&](const Context& on, const Tensor& at) { scatter_add_(on, call.view_of(buffer), 1, at, 1); };
  const Tensor good = index();
  const std::vector<KernelInfo> kernels = explain("sm_90", [&](const Context& dry) { add_ones(dry, good); });
  ASSERT_EQ(kernels.size(), 1 + call.launches);
  EXPECT_THAT(kernels.back().schedule, HasSubstr(in_strips));

  add_ones(ctx, good);
  for (std::int64_t i = 0; i < std::ssize(indices); ++i) ++values[call.place_of(i, indices[i])];
  indices.back() = -1;
  add_ones(ctx, index());
  const std::optional<IndexError> fault = fault_of(ctx);
  ASSERT_TRUE(fault);
  EXPECT_EQ(fault->position(), std::ssize(indices) - 1);
  EXPECT_TRUE(holds(buffer, values));
}

TEST_P(IndexPastTheCache, GatherNamesABadIndexAndReadsTheOthers) {
  const Tensor out = ctx.empty(call.moved(), call.dtype);
  const Expr planned = gather(call.view_of(buffer), 1, index());
  const std::vector<KernelInfo> kernels = explain("sm_90", [&](const Context& dry) { dry.assign(out, planned); });
  ASSERT_EQ(kernels.size(), call.launches);
  EXPECT_THAT(kernels.back().schedule, HasSubstr(in_strips));

  std::vector<std::uint8_t> expected(indices.size());
  for (std::int64_t i = 0; i < std::ssize(indices); ++i) expected[i] = values[call.place_of(i, indices[i])];
  for (const std::int64_t position : both_ends()) {
    const int good = std::exchange(indices[position], static_cast<int>(call.shape[1]));
    const std::uint8_t value = std::exchange(expected[position], 0);
    ctx.assign(out, gather(call.view_of(buffer), 1, index()));
    const std::optional<IndexError> fault = fault_of(ctx);
    ASSERT_TRUE(fault);
    EXPECT_EQ(fault->position(), position);
    EXPECT_TRUE(holds(out, expected));
    indices[position] = good;
    expected[position] = value;
  }
}

}  // namespace
}  // namespace kiln::testing
