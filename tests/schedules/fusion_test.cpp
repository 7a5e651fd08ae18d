// How many launches, kernels and bytes of scratch an expression takes.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>
#include <vector>

#include "codegen/ir/costs.h"
#include "codegen/plan/plan.h"
#include "kiln/kiln.h"

namespace kiln::detail {
namespace {

Tensor described(const Dims& shape, DType dtype = DType::bf16) {
  return dense_tensor_in(phantom_allocation(dense_bytes(shape, dtype)), shape, dtype, "cpu");
}

Plan plan_for(const std::vector<std::pair<Tensor, Expr>>& assignments, PlanMode mode = PlanMode::tuned) {
  Arguments pairs;
  for (const auto& [out, value] : assignments) pairs.append({leaf(out), Access::node(value)});
  return make_plan(Call(*build_assignments(std::move(pairs)), Bounds::check), target_for({90}), mode);
}

Plan plan_to_eval(const std::vector<Expr>& values, PlanMode mode = PlanMode::tuned) {
  std::vector<std::pair<Tensor, Expr>> assignments;
  assignments.reserve(values.size());
  for (const Expr& value : values) assignments.emplace_back(described(value.shape(), value.dtype()), value);
  return plan_for(assignments, mode);
}

MATCHER(IsOneLaunch, "") {
  *result_listener << arg.steps.size() << " steps with " << arg.scratch_bytes << " bytes of scratch";
  return arg.steps.size() == 1 && arg.scratch_bytes == 0;
}

std::size_t different_kernels(const Plan& plan) {
  std::set<std::string> keys;
  for (const Launch* launch : plan.launches()) keys.insert(launch->spec.key());
  return keys.size();
}

class Fusing : public ::testing::TestWithParam<std::int64_t> {
 protected:
  const std::int64_t rows = GetParam();
  const Tensor x = described({rows, 1024}), y = described({rows, 1024}), w = described({1024});
  const Tensor table = described({5000, 1024}), ids = described({rows}, DType::i64);
};

TEST_P(Fusing, TakesOneLaunchForWorkAlongTheSameRows) {
  const Expr centred = x - mean(x, {-1}, true), total = x + y;
  EXPECT_THAT(plan_to_eval({centred * rsqrt(mean(centred * centred, {-1}, true) + 1e-5) * w}), IsOneLaunch());
  EXPECT_THAT(plan_to_eval({rms_norm(x, w) * silu(y)}), IsOneLaunch());
  EXPECT_THAT(plan_to_eval({x / sum(x, {1}).unsqueeze(1)}), IsOneLaunch());
  EXPECT_THAT(plan_to_eval({softmax(layer_norm(x, w, none), 1)}), IsOneLaunch());
  EXPECT_THAT(plan_to_eval({amin(x, {1}), amax(y, {1}), sqrt(var(x, {1}))}), IsOneLaunch());
  EXPECT_THAT(plan_to_eval({sum(cumsum(softmax(x, 1), 1) < 0.9, {1})}), IsOneLaunch());
  EXPECT_THAT(plan_to_eval({x * sigmoid(y), y + 1}), IsOneLaunch());
  EXPECT_THAT(plan_for({{y, total}, {x, rms_norm(total, w)}}), IsOneLaunch());
  const Tensor running = described({rows}, DType::f32);
  EXPECT_THAT(plan_for({{running, lerp(running, mean(x, {1}), 0.1)}}), IsOneLaunch());
}

TEST_P(Fusing, TakesOneLaunchThroughViews) {
  const Expr doubled = x * 2, normed = rms_norm(x, w);
  EXPECT_THAT(plan_to_eval({doubled.transpose(0, 1).flip(0) + 1}), IsOneLaunch());
  EXPECT_THAT(plan_to_eval({cumsum(x.flip(1), 1).flip(1) * w}), IsOneLaunch());
  EXPECT_THAT(plan_to_eval({doubled.slice(1, 0, 512) * doubled.slice(1, 512, 1024)}), IsOneLaunch());
  EXPECT_THAT(plan_to_eval({sum((x + w).reshape({-1, 2048 / (rows > 1 ? 1 : 2)}), {1})}), IsOneLaunch());
  EXPECT_THAT(plan_to_eval({layer_norm(doubled.reshape({rows, 8, 128}), none, none).reshape({rows, 1024}) * w}),
              IsOneLaunch());
  EXPECT_THAT(plan_to_eval({normed * w + cat({-normed.slice(1, 512, 1024), normed.slice(1, 0, 512)}, 1) * w}),
              IsOneLaunch());
  EXPECT_THAT(plan_to_eval({softmax(cat({x, y}, 1), 1)}), IsOneLaunch());
  EXPECT_THAT(plan_to_eval({stack({x, y * 2})}), IsOneLaunch());
  EXPECT_THAT(plan_to_eval({softmax(where(arange(0, 1024) <= arange(0, rows).unsqueeze(1), x, -1e4), 1)}),
              IsOneLaunch());
}

TEST_P(Fusing, TakesOneLaunchThroughGathers) {
  EXPECT_THAT(plan_to_eval({index_select(table, 0, ids) * 45.25}), IsOneLaunch());
  EXPECT_THAT(plan_to_eval({layer_norm(index_select(table, 0, ids + 1) + x, w, none)}), IsOneLaunch());
  EXPECT_THAT(plan_to_eval({-gather(log_softmax(x, 1), 1, ids.unsqueeze(1))}), IsOneLaunch());
  EXPECT_THAT(plan_to_eval({gather(y, 1, argmax(x, {1}, true))}), IsOneLaunch());
  EXPECT_THAT(plan_to_eval({index_select(table, 0, take(ids, ids))}), IsOneLaunch());
}

TEST_P(Fusing, StoresOnlyTheStatisticsOfARowOpThatIsGathered) {
  const Plan plan = plan_to_eval({gather(log_softmax(x, 1), 1, described({rows, 5}, DType::i64))});
  EXPECT_LE(plan.scratch_bytes, 2 * (4 * rows + 256));
}

INSTANTIATE_TEST_SUITE_P(Rows, Fusing, ::testing::Values(1, 6, 16384));

TEST(FusedSchedule, FollowsTheTableThatItGathersFrom) {
  const Expr rows = index_select(described({5000, 1024}), 0, described({65536}, DType::i64));
  for (const Expr& value : {sum(rows.reshape({-1, 8, 1024}), {1}), sum(rows, {1})}) {
    const Plan plan = plan_to_eval({value});
    ASSERT_THAT(plan, IsOneLaunch());
    const KernelSpec& spec = plan.launches()[0]->spec;
    EXPECT_EQ(spec.tables.each[0].lined, 1);
    EXPECT_EQ(spec.operands[spec.tables.column.value()].counting.columns, 8);
  }
}

TEST(ColumnSum, ReadsItsInputsWithTheRowsOfABackwardPass) {
  const Tensor g = described({24576, 4096}), x = described({24576, 4096}), w = described({4096});
  const Expr r = rsqrt(mean(x * x, {-1}, true) + 1e-6), h = x * r, gw = g * w;
  const Expr dx = (gw - h * mean(gw * h, {-1}, true)) * r, dw = sum(g * h, {0}), db = sum(g, {0});
  for (const Plan& plan : {plan_to_eval({dx, dw}), plan_to_eval({db, dw, dx})}) {
    const auto reads_halves = [](const Launch* launch) { return launch->spec.operands[0].dtype == DType::bf16; };
    EXPECT_EQ(std::ranges::count_if(plan.launches(), reads_halves), 1);
    EXPECT_LT(plan.scratch_bytes, x.numel() / 4);
  }
}

TEST(WholeReduction, ReadsItsInputsWithTheWorkAlongTheirRows) {
  const Tensor x = described({16384, 4096}), r = described({16384, 4096}), q = described({16384, 4096}, DType::f8e4m3);
  const Tensor flat = described({1 << 26}), largest = described({}, DType::f32);
  const Expr total = x + r, normed = rms_norm(total, none), logs = log_softmax(x, 1);
  for (const Plan& plan : {plan_for({{r, total}, {q, normed}, {largest, amax(abs(normed))}}),
                           plan_to_eval({mean(exp(logs) * (logs - log_softmax(r, 1)))}),
                           plan_to_eval({cast(flat * 2, DType::f8e4m3), amax(abs(flat))})}) {
    ASSERT_EQ(plan.steps.size(), 2);
    EXPECT_EQ(plan.launches()[0]->spec.schedule_name(), "held");
    EXPECT_EQ(plan.scratch_bytes, 16384 * 4);
  }
}

TEST(InPlaceCrossEntropy, CopiesNoLogits) {
  const Tensor logits = described({8192, 32000}), labels = described({8192, 1}, DType::i64);
  const Expr logs = log_softmax(logits, 1);
  const Plan plan = plan_for({{described({8192, 1}), -gather(logs, 1, labels)},
                              {logits, exp(logs) - cast(arange(32000) == labels, DType::f32)}});
  EXPECT_EQ(plan.steps.size(), 2);
  EXPECT_LE(plan.scratch_bytes, 8192 * 10);
}

TEST(CostlyProducer, IsNotRepeatedUnderABroadcastUnlessTheCallIsSmall) {
  const Expr costly = lgamma(described({1024}));
  EXPECT_THAT(plan_to_eval({described({8, 1024}) * costly}), IsOneLaunch());
  const Tensor large = described({16384, 1024});
  for (const Expr& value : {large * costly, large * costly.unsqueeze(0), rms_norm(large, costly)})
    EXPECT_EQ(plan_to_eval({value}).steps.size(), 2);
  EXPECT_THAT(plan_to_eval({large * exp(described({1024}))}), IsOneLaunch());
}

TEST(LargeRowKernel, LeavesATranspositionToAMap) {
  const Plan plan = plan_to_eval({softmax(described({4096, 4096}), 1).transpose(0, 1)});
  ASSERT_EQ(plan.steps.size(), 2);
  EXPECT_EQ(plan.launches()[1]->spec.schedule_name(), "tile");
}

void expect_cost_to_stop_growing(const std::function<Expr(Expr, int round)>& next, int ops_in_round) {
  const auto after = [&](int ops, PlanMode mode) {
    Expr e = described({256, 1024}, DType::f32);
    for (int round = 0; round < ops / ops_in_round; ++round) e = next(e, round);
    return plan_to_eval({e}, mode);
  };
  for (const PlanMode mode : {PlanMode::tuned, PlanMode::general}) {
    const Plan half = after(995, mode), whole = after(1990, mode);
    EXPECT_LE(different_kernels(whole), 12);
    EXPECT_EQ(whole.scratch_bytes, half.scratch_bytes);
    for (const Launch* launch : whole.launches())
      ASSERT_LE(launch->spec.program.instructions.size(), costs::most_instructions);
  }
}

TEST(LongGraph, OfCostlyOpsHasShorterKernels) {
  Expr e = described({1000}, DType::f32);
  for (int op = 0; op < 100; ++op) e = lgamma(e);
  const Plan plan = plan_to_eval({e});
  for (const Launch* launch : plan.launches()) EXPECT_LE(launch->spec.program.instructions.size(), 16);
}

TEST(LongGraph, SharesItsKernelsAndItsScratch) {
  expect_cost_to_stop_growing([](const Expr& e, int /*round*/) { return e / sum(e); }, 2);
  expect_cost_to_stop_growing([](const Expr& e, int round) { return e / sum(e, {round % 2}, true); }, 2);
  expect_cost_to_stop_growing([](const Expr& e, int /*round*/) { return softmax(e, 1); }, 1);
  expect_cost_to_stop_growing([](const Expr& e, int /*round*/) { return tanh(e * 1.5) + e; }, 3);
  expect_cost_to_stop_growing([](const Expr& e, int /*round*/) { return e.transpose(0, 1) * 2; }, 2);
}

}  // namespace
}  // namespace kiln::detail
