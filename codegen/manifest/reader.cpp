#include "codegen/manifest/reader.h"

#include <llvm/ADT/StringRef.h>

#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

#include "codegen/graph/definition.h"
#include "codegen/graph/list_call.h"
#include "codegen/manifest/fields.h"
#include "codegen/manifest/variables.h"
#include "core/shapes.h"
#include "core/text.h"
#include "kiln/error.h"

namespace kiln::detail {
namespace {

using namespace fields;
using Keys = std::vector<std::string_view>;

// Reads the calls of one line, for one choice of its variables.
class LineReader {
 public:
  LineReader(const ReaderOptions& options, Variables choice) : options_(options), choice_(std::move(choice)) {}

  NodePtr read(const Json& line) {
    const auto root = std::make_shared<Node>(*read_root(line));
    root->options.deterministic = flag_at(line, "deterministic");
    choice_.require_sizes_used();
    return root;
  }

 private:
  NodePtr read_root(const Json& line) {
    if (const Json* let = find(line, "let")) {
      for (const Json& item : list_of(*let, "let")) {
        if (!item.is_object()) refuse_type("let", "a list of objects", item);
        const std::string name = string_at(item, "name");
        if (!named_.emplace(name, read_object(item, {"name"})).second)
          fail<ValueError>("\"let\" names {} twice", in_quotes(name));
      }
    }
    const Keys line_keys{"version", "let", "for", "out", "deterministic"};
    if (line.contains("raw")) return read_raw(line);
    const Json* out = find(line, "out");
    if (out != nullptr && out->is_array()) return read_assignments(line, *out, line_keys);
    NodePtr value = line.contains("elementwise") || line.contains("rowwise") ? read_kernel(line, line_keys)
                                                                             : read_op(line, line_keys, true);
    if (value->op->writes()) {
      if (out != nullptr) fail<ValueError>("\"out\" has no meaning here: the call writes to its own arguments");
      return value;
    }
    const Dims& shape = value->shape();
    NodePtr target = out != nullptr ? read_argument(*out, true)
                                    : make_tensor({{value->dtype, shape, row_major_strides(shape)}, "", nullptr, true});
    return build(find_op("assign"), arguments_of(std::move(target), std::move(value)));
  }

  NodePtr read_assignments(const Json& line, const Json& outs, const Keys& more) {
    const Arguments values = read_arguments(line);
    if (op_of(line, more).family != Family::assign || values.size() != outs.size())
      fail<ValueError>(R"(a list as "out" goes with "op": "assign", and as many values in "args")");
    require_known_keys(line, {"op", "args"}, more, "assign");
    Arguments pairs;
    for (std::size_t i = 0; i < values.size(); ++i) pairs.append({read_argument(outs[i], true), values[i]});
    return build_assignments(std::move(pairs));
  }

  void require_known_keys(const Json& object, Keys known, const Keys& more, std::string_view owner) const {
    known.insert(known.end(), more.begin(), more.end());
    for (const auto& [key, value] : object.items()) {
      if (std::ranges::count(known, key) + std::ranges::count(options_.other_keys, key) > 0) continue;
      const std::string guess = suggestion(key, known);
      fail<ValueError>("{} is not a key of {}{} It may have: {}", in_quotes(key), owner,
                       guess.ends_with('?') ? guess : ".", joined({known.begin(), known.end()}));
    }
  }

  [[nodiscard]] std::int64_t size_of(const Json& value, std::string_view key) {
    if (!value.is_string()) return integer_of(value, key);
    const std::optional<std::int64_t> size = choice_.use_size(string_of(value, key));
    if (!size) refuse_type(key, R"(an integer, or the name of a size in "for")", value);
    return *size;
  }

  [[nodiscard]] IntList integers_of(const Json& value, std::string_view key) {
    if (value.is_number()) return {integer_of(value, key)};
    Dims integers;
    for (const Json& item : list_of(value, key)) integers.push_back(size_of(item, key));
    return {integers.begin(), integers.end()};
  }

