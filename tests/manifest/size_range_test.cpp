// How many kernels a range of sizes needs, and that searching the range finds them all.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>
#include <set>

#include "codegen/manifest/reader.h"
#include "codegen/plan/kernel_set.h"
#include "kiln/error.h"

namespace kiln::detail {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

constexpr std::int64_t last_size = 8192;

nlohmann::json over_sizes(const char* call) {
  nlohmann::json line = parse_line(call);
  line["for"]["N"] = "1.." + std::to_string(last_size);
  return line;
}

KernelSet kernels_of_size(const nlohmann::json& line, std::int64_t size) {
  return kernels_in(
      make_plan(Call(*read_calls(line, {.sizes = {{"N", size}}}).at(0), Bounds::check), target_for({90})));
}

std::set<std::string> keys_of(const KernelSet& kernels) {
  std::set<std::string> keys;
  for (const auto& [key, spec] : kernels) keys.insert(key);
  return keys;
}

struct Family {
  const char* call;
  std::size_t most_kernels = SIZE_MAX;
};

class SizesUpTo8192 : public ::testing::TestWithParam<Family> {};

TEST_P(SizesUpTo8192, NeedFewKernelsAndTheSearchFindsThemAll) {
  SCOPED_TRACE(GetParam().call);
  const nlohmann::json line = over_sizes(GetParam().call);
  KernelSet of_every_size;
  for (std::int64_t size = 1; size <= last_size; ++size) of_every_size.merge(kernels_of_size(line, size));
  EXPECT_LE(of_every_size.size(), GetParam().most_kernels);
  const KernelSet found = kernels_of_line(line, target_for({90}), PlanMode::tuned);
  EXPECT_TRUE(keys_of(found) == keys_of(of_every_size)) << found.size() << " of " << of_every_size.size();
}

INSTANTIATE_TEST_SUITE_P(
    OfARow, SizesUpTo8192,
    ::testing::Values(Family{R"({"op": "softmax", "args": ["f32:32xN"], "dim": 1})", 30},
                      Family{R"({"op": "softmax", "args": ["f16:4096xN"], "dim": 1})", 30},
                      Family{R"({"op": "layer_norm", "args": ["bf16:1xN", "bf16:N", "bf16:N"]})", 30},
                      Family{R"({"op": "rms_norm", "args": ["f16:512xN", "f16:N"]})", 30},
                      Family{R"({"op": "argmax", "args": ["f16:32xN"], "dims": [1]})", 30},
                      Family{R"({"op": "sum", "args": ["u8:32xN"], "dims": [1]})", 30},
                      Family{R"({"op": "var", "args": ["f64:32xN:8192,1"], "dims": [1]})", 30},
                      Family{R"({"op": "cumsum", "args": ["f32:32xN"], "dim": 1})", 30},
                      Family{R"({"rowwise": "own", "signature": "T x -> T y", "body": "y = x / sum(x);",
                                 "args": ["bf16:64xN", "bf16:64xN"]})",
                             30}));

INSTANTIATE_TEST_SUITE_P(DownTheColumns, SizesUpTo8192,
                         ::testing::Values(Family{R"({"op": "sum", "args": ["f16:Nx768"], "dims": [0]})", 12},
                                           Family{R"({"op": "var", "args": ["f32:Nx4096"], "dims": [0]})", 12},
                                           Family{R"({"op": "softmax", "args": ["f32:Nx1024"], "dim": 0})", 12},
                                           Family{R"({"op": "cumsum", "args": ["f32:Nx33"], "dim": 0})", 12}));

INSTANTIATE_TEST_SUITE_P(OfABatch, SizesUpTo8192,
                         ::testing::Values(Family{R"({"op": "add", "args": ["f32:N", "f32:N"]})", 1},
                                           Family{R"({"op": "add", "args": ["f16:Nx4096", "f16:4096"]})", 1},
                                           Family{R"({"op": "pow", "args": ["bf16:Nx4096", "bf16:4096"]})", 1},
                                           Family{R"({"op": "mul", "args": ["f16:Nx4096:8192,1", "f16:Nx1"]})", 1},
                                           Family{R"({"op": "rms_norm", "args": ["bf16:Nx4096", "bf16:4096"]})", 1}));

// At one size the second kind is contiguous, and has the kernel of such calls.
INSTANTIATE_TEST_SUITE_P(OfPointwiseRows, SizesUpTo8192,
                         ::testing::Values(Family{R"({"op": "add", "args": ["f16:32xN", "f16:N"]})", 1},
                                           Family{R"({"op": "lerp", "args": ["f32:4x8xN", "bf16:4x1xN", "f32"]})", 1},
                                           Family{R"({"op": "neg", "args": ["bf16:32xN:9001,1:3"]})", 1},
                                           Family{R"({"op": "mul", "args": ["f32:32xN", "f32:32x1"]})", 2},
                                           Family{R"({"op": "neg", "args": ["u8:32xN:8192,1"]})", 2},
                                           Family{R"({"op": "add", "args": ["f16:4096xN", "f16:N"]})", 2}));

