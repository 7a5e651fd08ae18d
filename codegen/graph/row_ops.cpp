#include "codegen/graph/row_ops.h"

#include <algorithm>
#include <cfloat>

#include "core/text.h"
#include "kiln/error.h"

namespace kiln::detail {
namespace {

DimSet dims_of(const Op& op, const Options& options, std::size_t rank) {
  if (options.dim && options.dims) fail<ValueError>("{}: dim and dims are both given", op.name);
  if (options.dim) return dim_set({&*options.dim, 1}, rank, op.name);
  if (options.dims) return dim_set(*options.dims, rank, op.name);
  if ((op.options & takes::dims) != 0) return DimSet((std::uint64_t{1} << rank) - 1);
  if ((op.options & takes::dim) != 0) fail<ShapeError>("{}: dim is missing", op.name);
  return dim_set(IntList{-1}, rank, op.name);
}

DType result_dtype(const Op& op, DType input) {
  const bool is_whole = kind_of(input) < Kind::floating;
  if (op.result == Result::count || (op.result == Result::total && is_whole)) return DType::i64;
  if (op.result == Result::boolean) return input == DType::u8 ? DType::u8 : DType::boolean;
  if (op.result == Result::real_part) return part_type(input);
  return op.typing == Typing::floating && is_whole ? DType::f32 : input;
}

// The last parameter of these ops is a setting: a real number, with a default.
void set_default(const Op& op, Arguments& arguments) {
  NodePtr& setting = arguments.back();
  const double epsilon = arguments[0]->dtype == DType::f64 ? DBL_EPSILON : FLT_EPSILON;
  if (!setting) setting = leaf(op.form == Form::layer_norm ? 1e-5 : op.form == Form::rms_norm ? epsilon : 1.0);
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

constexpr Op reduction(std::string_view name, unsigned kinds, Result result, Form form = Form::plain) {
  return {.name = name,
          .family = Family::row,
          .parameters = {"input"},
          .required = 1,
          .build = build_row_op,
          .options = takes::dim | takes::dims,
          .kinds = kinds,
          .result = result,
          .cost = 14,
          .form = form};
}

constexpr Op extreme(std::string_view name, Result result) {
  Op op = reduction(name, kinds::real, result);
  op.build = build_extreme;
  return op;
}

constexpr Op log_sum_exp() {
  Op op = reduction("logsumexp", kinds::real, Result::same);
  op.typing = Typing::floating;
  return op;
}

constexpr Op spread(std::string_view name, Form form) {
  Op op = reduction(name, kinds::floating | kinds::complex, Result::real_part, form);
  op.parameters[1] = "correction";
  return op;
}

constexpr Op normalizing(std::string_view name, Form form, unsigned options,
                         const Op::Parameters& parameters = {"input"}) {
  return {.name = name,
          .family = Family::row,
          .parameters = parameters,
          .required = 1,
          .build = build_row_op,
          .options = options,
          .kinds = kinds::floating,
          .cost = 50,
          .form = form};
}

constexpr Op running(std::string_view name, Combine combine) {
  return {.name = name,
          .family = Family::scan,
          .parameters = {"input"},
          .required = 1,
          .build = build_row_op,
          .options = takes::dim,
          .result = Result::total,
          .combine = combine,
          .cost = 0};
}

constexpr std::array row_table{
    reduction("sum", kinds::all, Result::total),
    reduction("prod", kinds::all, Result::total),
    reduction("mean", kinds::floating | kinds::complex, Result::same),
    extreme("amax", Result::same),
    extreme("amin", Result::same),
    extreme("argmax", Result::count),
    extreme("argmin", Result::count),
    reduction("any", kinds::all, Result::boolean),
    reduction("all", kinds::all, Result::boolean),
    reduction("count_nonzero", kinds::all, Result::count, Form::count_nonzero),
    log_sum_exp(),
    spread("var", Form::variance),
    spread("std", Form::deviation),
    normalizing("softmax", Form::softmax, takes::dim),
    normalizing("log_softmax", Form::log_softmax, takes::dim),
    normalizing("layer_norm", Form::layer_norm, 0, {"input", "weight", "bias", "eps"}),
    normalizing("rms_norm", Form::rms_norm, 0, {"input", "weight", "eps"}),
    running("cumsum", Combine::sum),
    running("cumprod", Combine::prod),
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

}  // namespace kiln::detail