  NodePtr make_tensor(const TensorRequest& request) {
    if (options_.make_tensor) return leaf(options_.make_tensor(request));
    // The upper half of the address space, which nothing real has, is cut into one share for each buffer.
    constexpr int share_bits = 56;
    const std::size_t share =
        request.buffer.empty() ? shares_++ : buffers_.try_emplace(request.buffer, shares_).first->second;
    shares_ = std::max(shares_, share + 1);
    if (shares_ > 2 * max_operands - 1)
      fail<ValueError>("the line has more than {} tensors, which is the limit", max_operands);
    const OperandLayout& layout = request.layout;
    const std::uintptr_t base = std::uintptr_t{1} << 63 | share << share_bits;
    TensorData data{
        .address = base,
        .dtype = layout.dtype,
        .allocation = std::make_shared<const Allocation>(Extent{base, base + (std::uintptr_t{1} << share_bits)}),
        .shape = layout.shape,
        .strides = layout.strides};
    data.advance(layout.offset);
    return leaf(detail::make_tensor(std::move(data), "operand"));
  }

  NodePtr read_tensor(const Json& operand, bool is_out) {
    const bool plain = operand.is_string();
    return make_tensor(
        {parse_operand(choice_.put_into(plain ? string_of(operand, "tensor") : string_at(operand, "tensor"))),
         plain ? "" : string_at(operand, "buffer", false), &operand, is_out});
  }

  NodePtr read_object(const Json& object, const Keys& more, bool is_out = false) {
    if (!object.contains("tensor")) return read_op(object, more, false);
    require_known_keys(object, {"tensor", "buffer"}, more, "a tensor");
    return read_tensor(object, is_out);
  }

  NodePtr read_argument(const Json& argument, bool is_out = false) {
    if (argument.is_null()) return nullptr;
    if (argument.is_object()) return read_object(argument, {}, is_out);
    if (const std::optional<Number> number = read_number(argument)) return leaf(*number);
    if (!argument.is_string()) refuse_type("args", "a list of tensors, numbers and calls", argument);
    const std::string& word = string_of(argument, "args");
    if (!word.starts_with('$')) return read_tensor(argument, is_out);
    const auto named = named_.find(word.substr(1));
    if (named == named_.end()) fail<ValueError>("{} is not named earlier in \"let\"", in_quotes(word));
    return named->second;
  }

  Arguments read_arguments(const Json& call) {
    if (++depth_ > max_nodes + 1)
      fail<ValueError>("the expression has more than {} ops, which is the limit", max_nodes);
    if (!call.contains("args")) fail<ValueError>("\"args\" is missing");
    Arguments arguments;
    for (const Json& argument : list_of(call["args"], "args")) arguments.push_back(read_argument(argument));
    --depth_;
    return arguments;
  }

  // Adds the keys that the op may have to `known`.
  Options read_options(const Json& call, unsigned taken, Keys& known) {
    Options options;
    const auto option = [&](unsigned flag, std::string_view key) {
      if ((taken & flag) != 0) known.push_back(key);
      return (taken & flag) != 0 ? find(call, key) : nullptr;
    };
    if (const Json* dim = option(takes::dim, "dim")) options.dim = integer_of(*dim, "dim");
    if (const Json* bounds = option(takes::bounds, "bounds"))
      options.bounds = parse_bounds(string_of(*bounds, "bounds"));
    if (const Json* dtype = option(takes::dtype, "dtype"))
      options.dtype = parse_dtype(choice_.put_into(string_of(*dtype, "dtype")));
    if (const Json* over = option(takes::over, "over")) options.over = integers_of(*over, "over");
    if (const Json* along = option(takes::along, "along")) options.dims = integers_of(*along, "along");
    if (const Json* dims = option(takes::dims, "dims")) options.dims = integers_of(*dims, "dims");
    options.keepdim = option(takes::dims, "keepdim") != nullptr && flag_at(call, "keepdim");
    return options;
  }

