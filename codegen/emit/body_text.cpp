#include "codegen/emit/body_text.h"

#include <llvm/ADT/StringRef.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "codegen/emit/body_names.h"
#include "codegen/emit/emitter.h"
#include "codegen/emit/program_text.h"
#include "core/text.h"

namespace kiln::detail {
namespace {

std::string constant_text(const Binding& binding) {
  const std::string_view type = value_type(binding.seen);
  if (kind_of(binding.seen) != Kind::floating) return text("{}({}UL)", type, binding.payload);
  const double value = binding.seen == DType::f32 ? std::bit_cast<float>(static_cast<std::uint32_t>(binding.payload))
                                                  : std::bit_cast<double>(binding.payload);
  if (std::isfinite(value)) return text("{}({})", type, text("{:#}", value));
  return text("{}({})", type,
              std::isnan(value) ? "__builtin_nan(\"\")"
              : value > 0       ? "__builtin_huge_val()"
                                : "-__builtin_huge_val()");
}

// It goes on the user's last line of code, so that a mistake there is blamed on that.
std::string with_last_semicolon(std::string body) {
  const std::vector<Token> tokens = tokenize(body);
  if (tokens.empty() || tokens.back().text == ";") return body;
  const auto end = static_cast<std::size_t>(tokens.back().text.data() - body.data()) + tokens.back().text.size();
  return body.find('#') == std::string::npos ? body.insert(end, ";") : body.append("\n\n;");
}

// A header can't be included in a namespace, so each is left and entered again around it.
std::string preamble_text(const KernelSpec& spec) {
  const KernelText& kernel = spec.definition()->text();
  const std::string file = kernel.name + " (preamble)";
  llvm::SmallVector<llvm::StringRef, 16> lines;
  llvm::StringRef(kernel.options.preamble).split(lines, '\n');
  std::vector<std::string> placed(lines.begin(), lines.end());
  int depth = 0;
  const std::vector<Token> tokens = tokenize(kernel.options.preamble);
  for (std::size_t line = 0; const Token& token : tokens) {
    while (lines[line].end() < token.text.data()) ++line;
    depth += token.text == "{" ? 1 : token.text == "}" ? -1 : 0;
    if (depth > 0 || token.text.data() != lines[line].ltrim().data() || included_by(lines[line]).empty()) continue;
    placed[line] = text("}}}}\n#line {0} {1}\n{2}\nnamespace kiln::device::in_{3} {{ namespace user {{\n#line {4} {1}",
                        line + 1, in_quotes(file), placed[line], entry_name(spec), line + 2);
  }
  return quoted_block(file, joined(placed, "\n"));
}

class UserBodyText {
  using Source = Binding::Source;

 public:
  explicit UserBodyText(const KernelSpec& spec)
      : spec_(spec), kernel_(spec.definition()->text()), analysis_(spec.program.body->analysis()) {
    variables_.resize(analysis_.signature.variables.size());
    if (kernel_.is_rowwise) pass("const KilnPass& kiln_pass", "pass");
    for (std::size_t i = 0; i < spec.program.body->bindings.size(); ++i)
      add(i, analysis_.signature.parameters[i], spec.program.body->bindings[i]);
    if (!analysis_.body.draws.empty()) declarations_ += "  device::Anchor kiln_anchors[2];\n";
    for (const std::string& member : analysis_.body.draws)
      declarations_ += text("  KILN_DRAW_HERE({}, {})\n", member, member.substr(member.starts_with("kiln_") ? 5 : 0));
    if (analysis_.body.count("row_at") > 0) {
      declarations_ +=
          text("  template <int KilnNth>\n  using KilnLookup = device::RowLookup<KilnNth, Bounds::{}, {}>;\n",
               bounds_name(spec.program.body->row_bounds), analysis_.signature.parameters.size());
    }
  }