INSTANTIATE_TEST_SUITE_P(
    OfOtherLayouts, SizesUpTo8192,
    ::testing::Values(Family{R"({"op": "add", "args": ["f32:64xN:1,64", "f32:64xN"]})"},
                      Family{R"({"op": "neg", "args": ["f16:Nx1000:1,N"]})"},
                      Family{R"({"op": "neg", "args": ["f16:32xNx128:128,4096,1"]})"},
                      Family{R"({"op": "var", "args": ["f16:8x16xN"], "dims": [0, 2]})"},
                      Family{R"({"op": "sum", "args": ["f32:64xN"], "dims": [0]})"},
                      Family{R"({"op": "gather", "args": ["f32:64xN", "i64:64xN"], "dim": 1})"},
                      Family{R"({"op": "index_copy_", "args": ["f16:9000x512", "i64:N", "f16:Nx512"], "dim": 0})"},
                      Family{R"({"op": "sort", "args": ["f32:4xN"], "dim": 1})"}));

TEST(SizeRange, IsSearchedWithoutPlanningEverySize) {
  const nlohmann::json line = over_sizes(R"({"op": "softmax", "args": ["f32:32xN"], "dim": 1})");
  int planned = 0;
  kernels_over({1, 1 << 20}, [&](std::int64_t size) { return ++planned, kernels_of_size(line, size); });
  EXPECT_LT(planned, 5000);
}

TEST(SizeRange, StandsInStridesAndInOptions) {
  const nlohmann::json line = parse_line(R"({"op": "reshape", "args": ["T: N x 6 : 1, N"], "shape": ["N", 2, 3],
                                             "for": {"T": ["f16"], "N": " 2 .. 5"}})");
  EXPECT_EQ(read_calls(line).at(0)->argument(0).shape(), (Dims{5, 2, 3}));
  EXPECT_EQ(read_calls(line, {.sizes = {{"N", 4}}}).at(0)->argument(0).shape(), (Dims{4, 2, 3}));
}

TEST(SizeList, GivesACallForEachSize) {
  const std::vector<NodePtr> calls =
      read_calls(parse_line(R"({"op": "neg", "args": ["f32:BxN"], "for": {"B": [1, 8], "N": "2..5"}})"));
  ASSERT_EQ(calls.size(), 2);
  EXPECT_EQ(calls[0]->argument(0).shape(), (Dims{1, 5}));
  EXPECT_EQ(calls[1]->argument(0).shape(), (Dims{8, 5}));
}

void expect_refused(const char* call, const char* variables, const char* cause) {
  nlohmann::json line = parse_line(call);
  line["for"] = parse_line(variables);
  EXPECT_THAT([&] { read_calls(line); }, ThrowsMessage<ValueError>(HasSubstr(cause))) << line;
}

TEST(SizeRange, ThatIsWrongNamesTheCause) {
  const auto refuses = [](const char* variables, const char* cause) {
    expect_refused(R"({"op": "neg", "args": ["f32:N"]})", variables, cause);
  };
  for (const char* variables : {R"({"N": "8..1"})", R"({"N": "1-8"})", R"({"N": "-1..8"})", R"({"N": "1.."})"})
    refuses(variables, "such as \"1..8192\"");
  refuses(R"({"max": "1..8"})", "no x in it");
  refuses(R"({"max": [1, 8]})", "no x in it");
  refuses(R"({"N": [1, "f32"]})", "an integer");
  refuses(R"({"N": [1.5]})", "an integer");
  refuses(R"({"N": "1..2", "M": "1..2", "K": "1..2"})", "more than 2 ranges");
  for (const char* variables : {R"({"N": ["1..64"]})", R"({"N": ["1..64", 128]})", R"({"N": ["1", "2"]})"})
    refuses(variables, "a range as \"1..8\", with no brackets");
  for (const char* variables : {R"({"N": 64})", R"({"N": {"min": 1, "max": 64}})"})
    refuses(variables, "such as \"1..8192\"");
  refuses(R"({"n": "1..8"})", "\"N\" is neither an integer nor the name of a size");
  refuses(R"({"N": "1..8", "M": "1..8"})", "\"M\", which the line never uses");
  refuses(R"({"N": "1..8", "M": [1, 8]})", "\"M\", which the line never uses");
}

TEST(SizeRange, InTheWrongPlaceNamesTheCause) {
  const auto refuses = [](const char* call, const char* cause) { expect_refused(call, R"({"N": "1..8"})", cause); };
  refuses(R"({"op": "neg", "args": ["f32:32xN+1"]})", "\"N+1\" is neither");
  refuses(R"({"op": "neg", "args": ["f32:Nx1..64"]})", "\"1..64\" is neither");
  refuses(R"({"op": "mul", "args": ["f32:N", "N"]})", "\"N\" stands for a size");
  refuses(R"({"op": "topk", "args": ["f32:Nx64"], "k": "1..50"})", "the name of a size in \"for\"");
}

TEST(SizeRange, MayStandInAnOptionAlone) {
  const nlohmann::json line = parse_line(R"({"op": "topk", "args": ["F32:4X64"], "k": "K", "for": {"K": "1..50"}})");
  EXPECT_EQ(read_calls(line).at(0)->argument(0).shape(), (Dims{4, 50}));
}

}  // namespace
}  // namespace kiln::detail
