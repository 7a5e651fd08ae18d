// Finds the row lengths at which a call's schedule changes, by asking explain(), and runs the call on both sides of
// each.

#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <ostream>
#include <regex>
#include <set>
#include <string>
#include <vector>

#include <kiln/kiln.h>

#include "tests/support/buffer.h"

namespace kiln::testing {
namespace {

// Rows run along the middle dimension. They hold the steps between small whole numbers, with a large one at a peak, so
// that every result is known without a loop and is exact in f16.
const KernelOptions with_rows{.preamble = R"(
  struct Row {
    uint32_t seed;
    int64_t length;
    uint32_t mix(uint32_t n) const { n = (n ^ n >> 15) * 0x2c1b3c6d + seed; return (n ^ n >> 13) * 0x297a2d39 >> 8; }
    int64_t peak() const { return seed % 2 == 0 ? length - 1 : mix(seed) % length; }
    int level(int64_t i) const { return i < 0 ? 0 : 1 + mix(i) % 8 + (i >= peak() ? 32 : 0); }
    int step(int64_t i) const { return level(i) - level(i - 1); }
    int total() const { return level(length - 1); }
  };)"};

const Kernel fill_steps = elementwise(
    "fill_steps", "-> T x", "x = Row{uint32_t(coord(0) * size(2) + coord(2)), size(1)}.step(coord(1));", with_rows);
const Kernel fill_weights = elementwise("fill_weights", "-> T weight", "weight = 1 + coord(0) % 3;");

// In the order of `expected` below.
enum class Op : std::uint8_t { sum, argmax, var, cumsum, two_passes, three_passes, weighted };
constexpr std::array op_names = {"sum", "argmax", "var", "cumsum", "two_passes", "three_passes", "weighted"};

const Kernel count_wrong =
    elementwise("count_wrong", "int op, int64_t length, float squares, float got -> inout int wrong[]", R"(
  const Row row{uint32_t(coord(0) * size(2) + coord(2)), length};
  const int64_t i = coord(1);
  const float x = row.step(i), total = row.total();
  const float expected[] = {total, float(row.peak()), (squares - total * total / length) / length, float(row.level(i)),
                            x + total, row.step(row.peak()) - x - total, (x + total) * (1 + i % 3)};
  if (!(fabs(got - expected[op]) <= (op == 2 ? 1e-3f * expected[op] : 0))) atomic_add(wrong(0), 1);)",
                with_rows);

const Kernel two_passes = rowwise("two_passes", "float x -> float y", "y = x + sum(x);");
const Kernel three_passes =
    rowwise("three_passes", "float x -> float y", "float top = amax(x), gap = top - x; y = gap + sum(gap - top);");
const Kernel weighted = rowwise("weighted", "float x, float weight -> float y", "y = (x + sum(x)) * weight;");

void launch(const Context& ctx, Op op, const Tensor& x, const Tensor& weight, const Tensor& out) {
  switch (op) {
    case Op::sum: return ctx.assign(out, sum(x, {1}, true));
    case Op::argmax: return ctx.assign(out, argmax(x, {1}, true));
    case Op::var: return ctx.assign(out, var(x, {1}, 0, true));
    case Op::cumsum: return ctx.assign(out, cumsum(x, 1));
    case Op::two_passes: return two_passes.along({1})(ctx, x, out);
    case Op::three_passes: return three_passes.along({1})(ctx, x, out);
    case Op::weighted: return weighted.along({1})(ctx, x, weight, out);
  }
}

// Calls of about so many elements, whatever their rows' length.
struct Family {
  Op op;
  DType dtype;
  std::int64_t elements;
  std::int64_t inner;
  bool is_odd;  // Else the length is a multiple of 16.

  [[nodiscard]] std::int64_t nth_length(std::int64_t n) const { return is_odd ? 2 * n + 1 : 16 * n; }

