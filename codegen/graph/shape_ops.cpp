// The ops that arrange elements and compute nothing from them: views, cat and stack. And arange, which counts.
#include <cmath>

#include "codegen/graph/row_ops.h"
#include "core/number.h"
#include "core/shapes.h"
#include "core/text.h"
#include "kiln/error.h"

namespace kiln::detail {
namespace {

// With no strides, a tensor can take every view, and checks it as a real one would.
NodePtr build_view(const Op& op, Arguments&& arguments, const Options& options) {
  const Node& input = *arguments[0];
  const IntList no_strides(input.shape().size(), 0);
  const Tensor stand_in =
      make_tensor({.address = 1, .dtype = DType::u8, .shape = input.shape(), .strides = Dims(no_strides)}, op.name);
  const Dims shape = op.view(stand_in, Dims(options.integers)).shape();
  return std::make_shared<Node>(op, std::move(arguments), options, input.dtype, shape);
}

Dims joined_shape(const Op& op, const Arguments& inputs, std::size_t dim) {
  Dims shape = inputs[0]->shape();
  for (std::size_t i = 1; i < inputs.size(); ++i) {
    const Dims& other = inputs[i]->shape();
    const DimSet along(std::uint64_t{1} << dim);
    if (reduced_shape(other, along, true) != reduced_shape(shape, along, true)) {
      fail<ShapeError>("{}: input {} has shape {}, which differs from the first one's {} outside dim {}", op.name, i,
                       other, inputs[0]->shape(), dim);
    }
    if (__builtin_add_overflow(shape[dim], other[dim], &shape[dim]))
      fail<ShapeError>("{}: the result would have 2^63 elements or more", op.name);
  }
  count_elements(shape, op.name);
  return shape;
}

NodePtr build_cat(const Op& op, Arguments&& inputs, const Options& options) {
  if (inputs.size() > max_nodes)
    fail<ValueError>("{}: it has {} inputs, and the limit is {}", op.name, inputs.size(), max_nodes);
  const std::size_t dim = resolve_dim(options.dim.value_or(0), inputs[0]->shape().size(), op.name);
  const Dims shape = joined_shape(op, inputs, dim);
  Promotion promotion(op.name);
  for (const NodePtr& input : inputs) promotion.add(input->dtype, Strength::tensor);
  const DType dtype = *promotion.result();
  static const Op& cast = find_op("cast");
  for (NodePtr& input : inputs) {
    if (input->dtype != dtype) input = build(cast, arguments_of(input), {.dtype = dtype});
  }
  return std::make_shared<Node>(op, std::move(inputs), Options{.dim = static_cast<std::int64_t>(dim)}, dtype, shape);
}

NodePtr build_stack(const Op& op, Arguments&& inputs, const Options& options) {
  static const Op& unsqueeze = find_op("unsqueeze");
  static const Op& cat = find_op("cat");
  const Dims shape = inputs[0]->shape();
  const auto dim = static_cast<std::int64_t>(resolve_dim(options.dim.value_or(0), shape.size() + 1, op.name));
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i]->shape() != shape)
      fail<ShapeError>("{}: input {} has shape {}, but the first has {}", op.name, i, inputs[i]->shape(), shape);
    inputs[i] = build(unsqueeze, arguments_of(inputs[i]), {.integers = {dim}});
  }
  return build(cat, std::move(inputs), {.dim = dim});
}

// T holds every difference of two of the numbers.
template <class T, class Given>
std::int64_t count_steps(const Op& op, const Arguments& arguments) {
  std::array<Given, 3> given{};
  for (std::size_t i = 0; i < given.size(); ++i) {
    require_fit(arguments[i]->number(), dtype_of<Given>(), op.name, op.parameters[i]);
    pack_number(&given[i], arguments[i]->number(), dtype_of<Given>(), NumberForm::value);
  }
  const auto [start, stop, step] = given;
  if (!std::isfinite(step) || !((step > 0 && stop >= start) || (step < 0 && stop <= start)))
    fail<ValueError>("{}: steps of {} don't lead from {} to {}", op.name, step, start, stop);
  const T span = static_cast<T>(stop) - start;
  T count = span / step;
  if constexpr (std::is_integral_v<Given>) {
    count += span % step != 0 ? 1 : 0;
  } else {
    count = std::ceil(count);
  }
  if (count < static_cast<T>(0x1p63)) return static_cast<std::int64_t>(count);
  fail<ShapeError>("{}: from {} to {} there are 2^63 steps or more", op.name, start, stop);
}

NodePtr build_arange(const Op& op, Arguments&& arguments, const Options& options) {
  if (!arguments[1]) arguments[1] = std::exchange(arguments[0], leaf(std::int64_t{0}));
  if (!arguments[2]) arguments[2] = leaf(std::int64_t{1});
  bool is_whole = true;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (!arguments[i]->is(Family::number) || kind_of(arguments[i]->dtype) == Kind::complex)
      fail<TypeError>("{}: {} must be a real number", op.name, op.parameters[i]);
    is_whole &= kind_of(arguments[i]->dtype) != Kind::floating;
  }
  const Dims shape{is_whole ? count_steps<__int128_t, std::int64_t>(op, arguments)
                            : count_steps<double, double>(op, arguments)};
  return std::make_shared<Node>(op, std::move(arguments), options, is_whole ? DType::i64 : DType::f32, shape);
}

constexpr Op view_op(std::string_view name, const std::array<std::string_view, 4>& keys, decltype(Op::view) view,
                     unsigned options = takes::integers) {
  return {.name = name,
          .family = Family::view,
          .parameters = {"input"},
          .required = 1,
          .build = build_view,
          .options = options,
          .integer_keys = keys,
          .view = view};
}

constexpr Op join_op(std::string_view name, decltype(Op::build) build) {
  return {.name = name,
          .family = Family::join,
          .parameters = {"inputs"},
          .required = 1,
          .build = build,
          .options = takes::dim};
}

#define KILN_VIEW(call) [](const Tensor& tensor, const Dims& n) { return tensor.call; }
constexpr std::array shape_table{
    view_op("transpose", {"dim0", "dim1"}, KILN_VIEW(transpose(n[0], n[1]))),
    view_op("permute", {"dims"}, KILN_VIEW(permute(n)), takes::list),
    view_op("slice", {"dim", "start", "stop", "step"}, KILN_VIEW(slice(n[0], n[1], n[2], n[3]))),
    view_op("select", {"dim", "index"}, KILN_VIEW(select(n[0], n[1]))),
    view_op("flip", {"dim"}, KILN_VIEW(flip(n[0]))),
    view_op("unsqueeze", {"dim"}, KILN_VIEW(unsqueeze(n[0]))),
    view_op("expand", {"shape"}, KILN_VIEW(expand(n)), takes::list),
    [] {
      Op op = view_op("reshape", {"shape"}, KILN_VIEW(reshape(n)), takes::list);
      op.form = Form::regrouping;
      return op;
    }(),
    join_op("cat", build_cat),
    join_op("stack", build_stack),
    Op{.name = "arange",
       .family = Family::range,
       .parameters = {"start", "stop", "step"},
       .required = 1,
       .build = build_arange},
};
#undef KILN_VIEW

}  // namespace

std::span<const Op> shape_ops() { return shape_table; }

}  // namespace kiln::detail
