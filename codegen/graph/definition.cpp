#include "codegen/graph/definition.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/SHA256.h>

#include <algorithm>
#include <cstring>
#include <span>

#include "core/text.h"
#include "kiln/error.h"

namespace kiln {
namespace detail {
namespace {

constexpr Op kernel_op{
    .name = "kernel", .family = Family::kernel, .options = takes::over | takes::along | takes::bounds};

Digest digest_of(const KernelText& kernel) {
  llvm::SHA256 hash;
  for (const std::string* part : {&kernel.name, &kernel.signature, &kernel.body, &kernel.options.preamble}) {
    hash.update(std::to_string(part->size()) + ":");
    hash.update(*part);
  }
  hash.update(kernel.options.fast_math ? "fast" : "exact");
  hash.update(kernel.is_raw ? "raw" : kernel.is_rowwise ? "rowwise" : "elementwise");
  for (const std::filesystem::path& folder : kernel.options.include_dirs) hash.update(folder.native() + '\0');
  Digest digest{};
  std::memcpy(digest.data(), hash.final().data(), sizeof digest);
  return digest;
}

int cost_of_call(std::string_view function) {
  if (function == "coord" || function == "size" || function == "flat_index") return 0;
  const auto found = std::ranges::find(pointwise_ops(), function, &Op::name);
  return found != pointwise_ops().end() ? found->cost : 10;
}

// Given the tokens after `coord(`. If they aren't a digit, a loop probably runs over the first few dimensions.
void note_coordinate(std::span<const Token> tokens, std::vector<int>& dims) {
  constexpr std::size_t most = 6;
  const bool is_negative = !tokens.empty() && tokens[0].text == "-";
  tokens = tokens.subspan(is_negative ? 1 : 0);
  int dim = 0;
  const bool is_digit =
      tokens.size() > 1 && tokens[1].text == ")" && tokens[0].text.size() == 1 && llvm::to_integer(tokens[0].text, dim);
  for (const int each : is_digit ? std::vector{is_negative ? -dim : dim} : std::vector{0, 1, 2, 3}) {
    if (dims.size() < most && std::ranges::count(dims, each) == 0) dims.push_back(each);
  }
}

void scan(std::string_view source, KernelAnalysis& analysis) {
  const std::vector<Token> tokens = tokenize(source);
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    const std::string_view word = tokens[i].text;
    analysis.has_atomics |= word.starts_with("atomic") || word.starts_with("__threadfence");
    analysis.prints |= word == "printf";
    analysis.asserts |= word == "assert";
    analysis.has_conditions |= word == "if" || word == "?";
    if (i + 1 == tokens.size()) break;
    analysis.cost += i % 2 == 0 ? 1 : 0;
    analysis.may_define_functions |= word == "auto";
    analysis.has_loops |= word == "for" || word == "while" || word == "goto";
    if (!tokens[i].is_identifier() || tokens[i + 1].text != "(") continue;
    analysis.cost += cost_of_call(word);
    if (i > 0 && tokens[i - 1].text == ".") continue;
    analysis.uses_coordinates |= word == "coord" || word == "size" || word == "flat_index";
    analysis.uses_flat_index |= word == "flat_index";
    if (word == "coord") note_coordinate(std::span(tokens).subspan(i + 2), analysis.coordinate_dims);
    const auto parameter = std::ranges::find(analysis.signature.parameters, word, &Parameter::name);
    if (parameter != analysis.signature.parameters.end() && parameter->is_table) ++analysis.table_accesses;
  }
}

std::vector<std::size_t> inputs_before(const UserText& body, std::size_t end, const Signature& signature) {
  std::set<std::string_view> names;
  for (std::size_t i = 0; i < end; ++i) names.insert(body.at(i));
  std::vector<std::size_t> inputs;
  for (std::size_t i = 0; i < signature.parameters.size(); ++i) {
    const Parameter& parameter = signature.parameters[i];
    if (parameter.role == Role::in && parameter.is_elementwise() && names.contains(parameter.name)) inputs.push_back(i);
  }
  return inputs;
}

KernelAnalysis analyse(const KernelText& kernel) {
  const std::size_t bytes =
      kernel.name.size() + kernel.signature.size() + kernel.body.size() + kernel.options.preamble.size();
  if (bytes > max_text_bytes)
    fail<ValueError>("kernel {}: its text has {} bytes, and the limit is 1 MiB", in_quotes(kernel.name), bytes);
  // A compiler would stop reading there.
  if (kernel.body.find('\0') != std::string::npos || kernel.options.preamble.find('\0') != std::string::npos) {
    fail<CompileError>("{}: its text holds a null character", kernel.name);
  }
  KernelAnalysis analysis{.digest = digest_of(kernel), .headers = kernel.current_headers()};
  if (kernel.is_raw) return analysis;
  analysis.signature = parse_signature(kernel.name, kernel.signature);
  analysis.may_define_functions = !kernel.options.preamble.empty();
  scan(kernel.body, analysis);
  scan(kernel.options.preamble, analysis);
  const UserText preamble(kernel.name, "preamble", kernel.options.preamble);
  const UserText body(kernel.name, "body", kernel.body, preamble.has_directives());
  analysis.has_own_flat_index =
      std::ranges::any_of(preamble.functions(), [&](std::size_t i) { return preamble.at(i) == "flat_index"; });
  for (const UserText* part : {&preamble, &body})
    analysis.macros.insert(analysis.macros.end(), part->macros().begin(), part->macros().end());
  analysis.body = mark_body(body, preamble, analysis.signature, kernel.is_rowwise);
  analysis.uses_flat_index |= !analysis.body.draws.empty();
  analysis.uses_coordinates |= analysis.uses_flat_index || analysis.body.count("row_at") > 0;
  if (!analysis.body.reductions.empty())
    analysis.reduced_inputs = inputs_before(body, analysis.body.reductions.back().end, analysis.signature);
  if (!kernel.is_rowwise && std::ranges::any_of(analysis.signature.parameters, &Parameter::is_row)) {
    fail<CompileError>("{}: an elementwise kernel has no rows, so it can't have a row parameter; use kiln::rowwise",
                       kernel.name);
  }
  return analysis;
}

}  // namespace

void Definition::analyse_once() const {
  const std::lock_guard lock(analysing_);
  if (!analysed_.load(std::memory_order_relaxed)) analysis_ = analyse(text_);
  analysed_.store(true, std::memory_order_release);
}

void check_argument(std::string_view kernel, const Parameter& parameter, const Node* argument) {
  if (parameter.role != Role::in) {
    require_output(argument, kernel, parameter.name);
    if (parameter.is_table && is_nibble(argument->dtype)) {
      fail<TypeError>("{}: {} is {}, which a table can only read; make it a plain output, or write its view as u8",
                      kernel, parameter.name, argument->dtype);
    }
  } else if (argument == nullptr) {
    if (!parameter.fallback) fail<TypeError>("{}: {} is left out, but has no default", kernel, parameter.name);
  } else if (argument->op->writes()) {
    fail<TypeError>("{}: {} is a call of {}, which has no value", kernel, parameter.name, argument->op->name);
  } else if (parameter.length_dim && (kind_of(argument->dtype) != Kind::integer || is_nibble(argument->dtype))) {
    fail<TypeError>("{}: {} is a length, so it must be an integer of 8 bits or more, but it is {}", kernel,
                    parameter.name, argument->dtype);
  } else if (parameter.is_constant && !argument->is(Family::number)) {
    fail<TypeError>("{}: {} is constexpr, so it must be a number", kernel, parameter.name);
  } else if (parameter.is_table && argument->is(Family::number)) {
    fail<TypeError>("{}: {} is a table, so it can't be a number", kernel, parameter.name);
  }
}

void check_call(const Definition& definition, std::size_t arguments, const Options& options) {
  const KernelText& kernel = definition.text();
  const std::size_t parameters = definition.analysis().signature.parameters.size();
  if (arguments != parameters) {
    fail<TypeError>("{}: was given {} arguments, but its signature {} has {}", kernel.name, arguments,
                    in_quotes(kernel.signature), parameters);
  }
  if (options.dims && !kernel.is_rowwise)
    fail<TypeError>("{}: it is elementwise, so it has no rows to run along", kernel.name);
}

Options options_of(const Kernel& kernel) {
  Options options;
  if (const std::optional<Dims>& over = Access::over(kernel)) options.over.emplace(over->begin(), over->end());
  if (const std::optional<Dims>& along = Access::along(kernel)) options.dims.emplace(along->begin(), along->end());
  return options;
}

NodePtr build_kernel_call(std::shared_ptr<const Definition> definition, Arguments&& arguments, const Options& options) {
  check_call(*definition, arguments.size(), options);
  for (std::size_t i = 0; i < arguments.size(); ++i)
    check_argument(definition->text().name, definition->parameter(i), arguments[i].get());
  auto node = std::make_shared<Node>(kernel_op, std::move(arguments), options, DType::boolean, Dims());
  node->definition = std::move(definition);
  return node;
}

NodePtr build_kernel_call(const Kernel& kernel, Arguments&& arguments) {
  return build_kernel_call(Access::definition(kernel), std::move(arguments), options_of(kernel));
}

}  // namespace detail

Kernel elementwise(std::string_view name, std::string_view signature, std::string_view body,
                   const KernelOptions& options) {
  return detail::Access::kernel(std::make_shared<const detail::Definition>(
      detail::KernelText{std::string(name), std::string(signature), std::string(body), options}));
}

Kernel rowwise(std::string_view name, std::string_view signature, std::string_view body, const KernelOptions& options) {
  return detail::Access::kernel(std::make_shared<const detail::Definition>(
      detail::KernelText{std::string(name), std::string(signature), std::string(body), options, true}));
}

RawKernel raw(std::string_view name, std::string_view source, const RawOptions& options) {
  return detail::Access::raw_kernel(std::make_shared<const detail::Definition>(
      detail::KernelText{.name = std::string(name),
                         .body = std::string(source),
                         .options = {.fast_math = options.fast_math, .include_dirs = options.include_dirs},
                         .is_raw = true}));
}

Kernel Kernel::along(const Dims& dims) const {
  Kernel kernel = *this;
  kernel.along_ = dims;
  return kernel;
}

Kernel Kernel::over(const Dims& shape) const {
  Kernel kernel = *this;
  kernel.over_ = shape;
  return kernel;
}

}  // namespace kiln