  [[nodiscard]] std::array<Layout, 3> operands(std::int64_t length) const {
    const std::int64_t outer = std::max<std::int64_t>(elements / (length * inner), 1);
    return {dense(dtype, {outer, length, inner}), dense(dtype, {length, 1}),
            dense(op == Op::argmax ? DType::i64 : dtype, {outer, op < Op::cumsum ? 1 : length, inner})};
  }
};

void PrintTo(const Family& family, std::ostream* out) {
  *out << op_names.at(static_cast<int>(family.op)) << '_' << name_of(family.dtype) << "_across_" << family.inner
       << (family.is_odd ? "_odd" : "_round");
}

std::vector<Family> families() {
  if (!on_gpu()) return {{Op::two_passes, DType::f32, 1 << 16, 1, false}};
  std::vector<Family> all;
  for (std::size_t op = 0; op < op_names.size(); ++op) {
    for (const DType dtype : {DType::f32, DType::f16}) {
      all.push_back({static_cast<Op>(op), dtype, 1 << 20, 1, false});
      for (const std::int64_t inner : {1, 3, 64, 193})
        all.push_back({static_cast<Op>(op), dtype, 1 << 20, inner, true});
    }
  }
  return all;
}

std::vector<KernelInfo> kernels_at(const Family& family, std::int64_t length) {
  const std::array<Layout, 3> of = family.operands(length);
  return explain("sm_90", [&](const Context& dry) {
    launch(dry, family.op, of[0].imagined(0), of[1].imagined(1), of[2].imagined(2));
  });
}

class BoundarySearch {
 public:
  explicit BoundarySearch(const Family& family) : family_(family) {
    for (std::int64_t n = 1; family.nth_length(n) * family.inner < family.elements; n *= 2) bisect(n, 2 * n);
  }

  [[nodiscard]] std::set<std::int64_t> lengths() const { return lengths_; }

 private:
  // The kernels' layouts and schedules, but for how many chunks a thread takes and tests.
  const std::string& schedule_at(std::int64_t n) {
    static const std::regex layout("//   layout +(.*)"), chunks(R"(\d+ x |, of which \d+ chunks may lie past the end)");
    const auto [entry, is_new] = schedules_.try_emplace(n);
    if (!is_new) return entry->second;
    for (const KernelInfo& kernel : kernels_at(family_, family_.nth_length(n))) {
      std::smatch found;
      EXPECT_TRUE(std::regex_search(kernel.source, found, layout));
      entry->second += found.str(1) + std::regex_replace(kernel.schedule, chunks, "") + '\n';
    }
    return entry->second;
  }

  void bisect(std::int64_t low, std::int64_t high) {
    if (schedule_at(low) == schedule_at(high)) return;
    if (high == low + 1) return lengths_.insert({family_.nth_length(low), family_.nth_length(high)});
    bisect(low, (low + high) / 2);
    bisect((low + high) / 2, high);
  }

  Family family_;
  std::map<std::int64_t, std::string> schedules_;
  std::set<std::int64_t> lengths_;
};

bool run_the_same_kernels(const Family& one, const Family& other, std::int64_t length) {
  return std::ranges::equal(kernels_at(one, length), kernels_at(other, length), {}, &KernelInfo::source,
                            &KernelInfo::source);
}

void expect_right_result(const Context& ctx, const Family& family, std::int64_t length) {
  const std::array<Layout, 3> of = family.operands(length);
  const Tensor x = ctx.empty(of[0].shape, of[0].dtype), weight = ctx.empty(of[1].shape, of[1].dtype);
  const Tensor out = ctx.empty(of[2].shape, of[2].dtype), wrong = tensor_of<int>(ctx, {0});
  fill_steps(ctx, x);
  fill_weights(ctx, weight);
  ctx.assign(out, -100);
  launch(ctx, family.op, x, weight, out);
  const Tensor squares = ctx.empty({of[0].shape[0], 1, family.inner}, DType::f32);
  ctx.assign(squares, family.op == Op::var ? sum(x * x, {1}, true) : Expr(0));
  count_wrong(ctx, static_cast<int>(family.op), length, squares, out, wrong);
  EXPECT_THAT(ctx.download<int>(wrong), ::testing::ElementsAre(0)) << of[0];
}

using RowBoundaries = ::testing::TestWithParam<Family>;

INSTANTIATE_TEST_SUITE_P(Every, RowBoundaries, ::testing::ValuesIn(families()), ::testing::PrintToStringParamName());

TEST_P(RowBoundaries, GiveTheRightResultOnBothSides) {
  const Context ctx = context();
  const Family& small = GetParam();
  const std::set<std::int64_t> lengths = BoundarySearch(small).lengths();
  ASSERT_FALSE(lengths.empty());
  for (const std::int64_t length : lengths) expect_right_result(ctx, small, length);
  if (!on_gpu()) return;

  // Past L2. Racecheck is slow on so many elements, so what has just run is not repeated.
  Family large = small;
  large.elements = 1 << 24;
  for (const std::int64_t length : BoundarySearch(large).lengths()) {
    if (!lengths.contains(length) || !run_the_same_kernels(small, large, length))
      expect_right_result(ctx, large, length);
  }
}

}  // namespace
}  // namespace kiln::testing
