// kiln-bench: times workloads against the floor that memory bandwidth sets. docs/performance.md gives the method.
#include <CLI/CLI.hpp>
#include <fstream>
#include <iostream>

#include "codegen/emit/summary.h"
#include "codegen/plan/plan.h"
#include "core/parallel.h"
#include "core/text.h"
#include "runtime/context_state.h"
#include "runtime/cuda/cuda_backend.h"
#include "runtime/kernels/module_cache.h"
#include "tools/bench/latency.h"
#include "tools/bench/trial.h"
#include "tools/bench/two_reads.h"
#include "tools/bench/workloads.h"

namespace kiln::bench {
namespace {

using namespace detail;
using Report = nlohmann::ordered_json;

struct Choices {
  std::vector<std::string> sections{"latency", "rows",  "user",      "expressions", "examples",
                                    "tables",  "sweep", "row_sweep", "index",       "mid"};
  std::vector<std::string> only;
  std::uint64_t seed = 1;
  int sweep_calls = 200;
  std::string calls_file;
  bool json = false;

  [[nodiscard]] bool has(std::string_view section) const { return std::ranges::count(sections, section) > 0; }

  [[nodiscard]] std::vector<Workload> workloads(std::string_view section) const {
    std::vector<Workload> all = section == "rows"          ? table_rows()
                                : section == "user"        ? user_rows()
                                : section == "expressions" ? expression_rows()
                                : section == "examples"    ? example_kernels()
                                : section == "tables"      ? table_variants()
                                : section == "sweep"       ? layout_sweep(seed, sweep_calls)
                                : section == "row_sweep"   ? row_sweep(seed, sweep_calls / 2)
                                : section == "index"       ? index_sweep(seed, sweep_calls / 3)
                                                           : mid_sizes();
    std::erase_if(all, [&](const Workload& workload) {
      return !has(section) || (!only.empty() && std::ranges::count(only, workload.name) == 0);
    });
    return all;
  }
};

Plan plan_of(const nlohmann::json& call, Device device) {
  return make_plan(Call(*read_calls(call, {.other_keys = data_keys}).at(0), Bounds::check),
                   target_for(ModuleCache::of(device).processor().architecture()));
}

class Benchmark {
 public:
  explicit Benchmark(std::ostream& table) : table_(table), bandwidth_(clock_.copy_gigabytes_per_second()) {}

  [[nodiscard]] const GpuClock& clock() const { return clock_; }
  [[nodiscard]] int failures() const { return failures_; }
  [[nodiscard]] double bandwidth() const { return bandwidth_; }

  Report measure_all(const std::vector<Workload>& workloads) const {
    // Compiling is not what is timed, so it is done first, on every core. What fails here fails again below.
    detail::run_in_parallel(workloads.size(), detail::core_count(), [&](std::size_t i) {
      try {
        const Plan plan = plan_of(workloads[i].call, clock_.context().device());
        for (const Launch* launch : plan.launches())
          ModuleCache::of(clock_.context().device()).get_all({&launch->spec}, *Environment::current());
      } catch (const Error&) {
        return;
      }
    });
    Report results = Report::array();
    for (const Workload& workload : workloads) {
      try {
        results.push_back(measure(workload));
      } catch (const std::runtime_error& error) {
        table_ << text("{} ({}) FAILED: {}", workload.name, workload.call.dump(), error.what()) << std::endl;
        ++failures_;
      }
    }
    return results;
  }

 private:
  [[nodiscard]] Report measure(const Workload& workload) const {
    const Context& context = clock_.context();
    const NodePtr call = make_trial(context, workload.call);
    run_and_check(context, *call, workload.reference);
    const double time = clock_.time([&] { run(context, *call); }, workload.in_graph);
    Report result{{"name", workload.name}, {"time_us", time}};
    std::string line = text("{:<24}{:9.1f} us", workload.name, time);
    const bool is_indexed =
        call->is(Family::scatter) || (call->is(Family::assign) && call->argument(1).is(Family::gather));
    if (workload.bytes > 0 || workload.target > 0 || !(is_indexed || workload.in_graph)) {
      const std::int64_t bytes = workload.bytes > 0 ? workload.bytes : bytes_to_move(*call);
      const double floor = static_cast<double>(bytes) / bandwidth_ / 1e3;
      result.update(Report{{"bytes", bytes}, {"floor_us", floor}, {"over_floor", time / floor}});
      line += text("{:6.0f} MB {:6.3f} x floor", static_cast<double>(bytes) / 1e6, time / floor);
      if (workload.target > 0) {
        result["target"] = workload.target;
        line += text("  target {:.2f}{}", workload.target, time / floor > workload.target ? " MISSED" : "");
      }
    }
    if (is_indexed) {
      const Context trusting(context.device(), {.stream = context.stream(), .bounds = Bounds::unchecked});
      const double unchecked_time = clock_.time([&] { run(trusting, *call); });
      result["unchecked_us"] = unchecked_time;
      line += text("  {:+.1f} us for checking", time - unchecked_time);
    }
    const Plan plan = plan_of(workload.call, context.device());
    const Summary kernel = summarize(plan.launches().back()->spec);
    result.update(Report{{"schedule", kernel.schedule}, {"layout", kernel.layout}, {"call", workload.call}});
    table_ << line << std::endl;
    return result;
  }