  IntList read_integers(const Op& op, const Json& call, Keys& known) {
    IntList integers;
    for (const std::string_view key : op.integer_keys) {
      if (key.empty()) break;
      known.push_back(key);
      const Json* given = find(call, key);
      if (given == nullptr && key != "step") fail<ValueError>("{}: \"{}\" is missing", op.name, key);
      if (op.options == takes::list) return integers_of(*given, key);
      integers.push_back(given != nullptr ? size_of(*given, key) : 1);
    }
    return integers;
  }

  // Not inlined into read_op, which recurses: its locals are large.
  [[gnu::noinline]] NodePtr finish_op(const Op& op, const Json& call, Arguments&& arguments, const Keys& more) {
    Keys known{"op", "args"};
    Options options = read_options(call, op.options, known);
    options.integers = read_integers(op, call, known);
    if (!op.choice_key.empty()) {
      known.push_back(op.choice_key);
      if (const Json* word = find(call, op.choice_key)) options.choice = op.choose(string_of(*word, op.choice_key));
    }
    if (!op.flag_key.empty()) {
      known.push_back(op.flag_key);
      if (find(call, op.flag_key) != nullptr) options.flag = flag_at(call, op.flag_key);
    }
    // An optional argument may also be given by its name.
    for (std::size_t i = op.required; i < op.arity(); ++i) {
      known.push_back(op.parameters[i]);
      const Json* named = find(call, op.parameters[i]);
      if (named == nullptr) continue;
      arguments.resize(std::max(arguments.size(), i + 1));
      if (arguments[i]) fail<ValueError>("{}: {} is given twice", op.name, op.parameters[i]);
      arguments[i] = read_argument(*named);
    }
    require_known_keys(call, known, more, op.name);
    return build(op, std::move(arguments), options);
  }

  [[gnu::noinline]] const Op& op_of(const Json& call, const Keys& more) const {
    if (!call.contains("op"))
      require_known_keys(call, {"op", "elementwise", "rowwise", "raw", "tensor", "args"}, more,
                         "a call that has no \"op\"");
    return find_op(normalized(string_at(call, "op")));
  }

  NodePtr read_op(const Json& call, const Keys& more, bool is_line) {
    const Op& op = op_of(call, more);
    Arguments arguments = read_arguments(call);
    // A plain copy or fill, into the line's `out`.
    if (is_line && op.name == "assign" && arguments.size() == 1 && arguments[0]) {
      require_known_keys(call, {"op", "args"}, more, op.name);
      return arguments[0];
    }
    return finish_op(op, call, std::move(arguments), more);
  }

  static KernelOptions kernel_options(const Json& call) {
    KernelOptions options{string_at(call, "preamble", false), flag_at(call, "fast_math")};
    if (const Json* folders = find(call, "include_dirs")) {
      for (const Json& folder : list_of(*folders, "include_dirs"))
        options.include_dirs.emplace_back(string_of(folder, "include_dirs"));
    }
    return options;
  }

  [[nodiscard]] NodePtr read_raw(const Json& line) const {
    require_known_keys(line, {"raw", "source", "include_dirs", "fast_math"}, {"version", "deterministic"},
                       "a raw kernel");
    KernelText kernel{.name = string_at(line, "raw"),
                      .body = string_at(line, "source"),
                      .options = kernel_options(line),
                      .is_raw = true};
    return build_kernel_call(std::make_shared<const Definition>(std::move(kernel)), {}, {});
  }

