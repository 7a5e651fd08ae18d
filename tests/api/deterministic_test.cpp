// Results that must repeat: of index ops with equal indices, and of a row among any number of others.

#include <gmock/gmock.h>

#include <functional>
#include <set>
#include <string>
#include <vector>

#include <kiln/kiln.h>

#include "tests/support/buffer.h"
#include "tests/support/random.h"

namespace kiln::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::Not;

Context deterministic() { return context({.deterministic = true}); }

enum class Scatter : std::uint8_t { index_add, index_copy, scatter, scatter_add, scatter_prod, scatter_amax };

void run(const Context& ctx, Scatter op, const Tensor& self, std::int64_t dim, const Tensor& index, const Expr& source,
         Bounds bounds) {
  switch (op) {
    case Scatter::index_add: return index_add_(ctx, self, dim, index, source, bounds);
    case Scatter::index_copy: return index_copy_(ctx, self, dim, index, source, bounds);
    case Scatter::scatter: return scatter_(ctx, self, dim, index, source, bounds);
    case Scatter::scatter_add: return scatter_add_(ctx, self, dim, index, source, bounds);
    case Scatter::scatter_prod: return scatter_reduce_(ctx, self, dim, index, source, "prod", bounds);
    case Scatter::scatter_amax: return scatter_reduce_(ctx, self, dim, index, source, "amax", bounds);
  }
}

float combined(Scatter op, float old, float value) {
  switch (op) {
    case Scatter::index_add:
    case Scatter::scatter_add: return old + value;
    case Scatter::scatter_prod: return old * value;
    case Scatter::scatter_amax: return std::max(old, value);
    default: return value;
  }
}

Values near_one(Random& random, const Layout& layout) {
  Values values(layout.numel());
  for (Value& value : values) value = 1 + static_cast<Real>(random.between(-100, 100)) / 997;
  return values;
}

class OrderedScatter : public ::testing::TestWithParam<int> {};

TEST_P(OrderedScatter, GoesInTheOrderOfTheIndexAndRoundsOnce) {
  const auto op = static_cast<Scatter>(GetParam());
  for (int round = 0; round < scaled(on_gpu() ? 24 : 2); ++round) {
    Random random("ordered" + std::to_string(GetParam()), round);
    const Memory memory(deterministic());
    const auto layout_for = [&](DType dtype, const Shape& shape) {
      return round % 2 == 0 ? dense(dtype, shape) : random.layout(dtype, shape);
    };
    const auto dim = static_cast<std::size_t>(random.between(0, 1));
    Shape shape(2, random.pick({1, 5, 16})), given = shape;
    shape[dim] = random.pick({1, 7, 300});
    given[dim] = random.pick({1, 40, 1500});
    const DType dtype = random.pick({DType::f32, DType::bf16});
    const Bounds bounds = random.pick({Bounds::check, Bounds::wrap, Bounds::skip});
    const bool of_slices = op <= Scatter::index_copy;
    const Layout places = layout_for(random.pick({DType::i32, DType::i64}), of_slices ? Shape{given[dim]} : given);
    Values indices(places.numel());
    for (Value& index : indices) index = random.between(0, shape[dim] - (bounds == Bounds::check ? 1 : -2));
    const Layout out = layout_for(dtype, shape), in = layout_for(dtype, given);
    const Buffer self(memory, out, near_one(random, out)), source(memory, in, near_one(random, in)),
        index(memory, places, indices);
    run(memory.context, op, self.tensor(), static_cast<std::int64_t>(dim), index.tensor(), source.tensor(), bounds);

    Values expected = self.initial();
    const Values values = source.initial();
    for (std::int64_t i = 0; i < in.numel(); ++i) {
      Shape at{i / given[1], i % given[1]};
      at[dim] = static_cast<std::int64_t>(indices[of_slices ? at[dim] : i].real());
      if (bounds == Bounds::wrap) at[dim] %= shape[dim];
      if (at[dim] >= shape[dim]) continue;
      Value& total = expected[at[0] * shape[1] + at[1]];
      total = combined(op, static_cast<float>(total.real()), static_cast<float>(values[i].real()));
    }
    EXPECT_TRUE(self.holds(expected)) << in << " into " << out << " along " << dim << ", in round " << round << " of "
                                      << seed_note();
  }
}