  std::ostream& table_;
  mutable int failures_ = 0;
  GpuClock clock_;
  double bandwidth_;
};

Report summarize_sweep(const Report& calls) {
  std::vector<double> ratios;
  for (const Report& call : calls) ratios.push_back(call["over_floor"]);
  std::ranges::sort(ratios);
  return {{"calls", ratios.size()},
          {"median", median(ratios)},
          {"p95", ratios[(ratios.size() * 95 + 99) / 100 - 1]},
          {"worst", ratios.back()}};
}

// For inputs of the sizes that the row sweep's softmax and norms have.
Report measure_two_reads(const Benchmark& benchmark) {
  Report ratios;
  for (const std::int64_t mebibytes : {96, 120, 144}) {
    const std::int64_t bytes = mebibytes << 20;
    const double floor = 2 * static_cast<double>(bytes) / benchmark.bandwidth() / 1e3;
    ratios[text("{} MiB", mebibytes)] = time_two_reads(benchmark.clock(), bytes) / floor;
  }
  return ratios;
}

// For tools/bench/peers.py, which takes operands as plain strings.
void write_calls_for_peers(const Choices& choices) {
  std::ofstream file(choices.calls_file);
  for (const std::string_view section : {"index", "mid"}) {
    for (Workload& workload : choices.workloads(section)) {
      for (nlohmann::json& operand : workload.call["args"])
        operand = operand.is_object() ? nlohmann::json(operand["tensor"]) : operand;
      file << nlohmann::json{{"name", workload.name}, {"graph", workload.in_graph}, {"call", workload.call}} << '\n';
    }
  }
  if (!file.flush()) fail<std::runtime_error>("{} can't be written", choices.calls_file);
}

void run_sections(const Choices& choices) {
  if (!choices.calls_file.empty()) write_calls_for_peers(choices);
  std::ostream& table = choices.json ? std::cerr : std::cout;
  const Benchmark benchmark(table);
  Report report{{"gpu", list_gpus().at(benchmark.clock().context().device().index()).name},
                {"copy_gbs", benchmark.bandwidth()}};
  table << text("{}: a copy moves {:.0f} GB/s\n", report["gpu"].get<std::string>(), benchmark.bandwidth());
  if (choices.has("latency") && choices.only.empty()) {
    report["latency"] = measure_latency(benchmark.clock());
    for (const auto& [name, value] : report["latency"].items())
      table << text("{:<28}{:9.3f}\n", name, value.get<double>());
  }
  report["rows"] = Report::array();
  for (const char* section : {"rows", "user", "expressions"}) {
    for (Report& result : benchmark.measure_all(choices.workloads(section))) {
      result["section"] = section;
      report["rows"].push_back(result);
    }
  }
  for (const char* section : {"examples", "tables"})
    report[section] = benchmark.measure_all(choices.workloads(section));
  for (const char* section : {"sweep", "row_sweep"}) {
    const Report sweep = benchmark.measure_all(choices.workloads(section));
    if (sweep.empty()) continue;
    report[section] = summarize_sweep(sweep);
    table << section << ", over floor: " << report[section] << '\n';
    report[section]["results"] = sweep;
  }
  if (choices.has("row_sweep") && choices.only.empty()) {
    report["two_reads"] = measure_two_reads(benchmark);
    table << "two bare reads and a write, over floor: " << report["two_reads"] << '\n';
  }
  report["calls"] = benchmark.measure_all(choices.workloads("index"));
  for (const Report& result : benchmark.measure_all(choices.workloads("mid"))) report["calls"].push_back(result);
  if (choices.json) std::cout << report.dump(1) << '\n';
  if (benchmark.failures() > 0) fail<std::runtime_error>("{} workloads failed", benchmark.failures());
}

}  // namespace
}  // namespace kiln::bench

int main(int argc, char** argv) {
  try {
    kiln::bench::Choices choices;
    CLI::App app("Times kiln on a GPU. Each result is checked before it is timed.", "kiln-bench");
    app.add_option("--sections", choices.sections, "What to measure")
        ->delimiter(',')
        ->check(CLI::IsMember(std::vector(choices.sections)))
        ->capture_default_str();
    app.add_option("--only", choices.only, "Workloads, by name")->delimiter(',');
    app.add_option("--seed", choices.seed, "Of the sweeps")->capture_default_str();
    app.add_option("--sweep-calls", choices.sweep_calls, "The row sweep has half as many, and the index sweep a third")
        ->check(CLI::Range(3, 100'000))
        ->capture_default_str();
    app.add_option("--calls-file", choices.calls_file, "Also write the index and mid-size calls here, for peers.py");
    app.add_flag("--json", choices.json, "Print JSON, and the table on stderr");
    CLI11_PARSE(app, argc, argv);
    kiln::bench::run_sections(choices);
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "kiln-bench: " << error.what() << '\n';
    return 1;
  }
}
