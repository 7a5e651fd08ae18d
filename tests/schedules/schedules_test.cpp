// Runs every schedule on memory of the exact size, where a sanitizer sees each stray access.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>
#include <nlohmann/json.hpp>
#include <random>
#include <set>

#include "codegen/plan/plan.h"
#include "core/parallel.h"
#include "runtime/context_state.h"
#include "runtime/kernels/binaries.h"
#include "tests/schedules/listed_calls.h"
#include "tests/support/device.h"
#include "tests/support/reference.h"

namespace kiln::detail {
namespace {

namespace reference = kiln::testing;

// Lines with larger operands are there to be compiled.
bool is_too_large_to_run(const std::string& line) {
  bool too_large = false;
  for (const NodePtr& root : read_calls(parse_line(line))) {
    const Call call(*root, Bounds::check);
    for (const TensorData* tensor : call.tensors()) too_large |= tensor->extent.end - tensor->extent.begin > 1 << 26;
  }
  return too_large;
}

struct Outcome {
  bool faulted = false;
  std::vector<reference::Values> buffers;
};

// Values are small whole numbers, so sums are exact in any order. Some of the `wild` ones are bad as indices.
Outcome run_line(const std::string& line, bool wild) {
  // A single nibble is stored by an atomic.
  const auto has = [&](const char* dtype) { return line.find(dtype) != std::string::npos; };
  const Context context = reference::exact_context(/*for_atomics=*/has("i4") || has("u4") || has("f4e2m1"));
  std::minstd_rand random;
  std::map<std::string, Tensor> buffers;
  const auto make_tensor = [&](const TensorRequest& request) {
    const OperandLayout& layout = request.layout;
    const std::string name = request.buffer.empty() ? std::to_string(buffers.size()) : request.buffer;
    if (!buffers.contains(name)) {
      std::vector<int> values(layout.buffer_elements());
      const bool may_be_index = reference::kind_of(layout.dtype) == reference::Kind::integer;
      for (int& value : values) {
        value = static_cast<int>(random() % 5);
        if (wild && may_be_index) value = std::array{0, 1, -1, 127, 30'000}[value];
      }
      buffers.emplace(name, context.upload(values, {values.size()}, layout.dtype));
    }
    return buffers.at(name).as_strided(layout.shape, layout.strides, layout.offset);
  };
  Outcome outcome;
  for (const NodePtr& root : read_calls(parse_line(line), {make_tensor})) {
    run(context, *root);
    outcome.faulted |= reference::fault_of(context).has_value();
  }
  for (const auto& [name, buffer] : buffers) {
    const auto values = context.download<std::complex<double>>(buffer);
    outcome.buffers.emplace_back(values.begin(), values.end());
  }
  return outcome;
}

void expect_alike(const Outcome& tuned, const Outcome& general) {
  EXPECT_EQ(tuned.faulted, general.faulted);
  for (std::size_t b = 0; b < tuned.buffers.size(); ++b) {
    for (std::size_t i = 0; i < tuned.buffers[b].size(); ++i) {
      const reference::Value got = tuned.buffers[b][i];
      const reference::Value want = general.buffers[b][i];
      // Reductions may round differently. A wrong element is off by far more.
      ASSERT_TRUE(reference::identical(got, want) || std::abs(got - want) <= 0.01L * std::abs(want) + 1e-4L)
          << "buffer " << b << ", element " << i << ": " << got << " and " << want;
    }
  }
}

// Fills the cache with the call's general kernels alone.
void precompile_general(const std::string& line) {
  const Device device = reference::device();
  const Architecture architecture = backend_for(device.type()).processor(device).architecture();
  const std::shared_ptr<Environment> environment = Environment::current();
  for (const NodePtr& root : read_calls(parse_line(line))) {
    const Plan plan = make_plan(Call(*root, Bounds::check), target_for(architecture), PlanMode::general);
    for (const Launch* launch : plan.launches())
      precompile_into(*environment->cache(), launch->spec, architecture, *environment);
  }
}

TEST(ListedCalls, ReachEverySchedule) {
  std::set<std::string> names;
  std::set<std::size_t> kinds;
  std::set<Rows> rows_of_maps;
  for (const std::string& line : listed_calls()) {
    if (is_too_large_to_run(line)) continue;
    for (const NodePtr& root : read_calls(parse_line(line))) {
      const Plan plan = make_plan(Call(*root, Bounds::check), target_for({}));
      for (const Launch* launch : plan.launches()) {
        names.emplace(launch->spec.schedule_name());
        kinds.insert(launch->spec.schedule.index());
        const auto* walk = std::get_if<WalkSchedule>(&launch->spec.schedule);
        if (walk != nullptr && !launch->spec.index) rows_of_maps.insert(walk->rows);
      }
    }
  }
  EXPECT_THAT(names, ::testing::IsSupersetOf({"vector", "general", "tile", "exchange", "indexed", "check", "staged",
                                              "short", "held", "cluster", "streamed", "ragged", "split", "across",
                                              "scan", "relay", "ordered"}));
  EXPECT_THAT(rows_of_maps, ::testing::IsSupersetOf({Rows::whole, Rows::crossed, Rows::scattered}));
  EXPECT_EQ(kinds.size(), std::variant_size_v<Schedule>) << "add a line to schedules.jsonl for the new schedule";
}

TEST(AddressSanitizer, SeesAKernelReadPastItsTensor) {
  if (std::string_view(KILN_SANITIZERS).find("address") == std::string_view::npos || reference::on_gpu())
    GTEST_SKIP() << "needs the sanitize preset and the cpu device";
  const std::string line = R"({"op": "take", "args": ["f32:4", "i32:99"], "bounds": "unchecked"})";
  EXPECT_DEATH(run_line(line, false), "heap-buffer-overflow");
}

TEST(ListedCalls, GiveTheSameResultsWithTunedAndGeneralKernels) {
  std::vector<std::string> lines = listed_calls();
  std::erase_if(lines, is_too_large_to_run);
  const auto for_each_line = [&](const auto& job) {
    detail::run_in_parallel(lines.size(), detail::core_count(), [&](std::size_t i) {
      SCOPED_TRACE(lines[i]);
      EXPECT_NO_THROW(job(i));
    });
  };

  // The general kernels run first, since a tuned one stays loaded.
  const Settings usual = settings();
  const TemporaryDirectory directory;
  Settings only_general = usual;
  only_general.cache_dir = directory.path();
  configure(only_general);
  for_each_line([&](std::size_t i) { precompile_general(lines[i]); });
  only_general.compile = false;
  configure(only_general);
  std::vector<std::map<bool, Outcome>> general(lines.size());
  for_each_line([&](std::size_t i) {
    for (const bool wild : {false, true}) general[i][wild] = run_line(lines[i], wild);
  });
  configure(usual);
  EXPECT_GT(cache_stats(reference::device()).fallbacks, lines.size());

  for_each_line([&](std::size_t i) {
    for (const auto& [wild, outcome] : general[i]) expect_alike(run_line(lines[i], wild), outcome);
  });
}

}  // namespace
}  // namespace kiln::detail
