#include <unistd.h>

#include <algorithm>
#include <deque>
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>

#include "codegen/emit/emitter.h"
#include "codegen/emit/summary.h"
#include "codegen/ir/print.h"
#include "codegen/manifest/reader.h"
#include "codegen/plan/plan.h"
#include "core/text.h"
#include "runtime/cuda/nvrtc_compiler.h"
#include "tools/kernel_cache/commands.h"
#include "tools/kernel_cache/report.h"

namespace kiln::tools {
namespace {

using namespace detail;
using Json = nlohmann::json;

Json operand_json(const std::string& word) {
  if (normalized(word) == "none") return nullptr;
  if (word.starts_with('{') || word.starts_with('[')) return parse_argument([&] { return parse_line(word); });
  if (!parse_number(word)) parse_argument([&] { return parse_operand(word); });
  return word;
}

// What reads as JSON is JSON, lists may leave out their brackets, and the rest is text.
Json option_json(std::string_view key, const std::string& word) {
  const bool is_list = (key == "over" || key == "dims" || key == "along") && !word.starts_with('[');
  const Json value = Json::parse(is_list ? "[" + word + "]" : word, nullptr, false);
  return value.is_discarded() ? Json(word) : value;
}

bool is_operand(const std::string& word) {
  try {
    operand_json(word);
    return true;
  } catch (const UsageError&) {
    return false;
  }
}

// Some options may stand alone, and then an operand may follow them.
bool is_value_of(std::string_view key, const std::string& word) {
  if (key == "keepdim") return word == "true" || word == "false";
  return !word.starts_with("--") && !((key == "rowwise" || key == "elementwise") && is_operand(word));
}

// The manifest line that the words of the command stand for.
Json line_of(const DumpOptions& options) {
  Json line = options.kernel_text;
  std::vector<std::string> operands;
  for (auto word = options.call.begin(); word != options.call.end(); ++word) {
    if (!word->starts_with("--")) {
      operands.push_back(*word);
      continue;
    }
    const std::size_t equals = word->find('=');
    std::string key = word->substr(2, equals - 2);
    std::ranges::replace(key, '-', '_');
    const bool is_flag = equals == std::string::npos && (word + 1 == options.call.end() || !is_value_of(key, word[1]));
    line[key] =
        is_flag ? Json(true) : option_json(key, equals != std::string::npos ? word->substr(equals + 1) : *++word);
  }
  if (options.fast_math) line["fast_math"] = true;
  if (line.contains("signature") || line.contains("body")) {
    // --rowwise NAME, or a bare --rowwise, chooses that family.
    const char* family = line.contains("rowwise") ? "rowwise" : "elementwise";
    if (!line[family].is_string()) line[family] = line.value("name", Json("kernel"));
    line.erase("name");
  } else if (operands.empty()) {
    throw UsageError("name an op and its operands, or give --signature and --body");
  } else if (operands.size() == 1 && operands[0].starts_with('{')) {
    line.update(operand_json(operands[0]));
    return line;
  } else {
    line["op"] = parse_argument([&] { return find_op(normalized(operands[0])).name; });
    operands.erase(operands.begin());
  }
  line["args"] = Json::array();
  for (const std::string& operand : operands) line["args"].push_back(operand_json(operand));
  return line;
}

// An option that the op doesn't have is bad usage. Operands that don't fit together are a failure.
std::vector<NodePtr> calls_of(const DumpOptions& options) {
  try {
    return read_calls(line_of(options));
  } catch (const ValueError& error) {
    throw UsageError(error.what());
  }
}

std::string describe(const Launch& launch) {
  std::string lines;
  const Summary summary = summarize(launch.spec);
  for (const auto& [name, member] : summary_fields) {
    if (!(summary.*member).empty()) lines += text("  {:<12}{}\n", name, summary.*member);
  }
  return lines + text("  {:<12}{}\n", "why", launch.reason);
}

std::string describe(const Plan& plan) {
  std::string lines =
      text("{}, with {} of scratch\n", counted(plan.steps.size(), "step"), counted(plan.scratch_bytes, "byte"));
  const Launch* last = nullptr;
  for (const Step& step : plan.steps) {
    const auto* launch = std::get_if<Launch>(&step);
    if (launch == nullptr) {
      lines += text("\nclear {} bytes of scratch\n", std::get<Clear>(step).bytes);
      continue;
    }
    const bool repeats = last != nullptr && last->spec.key() == launch->spec.key();
    last = launch;
    lines += launch->spec.is_raw() ? "\nlaunch:\n"
                                   : text("\nlaunch {}: {} of {} threads\n", entry_name(launch->spec),
                                          counted(launch->blocks, "block"), launch->spec.threads());
    lines += repeats ? "  the same kernel, for its next pass or part\n" : describe(*launch);
    for (const std::string& cut : launch->cuts) lines += text("  {:<12}{}\n", "cut", cut);
  }
  return lines;
}

std::string compile(const DumpOptions& options, const std::vector<Architecture>& architectures,
                    const std::vector<const KernelSpec*>& specs) {
  if (architectures.size() != 1 || architectures[0].device_type() != DeviceType::cuda) {
    fail<UsageError>("--emit {} takes one GPU architecture, as in --arch sm_90", options.emit);
  }
  if (options.emit == "cubin" && options.output.empty() && ::isatty(STDOUT_FILENO) != 0)
    throw UsageError("a cubin is not text: give -o FILE");
  if (specs.empty()) throw std::runtime_error("the call has no elements, so it has no kernel");
  const std::string source = emit_source(specs);
  const CompileRequest request{specs.back()->name,
                               source,
                               architectures[0],
                               specs.back()->fast_math(),
                               specs.back()->defines_functions(),
                               false,
                               specs.back()->definition()};
  return options.emit == "ptx" ? nvrtc_compiler().compile_to_ptx(request) : nvrtc_compiler().compile(request);
}

std::string ir_after_each_pass(const Call& call, const Target& target) {
  std::string lines;
  std::string last;
  make_plan(call, target, PlanMode::tuned, [&](std::string_view step, const Pipeline& pipeline) {
    const std::string ir = ir_text(pipeline);
    lines += ir == last ? text("// After {}: the same\n", step) : text("// After {}:\n{}\n", step, ir);
    last = ir;
  });
  return lines;
}

std::string dump_text(const DumpOptions& options) {
  // This way it needs no GPU, and is the same on every machine.
  const std::vector<Architecture> architectures =
      options.architectures.empty() && options.emit != "ptx" && options.emit != "cubin"
          ? std::vector<Architecture>{{90}}
          : choose_architectures(options.architectures);
  std::deque<Plan> plans;
  std::vector<const KernelSpec*> specs;
  std::vector<std::string> descriptions;
  for (const NodePtr& root : calls_of(options)) {
    const Call call(*root, Bounds::check);
    for (const Architecture architecture : architectures) {
      const Plan& plan = plans.emplace_back(make_plan(call, target_for(architecture)));
      for (const Launch* launch : plan.launches()) specs.push_back(&launch->spec);
      descriptions.push_back(
          (architectures.size() > 1 ? text("For {}:\n", architecture.name()) : "") +
          (options.emit == "ir" ? ir_after_each_pass(call, target_for(architecture)) : describe(plan)));
    }
  }
  if (options.emit == "plan" || options.emit == "ir") return joined(descriptions, "\n");
  if (options.emit == "ptx" || options.emit == "cubin") return compile(options, architectures, specs);
  if (specs.empty()) return "// The call has no elements, so it has no kernel.\n";
  return emit_source(specs, options.emit == "kernel" ? Library::left_out : Library::included);
}

}  // namespace

int dump(const DumpOptions& options) {
  const std::string result = dump_text(options);
  if (options.output.empty()) {
    std::cout << result;
  } else if (!(std::ofstream(options.output, std::ios::binary) << result << std::flush)) {
    throw std::system_error(errno, std::generic_category(), options.output.string());
  }
  return 0;
}

}  // namespace kiln::tools
