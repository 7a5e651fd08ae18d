// The check that the benchmark makes of each result before timing it.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>
#include <stdexcept>

#include "tests/support/device.h"
#include "tools/bench/trial.h"
#include "tools/bench/workloads.h"

namespace kiln::bench {
namespace {

void check_trial(const nlohmann::json& call) {
  const Context context = kiln::testing::context();
  run_and_check(context, *make_trial(context, call));
}

TEST(BenchmarkCheck, CountsANegativeDimFromTheEnd) {
  for (const char* line : {
           R"({"op": "index_select", "args": ["f32:3x7x5", {"tensor": "i64:4", "below": 7}]})",
           R"({"op": "gather", "args": ["f32:3x7x5", {"tensor": "i64:3x4x5", "below": 7}]})",
           R"({"op": "index_add_", "args": ["f32:3x7x5", {"tensor": "i64:4", "below": 7}, "f32:3x4x5"]})",
           R"({"op": "scatter_add_", "args": ["f32:3x7x5", {"tensor": "i64:3x4x5", "below": 7}, "f32:3x4x5"]})",
           R"({"op": "cumsum", "args": ["f32:3x7x5"]})",
           R"({"op": "softmax", "args": ["f32:3x7x5"]})",
       }) {
    nlohmann::json call = nlohmann::json::parse(line);
    for (const int dim : {1, -2}) {
      call["dim"] = dim;
      EXPECT_NO_THROW(check_trial(call)) << call;
    }
  }
}

TEST(BenchmarkCheck, HoldsAUsersKernelToItsReference) {
  const Context context = kiln::testing::context();
  Workload workload = user_rows().at(0);
  workload.call["args"] = nlohmann::json::parse(R"(["bf16:9x16", {"tensor": "i64:4x1", "below": 9}, "bf16:4x16"])");
  EXPECT_NO_THROW(run_and_check(context, *make_trial(context, workload.call), workload.reference));
  workload.call["body"] = "y = table(id, 15 - coord(1)) * 45.25f;";
  EXPECT_THROW(run_and_check(context, *make_trial(context, workload.call), workload.reference), std::runtime_error);
}

TEST(BenchmarkWorkloads, OfUsersKernelsAreValidCalls) {
  for (const std::vector<Workload>& section : {user_rows(), example_kernels(), table_variants()}) {
    for (const Workload& workload : section)
      EXPECT_NO_THROW(detail::read_calls(workload.call, {.other_keys = data_keys})) << workload.name;
  }
}

TEST(BenchmarkWorkloads, OfExpressionsAgreeWithTheirReferences) {
  const Context context = kiln::testing::context();
  for (Workload& workload : expression_rows(1024)) {
    workload.reference.places = 3;
    EXPECT_NO_THROW(run_and_check(context, *make_trial(context, workload.call), workload.reference)) << workload.name;
  }
}

TEST(BenchmarkCheck, RefusesAWrongResult) {
  nlohmann::json call = nlohmann::json::parse(R"({"elementwise": "swiglu", "signature": "T gate, T up -> T y",
      "body": "y = silu(gate) * up;", "args": ["f32:3x7", "f32:3x7", "f32:3x7"]})");
  EXPECT_NO_THROW(check_trial(call));
  call["body"] = "y = silu(up) * gate;";
  EXPECT_THAT([&] { check_trial(call); },
              ::testing::ThrowsMessage<std::runtime_error>(::testing::HasSubstr("wrong result")));
}

}  // namespace
}  // namespace kiln::bench