  NodePtr read_kernel(const Json& call, const Keys& more) {
    const bool is_rowwise = call.contains("rowwise");
    const std::string_view family = is_rowwise ? "rowwise" : "elementwise";
    Keys known{family, "signature", "body", "preamble", "fast_math", "include_dirs", "args", "each"};
    const Options options = read_options(call, takes::over | takes::bounds | (is_rowwise ? takes::along : 0), known);
    require_known_keys(call, known, more, "a kernel");
    KernelText kernel{string_at(call, family), string_at(call, "signature"), string_at(call, "body"),
                      kernel_options(call), is_rowwise};
    NodePtr root =
        build_kernel_call(std::make_shared<const Definition>(std::move(kernel)), read_arguments(call), options);
    return flag_at(call, "each") ? list_of_one(*root) : root;
  }

  const ReaderOptions& options_;
  Variables choice_;
  std::map<std::string, NodePtr> named_;
  std::map<std::string, std::size_t> buffers_;
  std::size_t shares_ = 0;
  int depth_ = 0;
};

}  // namespace

std::vector<NodePtr> read_calls(const Json& line, const ReaderOptions& options) {
  if (!line.is_object())
    fail<ValueError>("a line must be one JSON object, such as {{\"op\": \"neg\", \"args\": [\"f32:8\"]}}, not {}",
                     line.type_name());
  const Json* version = find(line, "version");
  if (version != nullptr && integer_of(*version, "version") != manifest_version) {
    fail<ValueError>("the line has version {}, and this kiln reads version {}", version->dump(), manifest_version);
  }
  std::vector<NodePtr> calls;
  for (Variables& choice : choices_of(line, options.sizes))
    calls.push_back(LineReader(options, std::move(choice)).read(line));
  return calls;
}

Json parse_line(std::string_view line) {
  if (line.size() > max_text_bytes) fail<ValueError>("the line has {} bytes, and the limit is 1 MiB", line.size());
  try {
    return Json::parse(line);
  } catch (const Json::exception& error) {
    // The library's message starts with its own error code, and calls every line the first.
    llvm::StringRef cause = llvm::StringRef(error.what()).split("] ").second;
    cause.consume_front("parse error at line 1, ");
    // Python writes these unless it is told not to.
    if (cause.contains("invalid ") && (cause.endswith("N'") || cause.endswith("I'")) && line.starts_with('{'))
      fail<ValueError>(R"(not JSON, which has no NaN or Infinity: write "nan", "inf" or "-inf", in quotes)");
    fail<ValueError>("not JSON (a manifest has one whole object on each line): {}", cause.take_front(200).str());
  }
}

std::optional<Number> read_number(const Json& value) {
  if (value.is_boolean()) return value.get<bool>();
  if (value.is_number_unsigned()) return value.get<std::uint64_t>();
  if (value.is_number_integer()) return value.get<std::int64_t>();
  if (value.is_number_float()) return value.get<double>();
  if (value.is_string()) return parse_number(value.get_ref<const std::string&>());
  if (!value.is_array() || value.size() != 2 || value[0].is_array() || value[1].is_array()) return std::nullopt;
  const std::array parts{read_number(value[0]), read_number(value[1])};
  if (!parts[0] || !parts[1]) return std::nullopt;
  const auto real = [](const Number& part) {
    return std::visit([](auto held) { return static_cast<double>(std::real(held)); }, part);
  };
  return std::complex(real(*parts[0]), real(*parts[1]));
}

std::vector<ManifestLine> split_manifest(std::string_view contents) {
  if (contents.starts_with("\xff\xfe") || contents.starts_with("\xfe\xff"))
    fail<ValueError>("the file is UTF-16; save it as UTF-8");
  std::vector<ManifestLine> lines;
  llvm::StringRef rest = contents;
  const char line_end = rest.contains('\n') ? '\n' : '\r';
  for (std::size_t number = 1; !rest.empty(); ++number) {
    llvm::StringRef line;
    std::tie(line, rest) = rest.split(line_end);
    // Files that were joined have a mark wherever one of them began.
    line.consume_front("\xef\xbb\xbf");
    if (!line.trim().empty()) lines.push_back({number, line.trim()});
  }
  return lines;
}

}  // namespace kiln::detail
