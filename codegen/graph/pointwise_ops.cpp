#include "codegen/graph/pointwise_ops.h"

#include <algorithm>
#include <cfloat>

#include "core/shapes.h"
#include "core/text.h"
#include "kiln/error.h"

namespace kiln::detail {
namespace {

Dims broadcast_shape(const Op& op, const Arguments& arguments) {
  Dims shape = arguments[0]->shape();
  for (std::size_t i = 1; i < arguments.size(); ++i) {
    if (!arguments[i] || arguments[i]->shape() == shape || broadcast_into(shape, arguments[i]->shape())) continue;
    for (std::size_t j = 0; j < i; ++j) {
      Dims earlier = arguments[j] ? arguments[j]->shape() : Dims();
      if (broadcast_into(earlier, arguments[i]->shape())) continue;
      fail<ShapeError>("{}: {} has shape {}, which does not broadcast with {} {}", op.name, op.parameters[i],
                       arguments[i]->shape(), op.parameters[j], earlier);
    }
  }
  count_elements(shape, op.name);
  return shape;
}

void require_kind(const Op& op, DType dtype) {
  if ((op.kinds & kinds::of(kind_of(dtype))) == 0) fail<TypeError>("{}: it is not defined for {}", op.name, dtype);
}

DType operand_dtype(const Op& op, const Arguments& arguments) {
  if (op.typing == Typing::logical) {
    for (const NodePtr& argument : arguments) require_kind(op, argument->dtype);
    return DType::boolean;
  }
  const bool selects = op.typing == Typing::selected;
  if (selects && arguments[0]->dtype != DType::boolean) {
    fail<TypeError>("{}: {} is {}, but must be bool", op.name, op.parameters[0], arguments[0]->dtype);
  }
  Promotion promotion(op.name);
  for (std::size_t i = selects ? 1 : 0; i < arguments.size(); ++i) {
    if (arguments[i]) promotion.add(arguments[i]->dtype, arguments[i]->strength());
  }
  const DType common = *promotion.result();
  require_kind(op, common);
  return op.typing == Typing::floating && kind_of(common) < Kind::floating ? DType::f32 : common;
}

NodePtr make_node(const Op& op, Arguments&& arguments, const Options& options, DType operands) {
  const Dims shape = broadcast_shape(op, arguments);
  for (std::size_t i = op.typing == Typing::selected ? 1 : 0; i < arguments.size(); ++i) {
    if (!arguments[i] || !arguments[i]->is(Family::number)) continue;
    const bool stored = op.typing == Typing::selected || op.form == Form::replacement;
    const bool in_integers =
        kind_of(operands) == Kind::integer && form_of_number(op, i, operands, *arguments[0]) == NumberForm::value;
    if (stored || (in_integers && op.result != Result::boolean))
      require_fit(arguments[i]->number(), operands, op.name, op.parameters[i]);
  }
  const DType result = op.result == Result::boolean     ? DType::boolean
                       : op.result == Result::real_part ? part_type(operands)
                                                        : operands;
  auto node = std::make_shared<Node>(op, std::move(arguments), options, result, shape);
  node->operand_dtype = operands;
  return node;
}

// A bound beyond an integer dtype limits nothing, and neither does the end of the dtype.
void saturate_bounds(const Op& op, Arguments& arguments, DType dtype) {
  for (std::size_t i = 0; i < arguments.size() && kind_of(dtype) == Kind::integer; ++i) {
    const bool is_floor = op.form == Form::at_least || (op.form == Form::clamp && i == 1);
    const bool is_ceiling = op.form == Form::at_most || (op.form == Form::clamp && i == 2);
    if (!(is_floor || is_ceiling) || !arguments[i] || !arguments[i]->is(Family::number)) continue;
    if (const auto end = saturated(arguments[i]->number(), dtype, is_floor ? -1 : 1)) arguments[i] = leaf(*end);
  }
}

NodePtr build_pointwise(const Op& op, Arguments&& arguments, const Options& options) {
  DType operands = operand_dtype(op, arguments);
  if (operands == DType::boolean && op.form == Form::square) operands = DType::i64;
  if (operands == DType::boolean && op.form == Form::power) fail<TypeError>("{}: it is not defined for bool", op.name);
  saturate_bounds(op, arguments, operands);
  return make_node(op, std::move(arguments), options, operands);
}

NodePtr build_clamp(const Op& op, Arguments&& arguments, const Options& options) {
  if (!arguments[1] && !arguments[2]) fail<ValueError>("clamp: min and max are both left out");
  return build_pointwise(op, std::move(arguments), options);
}

// The further arguments are settings: they take the input's dtype and have no say in it.
NodePtr build_with_defaults(const Op& op, Arguments&& arguments, const Options& options,
                            std::span<const double> defaults) {
  const DType dtype = arguments[0]->dtype;
  require_kind(op, dtype);
  for (std::size_t i = 1; i < arguments.size(); ++i) {
    // An integer is never replaced, so its replacements are dropped.
    if (!arguments[i] || kind_of(dtype) != Kind::floating) arguments[i] = leaf(defaults[i - 1]);
    if (kind_of(arguments[i]->dtype) == Kind::complex) fail<TypeError>("{}: {} is complex", op.name, op.parameters[i]);
  }
  return make_node(op, std::move(arguments), options, dtype);
}

NodePtr build_softplus(const Op& op, Arguments&& arguments, const Options& options) {
  return build_with_defaults(op, std::move(arguments), options, std::array{1.0, 20.0});
}

double largest_finite(DType dtype) {
  switch (dtype) {
    case DType::f8e4m3: return 448;
    case DType::f8e5m2: return 57344;
    case DType::f16: return 65504;
    case DType::bf16: return 0x1.fep127;
    case DType::f32: return FLT_MAX;
    case DType::f64: return DBL_MAX;
    default: return 0;
  }
}

NodePtr build_nan_to_num(const Op& op, Arguments&& arguments, const Options& options) {
  const double largest = largest_finite(arguments[0]->dtype);
  return build_with_defaults(op, std::move(arguments), options, std::array{0.0, largest, -largest});
}

NodePtr build_cast(const Op& op, Arguments&& arguments, const Options& options) {
  if (!options.dtype) fail<TypeError>("cast: dtype is missing");
  bits_of(*options.dtype);
  const Dims shape = arguments[0]->shape();
  return std::make_shared<Node>(op, std::move(arguments), options, *options.dtype, shape);
}

constexpr std::array pointwise_table{
    Op{.name = "where",
       .parameters = {"condition", "input", "other"},
       .required = 3,
       .build = build_pointwise,
       .typing = Typing::selected},
    Op{.name = "lerp",
       .parameters = {"start", "end", "weight"},
       .required = 3,
       .build = build_pointwise,
       .kinds = kinds::floating | kinds::complex,
       .cost = 7},
    Op{.name = "clamp",
       .parameters = {"input", "min", "max"},
       .required = 1,
       .build = build_clamp,
       .kinds = kinds::real,
       .cost = 4,
       .form = Form::clamp},
    Op{.name = "cast",
       .parameters = {"input"},
       .required = 1,
       .build = build_cast,
       .options = takes::dtype,
       .cost = 4,
       .form = Form::cast},
    Op{.name = "nan_to_num",
       .parameters = {"input", "nan", "posinf", "neginf"},
       .required = 1,
       .build = build_nan_to_num,
       .kinds = kinds::real,
       .cost = 6,
       .form = Form::replacement},
    Op{.name = "softplus",
       .parameters = {"input", "beta", "threshold"},
       .required = 1,
       .build = build_softplus,
       .kinds = kinds::floating,
       .cost = 45},
    Op{.name = "gelu",
       .parameters = {"input"},
       .required = 1,
       .build = build_pointwise,
       .kinds = kinds::floating,
       .cost = 30,
       .form = Form::gelu,
       .choice_key = "approximate",
       .choices = {"none", "tanh"}},
#define KILN_ROW(COUNT, SECOND, NAME, KINDS, TYPING, RESULT, COST, ...) \
  Op{.name = #NAME,                                                     \
     .parameters = {"input", SECOND},                                   \
     .required = COUNT,                                                 \
     .build = build_pointwise,                                          \
     .kinds = kinds::KINDS,                                             \
     .typing = Typing::TYPING,                                          \
     .result = Result::RESULT,                                          \
     .cost = COST __VA_OPT__(, .form = Form::__VA_ARGS__)},
#define KILN_UNARY(...) KILN_ROW(1, "", __VA_ARGS__)
#define KILN_BINARY(...) KILN_ROW(2, "other", __VA_ARGS__)
#include "codegen/graph/pointwise_ops.inc"
};

}  // namespace

std::span<const Op> pointwise_ops() { return pointwise_table; }

int cost_of(const Node& node) {
  // Wide and complex arithmetic takes several instructions for each of f32's.
  const DType type = compute_type(node.operand_dtype);
  return node.op->cost * (kind_of(type) == Kind::complex ? 8 : type == DType::f64 ? 2 : 1);
}

NumberForm form_of_number(const Op& op, std::size_t i, DType operand_dtype, const Node& other_operand) {
  const bool compares = op.result == Result::boolean && op.typing == Typing::common && op.required == 2;
  if (compares && kind_of(other_operand.dtype) <= Kind::integer && kind_of(operand_dtype) != Kind::complex)
    return NumberForm::threshold;
  if (compares && is_small_float(other_operand.dtype) && kind_of(operand_dtype) != Kind::complex)
    return NumberForm::compared;
  if (i == 1 && op.form == Form::shift) return NumberForm::shift_count;
  if (i == 1 && op.form == Form::power && kind_of(operand_dtype) == Kind::integer) return NumberForm::exponent;
  return NumberForm::value;
}

}  // namespace kiln::detail