INSTANTIATE_TEST_SUITE_P(Ops, OrderedScatter, ::testing::Range(0, 6));

TEST(DeterministicIndexAdd, RepeatsWithAllIndicesEqualAndWithNone) {
  const Context ctx = deterministic();
  const std::int64_t rows = on_gpu() ? 4096 : 40;
  const Tensor source = ctx.eval(randn({rows, 64}, 1)), self = ctx.empty({rows, 64}, DType::f32);
  for (const Tensor& index : {ctx.eval(arange(0, rows) * 0 + 3), ctx.eval(arange(0, rows).flip(0))}) {
    std::set<std::vector<float>> results;
    for (int run = 0; run < (on_gpu() ? 1000 : 3); ++run) {
      ctx.assign(self, 0.1);
      index_add_(ctx, self, 0, index, source);
      results.insert(ctx.download<float>(self));
    }
    EXPECT_EQ(results.size(), 1);
  }
}

TEST(DeterministicIndexAdd, WritesNothingAfterABadIndex) {
  const Context ctx = deterministic();
  const Tensor self = tensor_of<float>(ctx, {1, 2, 3});
  index_add_(ctx, self, 0, tensor_of<int>(ctx, {0, 3, 1}), tensor_of<float>(ctx, {1, 1, 1}));
  const std::optional<IndexError> fault = fault_of(ctx);
  ASSERT_TRUE(fault);
  EXPECT_EQ(fault->position(), 1);
  EXPECT_THAT(ctx.download<float>(self), ElementsAre(1, 2, 3));
}

TEST(DeterministicIndexAdd, TakesExpressionsItsOwnTargetAndNothing) {
  const Context ctx = deterministic();
  const Tensor self = tensor_of<float>(ctx, {1, 2, 3}), index = tensor_of<int>(ctx, {1, 0, 1});
  index_add_(ctx, self, 0, index + 1, self * 10 - mean(self));
  EXPECT_THAT(ctx.download<float>(self), ElementsAre(1, 20, 39));
  index_add_(ctx, self, 0, index.slice(0, 0, 0), self.slice(0, 0, 0));
  scatter_add_(ctx, self, 0, index, 0.5);
  EXPECT_THAT(ctx.download<float>(self), ElementsAre(1.5, 21, 39));
}

TEST(DeterministicIndexAdd, SortsOnlyWhereOrderShows) {
  const auto schedules = [](DType dtype, bool is_deterministic) {
    std::vector<std::string> names;
    const auto call = [&](Context& dry) {
      index_add_(dry, dry.empty({9}, dtype), 0, dry.empty({5}, DType::i64), dry.empty({5}, dtype));
    };
    for (const KernelInfo& kernel : explain("sm_90", call, is_deterministic)) names.push_back(kernel.name);
    return names;
  };
  EXPECT_THAT(schedules(DType::f32, true), Contains("sort"));
  EXPECT_THAT(schedules(DType::i32, true), Not(Contains("sort")));
  EXPECT_THAT(schedules(DType::f32, false), Not(Contains("sort")));
}

struct RowOp {
  std::string name;
  std::function<Expr(const Tensor& x, const Tensor& weight)> of;
};

void PrintTo(const RowOp& op, std::ostream* out) { *out << op.name; }

#define KILN_ROW_OP(name, value)                                                   \
  RowOp {                                                                          \
#name, [](const Tensor& x, [[maybe_unused]] const Tensor& w) { return value; } \
  }
const std::vector<RowOp> row_ops{KILN_ROW_OP(sum, sum(x, {1})),
                                 KILN_ROW_OP(softmax, softmax(x, 1)),
                                 KILN_ROW_OP(cumsum, cumsum(x, 1)),
                                 KILN_ROW_OP(layer_norm, layer_norm(x, w, w, 1e-5)),
                                 KILN_ROW_OP(mean, mean(x, {1})),
                                 KILN_ROW_OP(prod, prod(x / 1000 + 1, {1})),
                                 KILN_ROW_OP(var, var(x, {1})),
                                 KILN_ROW_OP(logsumexp, logsumexp(x, {1})),
                                 KILN_ROW_OP(log_softmax, log_softmax(x, 1)),
                                 KILN_ROW_OP(cumprod, cumprod(x / 1000 + 1, 1)),
                                 KILN_ROW_OP(rms_norm, rms_norm(x, w, 1e-5)),
                                 KILN_ROW_OP(matvec, sum(x* w, {1})),
                                 KILN_ROW_OP(fused, cumsum(softmax(x, 1), 1))};
