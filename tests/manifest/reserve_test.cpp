// A bundle's general kernels must serve its calls with any other sizes, strides, alignment or overlap.
#include <gtest/gtest.h>

#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "codegen/plan/plan.h"
#include "core/shapes.h"
#include "core/text.h"
#include "tests/schedules/listed_calls.h"
#include "tests/support/random.h"

namespace kiln::detail {
namespace {

std::set<std::string> keys_in(const Node& root, PlanMode mode) {
  const Plan plan = make_plan(Call(root, Bounds::check), target_for({}), mode);
  std::set<std::string> keys;
  for (const Launch* launch : plan.launches()) keys.insert(launch->spec.key());
  return keys;
}

// Lays a line's tensors out afresh. Sizes that were equal stay so, which keeps most calls valid.
class Rearranger {
 public:
  Rearranger(kiln::testing::Random& random, const std::string& line) : random_(random), overlap_(random.one_in(2)) {
    if (const std::size_t at = line.find("row<"); at != std::string::npos) group_ = std::stoi(line.substr(at + 4));
  }

  Tensor operator()(const TensorRequest& request) {
    Dims shape = request.layout.shape;
    for (std::size_t d = 0; d < shape.size(); ++d) {
      const std::int64_t size = shape[d];
      const auto other = random_.pick<std::int64_t>({0, 1, 2, 17, 64, 1025, 70'000, size, size});
      if (size != 1) shape[d] = sizes_.try_emplace(size, shape.size() > 3 ? other % 5 : other).first->second;
    }
    if (group_ > 0 && !shape.empty()) {
      const std::size_t last = shape.size() - 1;
      sizes_.try_emplace((request.layout.shape[last] + group_ - 1) / group_, (shape[last] + group_ - 1) / group_);
    }
    // Nibbles are most often in whole bytes, or they could not be written.
    const DType dtype = request.layout.dtype;
    const bool in_pairs = is_nibble(dtype) && !random_.one_in(4);
    Dims strides = shape;
    std::int64_t step = in_pairs ? 1 : random_.pick({1, 1, 2});
    const std::size_t first = random_.between(0, 7);
    for (std::size_t i = 0; i < shape.size(); ++i) {
      const std::size_t d = (first + i) % shape.size();
      strides[d] = !in_pairs && random_.one_in(4) ? -step : step;
      step *= shape[d] + random_.between(0, 1) * (in_pairs ? 2 : 1);
    }
    if (!overlap_) base_ += std::uintptr_t{1} << 56;
    const std::uintptr_t address = base_ + random_.between(0, 3) * bytes_of(dtype);
    description += text(" {} {} by {} at {:#x};", dtype, shape, strides, address);
    return Tensor::wrap(reinterpret_cast<void*>(address), dtype, shape, strides, "cpu");
  }

  std::string description;

 private:
  kiln::testing::Random& random_;
  bool overlap_;
  std::int64_t group_ = 0;
  std::uintptr_t base_ = std::uintptr_t{1} << 60;
  std::map<std::int64_t, std::int64_t> sizes_;
};

TEST(ReserveKernels, ServeEveryOtherSizeStrideAlignmentAndOverlap) {
  for (const std::string& line : listed_calls()) {
    const nlohmann::json json = parse_line(line);
    std::set<std::string> reserve;
    for (const NodePtr& root : read_calls(json)) reserve.merge(keys_in(*root, PlanMode::reserve));
    int valid = 0;
    for (int round = 0; round < 200; ++round) {
      kiln::testing::Random random(line, round);
      Rearranger rearrange(random, line);
      try {
        for (const NodePtr& root : read_calls(json, {std::ref(rearrange)})) {
          ASSERT_TRUE(std::ranges::includes(reserve, keys_in(*root, PlanMode::general)))
              << line << " with" << rearrange.description << " " << kiln::testing::seed_note();
        }
        ++valid;
      } catch (const Error&) {
        continue;  // Such as outputs that overlap.
      }
    }
    EXPECT_GT(valid, 20) << line;
  }
}

}  // namespace
}  // namespace kiln::detail
