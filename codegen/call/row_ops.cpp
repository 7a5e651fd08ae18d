#include "codegen/call/row_ops.h"

#include <algorithm>
#include <cfloat>
#include <map>

#include "core/text.h"
#include "kiln/error.h"

namespace kiln::detail {
namespace {

struct RowBody {
  std::string_view op;
  std::string_view signature;
  std::string_view body;
  std::string_view complex_body = {};
  std::string_view streamed_body = {};
};

constexpr std::string_view reduces = "T x -> row R y";
constexpr std::string_view spreads = "T x, double correction -> row R y";

constexpr std::array bodies{
    RowBody{"sum", reduces, "y = sum(x);"},
    RowBody{"prod", reduces, "y = prod(x);"},
    RowBody{"mean", reduces, "y = mean(x);"},
    RowBody{"amax", reduces, "y = amax(x);"},
    RowBody{"amin", reduces, "y = amin(x);"},
    RowBody{"argmax", reduces, "y = argmax(x);"},
    RowBody{"argmin", reduces, "y = argmin(x);"},
    RowBody{"any", reduces, "y = any(x);"},
    RowBody{"all", reduces, "y = all(x);"},
    RowBody{"count_nonzero", reduces, "y = sum(x != T(0));"},
    RowBody{"logsumexp", reduces, "y = logsumexp(x);"},
    RowBody{"var", spreads, "y = var(x, correction);", "y = var(real(x), correction) + var(imag(x), correction);"},
    RowBody{"std", spreads, "y = kiln_spread(x).deviation(correction);",
            "y = hypot(kiln_spread(real(x)).deviation(correction), kiln_spread(imag(x)).deviation(correction));"},
    RowBody{"softmax",
            "T x -> T y",
            "T e = exp(x - amax(x));\ny = e * (1 / sum(e));",
            {},
            "Powers<T> all = kiln_powers(x);\ny = exp(x - all.largest) * (1 / all.total);"},
    RowBody{"log_softmax",
            "T x -> T y",
            "T d = x - amax(x);\ny = d - log(sum(exp(d)));",
            {},
            "Powers<T> all = kiln_powers(x);\ny = x - all.largest - log(all.total);"},
    RowBody{"layer_norm",
            "T x, T weight = 1, T bias = -0.0, T eps -> T y",
            // The factors keep sums and distances in range.
            "T d = x * T(0x1p-2) - mean(x * T(0x1p-20)) * T(0x1p18);\ny = kiln_centred(d).normalized(d, eps / 16) * "
            "weight + bias;",
            {},
            "y = kiln_spread(x).normalized(x, eps) * weight + bias;"},
    RowBody{"rms_norm", "T x, T weight = 1, T eps -> T y", "y = kiln_squares(x).normalized(x, eps) * weight;"},
};

DimSet dims_of(const Op& op, const Options& options, std::size_t rank) {
  if (options.dim && options.dims) fail<ValueError>("{}: dim and dims are both given", op.name);
  if (options.dim) return dim_set({&*options.dim, 1}, rank, op.name);
  if (options.dims) return dim_set(*options.dims, rank, op.name);
  if ((op.options & takes::dims) != 0) return DimSet((std::uint64_t{1} << rank) - 1);
  if ((op.options & takes::dim) != 0) fail<ShapeError>("{}: dim is missing", op.name);
  return dim_set(IntList{-1}, rank, op.name);
}

DType result_dtype(const Op& op, DType input) {
  if (op.name.starts_with("arg") || op.name == "count_nonzero") return DType::i64;
  if (op.result == Result::boolean) return input == DType::u8 ? DType::u8 : DType::boolean;
  if (op.result == Result::real_part) return part_type(input);
  if (kind_of(input) >= Kind::floating || op.name == "amax" || op.name == "amin") return input;
  return op.typing == Typing::floating ? DType::f32 : DType::i64;
}

// The last parameter of these ops is a setting: a real number, with a default.
void set_default(const Op& op, Arguments& arguments) {
  NodePtr& setting = arguments.back();
  const bool is_double = arguments[0]->dtype == DType::f64;
  if (!setting)
    setting = leaf(op.name == "layer_norm" ? 1e-5
                   : op.name != "rms_norm" ? 1.0
                   : is_double             ? DBL_EPSILON
                                           : FLT_EPSILON);
  if (!setting->is(Family::number))
    fail<TypeError>("{}: {} must be a number", op.name, op.parameters[arguments.size() - 1]);
}

NodePtr build_row_op(const Op& op, Arguments&& arguments, const Options& options) {
  const Node& input = *arguments[0];
  if ((op.kinds & kinds::of(kind_of(input.dtype))) == 0)
    fail<TypeError>("{}: it is not defined for {}", op.name, input.dtype);
  if (arguments.size() > 1) set_default(op, arguments);
  for (std::size_t i = 1; i < arguments.size(); ++i) {
    if (!arguments[i]) continue;
    if (kind_of(arguments[i]->dtype) == Kind::complex) fail<TypeError>("{}: {} is complex", op.name, op.parameters[i]);
    if (broadcasts_to(arguments[i]->shape(), input.shape())) continue;
    fail<ShapeError>("{}: {} has shape {}, which does not broadcast to input {}", op.name, op.parameters[i],
                     arguments[i]->shape(), input.shape());
  }
  const DimSet dims = dims_of(op, options, input.shape().size());
  const Dims shape =
      (op.options & takes::dims) != 0 ? reduced_shape(input.shape(), dims, options.keepdim) : input.shape();
  count_elements(shape, op.name);
  auto node = std::make_shared<Node>(op, std::move(arguments), options, result_dtype(op, input.dtype), shape);
  node->operand_dtype = input.dtype;
  return node;
}

NodePtr build_extreme(const Op& op, Arguments&& arguments, const Options& options) {
  const Dims& shape = arguments[0]->shape();
  const DimSet dims = dims_of(op, options, shape.size());
  for (std::size_t d = 0; d < shape.size(); ++d) {
    if (dims[d] && shape[d] == 0)
      fail<ShapeError>("{}: input has shape {}, and an empty dim {} has no extreme", op.name, shape, d);
  }
  return build_row_op(op, std::move(arguments), options);
}

constexpr Op reduction(std::string_view name, unsigned kinds, Result result = Result::same,
                       Typing typing = Typing::common) {
  return {.name = name,
          .family = Family::row,
          .parameters = {"input"},
          .required = 1,
          .build = build_row_op,
          .options = takes::dim | takes::dims,
          .kinds = kinds,
          .typing = typing,
          .result = result};
}

constexpr Op extreme(std::string_view name) {
  Op op = reduction(name, kinds::real);
  op.build = build_extreme;
  return op;
}

constexpr Op spread(std::string_view name) {
  Op op = reduction(name, kinds::floating | kinds::complex, Result::real_part);
  op.parameters[1] = "correction";
  return op;
}

constexpr Op along_dim(std::string_view name, Family family, unsigned kinds) {
  return {.name = name,
          .family = family,
          .parameters = {"input"},
          .required = 1,
          .build = build_row_op,
          .options = takes::dim,
          .kinds = kinds};
}

constexpr Op norm(std::string_view name, const std::array<std::string_view, 4>& parameters) {
  return {.name = name,
          .family = Family::row,
          .parameters = parameters,
          .required = 1,
          .build = build_row_op,
          .kinds = kinds::floating};
}

constexpr std::array row_table{
    reduction("sum", kinds::all),
    reduction("prod", kinds::all),
    reduction("mean", kinds::floating | kinds::complex),
    extreme("amax"),
    extreme("amin"),
    extreme("argmax"),
    extreme("argmin"),
    reduction("any", kinds::all, Result::boolean),
    reduction("all", kinds::all, Result::boolean),
    reduction("count_nonzero", kinds::all),
    reduction("logsumexp", kinds::real, Result::same, Typing::floating),
    spread("var"),
    spread("std"),
    along_dim("softmax", Family::row, kinds::floating),
    along_dim("log_softmax", Family::row, kinds::floating),
    norm("layer_norm", {"input", "weight", "bias", "eps"}),
    norm("rms_norm", {"input", "weight", "eps"}),
    along_dim("cumsum", Family::scan, kinds::all),
    along_dim("cumprod", Family::scan, kinds::all),
};

}  // namespace

std::span<const Op> row_ops() { return row_table; }

DimSet dim_set(Ints dims, std::size_t rank, std::string_view op) {
  DimSet set;
  for (const std::int64_t dim : dims) {
    const std::size_t d = resolve_dim(dim, std::max<std::size_t>(rank, 1), op);
    if (set[d]) fail<ShapeError>("{}: dims {} name dim {} twice", op, dims, d);
    set[d] = true;
  }
  return rank > 0 ? set : DimSet();
}

DimSet row_dims(const Node& node) { return dims_of(*node.op, node.options, node.argument(0).shape().size()); }

Dims reduced_shape(Ints shape, DimSet dims, bool keep) {
  Dims reduced;
  for (std::size_t d = 0; d < shape.size(); ++d) {
    if (keep || !dims[d]) reduced.push_back(dims[d] ? 1 : shape[d]);
  }
  return reduced;
}

const std::shared_ptr<const Definition>& definition_of(const Node& node, bool is_streamed) {
  enum Form { usual, complex, streamed };
  static const auto& definitions = *[] {
    auto* all = new std::map<std::string_view, std::array<std::shared_ptr<const Definition>, 3>>;
    for (const RowBody& row : bodies) {
      auto& forms = (*all)[row.op];
      for (const auto& [form, body] :
           {std::pair(usual, row.body), {complex, row.complex_body}, {streamed, row.streamed_body}}) {
        forms[form] = body.empty()
                          ? forms[usual]
                          : std::make_shared<const Definition>(KernelText{
                                std::string(row.op), std::string(row.signature), std::string(body), {}, true, true});
      }
    }
    return all;
  }();
  return definitions.at(node.op->name)[kind_of(node.operand_dtype) == Kind::complex ? complex
                                       : is_streamed                                ? streamed
                                                                                    : usual];
}

}  // namespace kiln::detail
