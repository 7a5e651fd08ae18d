// A recorded line must plan the kernels that its call did.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <limits>
#include <nlohmann/json.hpp>

#include "codegen/manifest/writer.h"
#include "codegen/plan/plan.h"
#include "kiln/kiln.h"
#include "runtime/backend.h"
#include "runtime/context_state.h"
#include "tests/schedules/listed_calls.h"

namespace kiln::detail {
namespace {

std::vector<std::string> keys_in_order(const Call& call) {
  std::vector<std::string> keys;
  for (const PlanMode mode : {PlanMode::tuned, PlanMode::reserve}) {
    const Plan plan = make_plan(call, target_for({}), mode);
    for (const Launch* launch : plan.launches()) keys.push_back(launch->spec.key());
  }
  return keys;
}

void expect_round_trip(const Call& call) {
  const std::string line = manifest_line(call);
  SCOPED_TRACE(line.substr(0, 500));
  EXPECT_EQ(line.find_first_of("\r\n"), std::string::npos);
  const std::vector<NodePtr> roots = read_calls(parse_line(line));
  ASSERT_EQ(roots.size(), 1U);
  const Call read(*roots[0], Bounds::check);
  EXPECT_TRUE(keys_in_order(read) == keys_in_order(call));
  EXPECT_EQ(manifest_line(read), line);
}

// A context that checks each call instead of running it.
class RoundTripContext final : public ContextState {
 public:
  explicit RoundTripContext(Bounds mode) : ContextState("cpu", nullptr, mode, false) {}

  std::shared_ptr<const Allocation> allocate(std::size_t bytes, const void* /*contents*/) override {
    return phantom_allocation(bytes);
  }
  void run(const Call& call, Allocator* /*lender*/) override { expect_round_trip(call); }
  std::shared_ptr<const RawInterface> run_raw(const Call& /*kernel*/, const RawCall& /*call*/) override {
    return nullptr;
  }
  std::unique_ptr<Recording> record(std::shared_ptr<const void> /*held*/) override { return nullptr; }
  void read(void* /*to*/, const TensorData& /*tensor*/) override { ADD_FAILURE() << "there are no values"; }
  void synchronize() override {}
  void check() override {}
};

class RoundTrip : public ::testing::Test {
 protected:
  static Context checking(Bounds mode) { return Access::context(std::make_shared<RoundTripContext>(mode)); }

  const Context ctx = checking(Bounds::check);
  const Tensor x = ctx.empty({64, 64}, DType::f32);
  const Tensor out = ctx.empty({64, 64}, DType::f32);
  const Tensor index = ctx.empty({64}, DType::i32);
};

TEST_F(RoundTrip, HoldsForEverySchedule) {
  for (const std::string& line : listed_calls()) {
    for (const NodePtr& root : read_calls(parse_line(line))) expect_round_trip(Call(*root, Bounds::check));
  }
}

TEST_F(RoundTrip, HoldsForEveryPointwiseOpAndDtype) {
  for (const Op& op : pointwise_ops()) {
    int accepted = 0;
    for (const char* dtype : {"bool", "i8", "u64", "f8e4m3", "bf16", "f64", "c64"}) {
      nlohmann::json line{{"op", op.name}, {"args", std::vector(op.arity(), dtype + std::string(":5x33"))}};
      if (op.name == "where") line["args"][0] = "bool:33";
      if (op.name == "softplus" || op.name == "nan_to_num") line["args"] = {line["args"][0], 2, 3};
      if ((op.options & takes::dtype) != 0) line["dtype"] = "f16";
      if (!op.choice_key.empty()) line[std::string(op.choice_key)] = op.choices[1];
      std::vector<NodePtr> roots;
      try {
        roots = read_calls(line);
      } catch (const TypeError&) {
        continue;  // The op doesn't have this dtype.
      }
      expect_round_trip(Call(*roots[0], Bounds::check));
      ++accepted;
    }
    EXPECT_GT(accepted, 0) << op.name;
  }
}

TEST_F(RoundTrip, HoldsForEveryKindOfNumber) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  ctx.assign(out, 2.0);
  ctx.assign(out, where(x > -infinity, x * 1e300, std::numeric_limits<double>::quiet_NaN()));
  ctx.assign(index, index * 2 + true);
  ctx.assign(ctx.empty({64}, DType::f32), index * 2.0);
  ctx.assign(ctx.empty({64}, DType::u64), std::numeric_limits<std::uint64_t>::max());
  ctx.assign(ctx.empty({64, 64}, DType::c64), x * std::complex(1.0, infinity));
  ctx.assign(out, clamp(x, none, 3));
}

TEST_F(RoundTrip, HoldsForViewsAndOverlap) {
  ctx.assign(x, x + x.transpose(0, 1));
  ctx.assign(x, x * 2);
  ctx.assign(x.slice(0, 1, 64), x.slice(0, 0, 63));
  ctx.assign(x.slice(1, 0, 64, 2), x.slice(1, 1, 64, 2));
  ctx.assign(out.flip(0).slice(1, 3, 64), x.flip(1).slice(1, 1, 62));
  ctx.assign(out, x.select(0, 5).select(0, 7) + x.select(1, 1).expand({64, 64}));
  ctx.assign(x.view(DType::f16).slice(1, 1, 65), x);
  ctx.assign(out.slice(0, 3, 3), x.slice(0, 9, 9));
}

TEST_F(RoundTrip, WritesASharedSubexpressionOnce) {
  Expr power = x;
  for (int i = 0; i < 60; ++i) power = power * power;
  ctx.assign(out, power);
  Expr chain = x;
  for (int i = 0; i < 1999; ++i) chain = neg(chain);
  ctx.assign(out, chain);
}

TEST_F(RoundTrip, KeepsTheBoundsModeOfTheContext) {
  const Kernel lookup = elementwise("lookup", "T table[], int64_t i -> T y", "y = table(i, 0);");
  for (const Bounds mode : {Bounds::check, Bounds::clamp, Bounds::wrap, Bounds::skip, Bounds::unchecked}) {
    const Context other = checking(mode);
    other.assign(out, index_select(x, 0, index) + index_select(x, 1, index + 1, Bounds::check));
    index_add_(other, out, -1, index, x * 2);
    lookup(other, x, index, out);
  }
}

TEST_F(RoundTrip, HoldsForAllThatAKernelMayHave) {
  const Kernel kernel =
      elementwise("naïve \"kernel\"\n", "T x, T w = 1, constexpr int k -> T y", "// \\ \t\r\ny = twice(x) * w * k;",
                  {.preamble = "float twice(float v) { return 2 * v; }", .fast_math = true});
  kernel(ctx, x + 1, none, 3, out);
  kernel(ctx, 0.5, x, -4, out);
  elementwise("iota", "-> int32_t y[]", "y(coord(0)) = coord(0);").over({64})(ctx, index);
}

}  // namespace
}  // namespace kiln::detail