  [[nodiscard]] std::string str() const {
    const bool coordinates = analysis_.uses_coordinates;
    std::vector<std::string> coordinates_parameters{spec_.wide ? "u64" : "u32"};
    std::vector<std::string> counted;
    std::string column = "position";
    for (std::size_t i = 0; i < spec_.operands.size(); ++i) {
      if (!spec_.operands[i].counting.dim) continue;
      coordinates_parameters.push_back(std::to_string(*spec_.operands[i].counting.dim));
      counted.push_back(operand_name(spec_, i) + ".value()");
      if (spec_.operands[i].counting.columns > 1) column = operand_name(spec_, i);
    }
    const std::string preamble = kernel_.options.preamble.empty() ? "" : preamble_text(spec_);
    // A row body has a deduced type, which makes the compiler read it before the code that runs it.
    const std::string_view start =
        kernel_.is_rowwise ? "  template <class KilnPass>\n  KILN_FN auto" : "  KILN_FN void";
    const std::string element =
        text("struct KilnElement{} {{\n{}{}\n{} kiln_body({}) const {{\n{}{}{}  }}\n}};\n",
             coordinates ? text(" : Coordinates<{}>", joined(coordinates_parameters)) : "", declarations_,
             coordinates && !analysis_.has_own_flat_index
                 ? "  KILN_FN i64 flat_index() const { return kiln_watched(kiln_position, true); }\n"
                 : "",
             start, joined(parameters_), kernel_.is_rowwise ? "    if (false) return;\n" : "",
             kernel_.is_rowwise && analysis_.prints ? "    const Printer printf{kiln_pass.effects};\n" : "",
             quoted_block(kernel_.name, with_last_semicolon(analysis_.body.text)));
    const std::string place =
        text("{{frame, position.value(), {{{}}}{}}}{}", joined(counted), kernel_.is_rowwise ? ", pass.trace" : "",
             analysis_.body.draws.empty() ? "" : text(", {{{{position.anchor()}}, {{{}.anchor()}}}}", column));
    const std::string call =
        text("user::KilnElement{{{}}}.kiln_body({});", coordinates ? place : "", joined(arguments_));
    std::string forgotten;
    for (const std::string& macro : analysis_.macros) forgotten += text("#undef {}\n", macro);
    return text("namespace user {{\n\n{}{}\n{}{}\n}}  // namespace user\n\n{}",
                joined(variables_, "") + overloaded_names(kernel_), preamble, element, forgotten,
                tables_ > 0 ? body_with_tables(call) : body_struct(spec_, call));
  }

 private:
  void add(std::size_t i, const Parameter& parameter, const Binding& binding) {
    const std::string_view seen = value_type(binding.seen);
    const std::string type(parameter.type ? seen : analysis_.signature.variables[parameter.variable]);
    if (!parameter.type) variables_[parameter.variable] = text("using {} = {};\n", type, seen);
    declarations_ += text("  using kiln_dtype_of_{} = {};\n", parameter.name, value_type(binding.stored));
    declarations_ +=
        text("  enum : bool {{ kiln_given_{} = {} }};\n", parameter.name, binding.source != Source::absent);
    if (parameter.is_constant) {
      const std::string value =
          binding.source == Source::absent ? text("{}({})", seen, *parameter.fallback) : constant_text(binding);
      declarations_ += text("  static constexpr {} {} = {};\n", seen, parameter.name, value);
    } else if (binding.source == Source::table) {
      add_table(i, parameter, binding);
    } else if (binding.source == Source::store) {
      pass(text("{}& {}", type, parameter.name), store_name(spec_, binding.payload));
    } else {
      pass(text("{} {}", type, parameter.name), binding.source == Source::absent
                                                    ? text("{}({})", seen, *parameter.fallback)
                                                    : value_name(spec_, binding.value));
    }
  }

  void add_table(std::size_t i, const Parameter& parameter, const Binding& binding) {
    const TableSpecs& all = spec_.tables;
    const std::size_t n = tables_++;
    const TableSpec& table = all.each[n];
    const std::string types = text("{}, {}", stored_type(binding.stored), value_type(binding.seen));
    declarations_ += text("  using KilnLayout{} =\n      device::{};\n", n, table_layout(spec_, n, binding.payload));
    pass(text("device::Table<{}, {}, KilnLayout{}, Bounds::{}, {}> {}", i, types, n, bounds_name(binding.bounds),
              parameter.role != Role::in ? all.chunk_width : 0, parameter.name),
         text("{{table{}, run, {}{}}}", n,
              table.holds_stores ? text("running.holding(running.state.held{})", n) : "nullptr",
              all.guarded == n ? ", running.reached()" : ""));
    if (!table.holds_stores) return;
    held_ += text("  HeldStores<{}, {}> held{}{{body.table{}.data}};\n", types, all.chunk_width, n, n);
    flushes_ += text("    held{}.flush();\n", n);
  }

  [[nodiscard]] std::string body_with_tables(const std::string& call) const {
    const TableSpecs& all = spec_.tables;
    const std::string run = text("const TableRun run = running.start(fault, {}{});",
                                 operand_name(spec_, all.column.value_or(spec_.operands.size() - 1)),
                                 kernel_.is_rowwise ? ", pass.effects, pass.trace" : "");
    const std::string statements =
        text("NotedFault fault;\n    {}\n    {}\n    running.finish(fault, position);", run, call);
    return body_struct(spec_, statements) + state_struct(spec_, held_, flushes_);
  }

  void pass(std::string parameter, std::string argument) {
    parameters_.push_back(std::move(parameter));
    arguments_.push_back(std::move(argument));
  }

  const KernelSpec& spec_;
  const KernelText& kernel_;
  const KernelAnalysis& analysis_;
  std::vector<std::string> variables_, parameters_, arguments_;
  std::string declarations_, held_, flushes_;
  std::size_t tables_ = 0;
};

}  // namespace

std::string quoted_block(std::string_view file, std::string_view code) {
  return text("#line 1 {}\n{}\n\n{}", in_quotes(file), code, resume_marker);
}

std::string body_text(const KernelSpec& spec) { return UserBodyText(spec).str(); }

}  // namespace kiln::detail