#undef KILN_ROW_OP

class RowAmongOthers : public ::testing::TestWithParam<RowOp> {
 protected:
  // Both sides of each count of rows at which the launches change.
  static std::set<std::int64_t> counts_at_boundaries(const RowOp& op, DType dtype, std::int64_t length,
                                                     std::int64_t most, bool is_deterministic) {
    const auto launches = [&](std::int64_t rows) {
      std::string all;
      const auto call = [&](Context& dry) {
        (void)dry.eval(op.of(dry.empty({rows, length}, dtype), dry.empty({length}, dtype)));
      };
      // A cut gives its bytes of scratch, which differ at every count.
      for (const KernelInfo& kernel : explain("sm_90", call, is_deterministic))
        all += kernel.schedule.substr(0, kernel.schedule.find(". Cut: "));
      return all;
    };
    std::set<std::int64_t> counts{most};
    const std::function<void(std::int64_t, std::int64_t)> search = [&](std::int64_t low, std::int64_t high) {
      if (launches(low) == launches(high)) return;
      if (low + 1 == high) return counts.insert({low, high});
      search(low, (low + high) / 2), search((low + high) / 2, high);
    };
    search(1, most);
    return counts;
  }

  static void expect_same_bits(const RowOp& op, DType dtype, std::int64_t length, std::int64_t most,
                               bool is_deterministic) {
    const Context ctx = context({.deterministic = is_deterministic});
    const Tensor row = ctx.eval(cast(randn({1, length}, 5), dtype)), w = ctx.eval(cast(randn({length}, 6), dtype));
    const auto bits_of_last = [&](const Tensor& x) {
      const Expr value = op.of(x, w);
      const Tensor out = ctx.empty(value.shape(), DType::f32);
      ctx.assign(out, value);
      return ctx.download<float>(out.select(0, x.size(0) - 1));
    };
    const std::vector<float> alone = bits_of_last(row);
    for (const std::int64_t rows : counts_at_boundaries(op, dtype, length, most, is_deterministic))
      EXPECT_TRUE(bits_of_last(ctx.eval(Expr(row).expand({rows, length}))) == alone)
          << rows << " rows of " << length << " " << name_of(dtype);
  }
};

TEST_P(RowAmongOthers, HasTheSameBits) {
  if (!on_gpu()) return expect_same_bits(GetParam(), DType::f32, 20'001, 3, true);
  for (const DType dtype : {DType::f32, DType::bf16}) {
    for (const std::int64_t length : {7, 128, 1001, 4096, 16'384})
      expect_same_bits(GetParam(), dtype, length, 4096, false);
    for (const std::int64_t length : {16'385, 50'257, 128'256}) expect_same_bits(GetParam(), dtype, length, 4096, true);
  }
}

INSTANTIATE_TEST_SUITE_P(Ops, RowAmongOthers, ::testing::ValuesIn(row_ops.begin(), row_ops.end()),
                         ::testing::PrintToStringParamName());

TEST(DeterministicRows, HaveTheSameBitsInARelay) {
  const Context ctx = deterministic();
  const std::int64_t length = 128'256, rows = 50;
  const Tensor row = ctx.eval(randn({1, length}, 5)), x = ctx.empty({rows, length}, DType::f32);
  ctx.assign(x, row);
  EXPECT_THAT(explain(
                  "sm_90", [&](Context& dry) { dry.assign(x, softmax(x, 1)); }, true)
                  .back()
                  .schedule,
              ::testing::StartsWith("relay"));
  ctx.assign(x, softmax(x, 1));
  EXPECT_TRUE(ctx.download<float>(x.select(0, rows - 1)) == values_of<float>(ctx, softmax(row, 1)));
}

}  // namespace
}  // namespace kiln::testing
