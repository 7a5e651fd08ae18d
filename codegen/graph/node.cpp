#include "codegen/graph/node.h"

#include <algorithm>

#include "codegen/graph/definition.h"
#include "core/number.h"
#include "core/text.h"
#include "kiln/error.h"

namespace kiln {
namespace detail {
namespace {

constexpr Op tensor_op{.name = "tensor", .family = Family::tensor};
constexpr Op number_op{.name = "number", .family = Family::number};

// A u64 that i64 can hold is just an integer, whatever C++ type it came in.
Number canonical(const Number& number) {
  const auto* wide = std::get_if<std::uint64_t>(&number);
  return wide != nullptr && *wide <= INT64_MAX ? Number(static_cast<std::int64_t>(*wide)) : number;
}

bool keeps_values(const Node& node) {
  if (node.op->form == Form::cast) return true;
  const bool selects = node.op->typing == Typing::selected;
  if (!selects &&
      (set_of(node.op->family) & set_of(Family::view, Family::join, Family::gather, Family::selection)) == 0)
    return false;
  return std::ranges::all_of(node.arguments, [&](const NodePtr& argument) {
    return kind_of(argument->dtype) != Kind::floating || (argument->is_exact && argument->dtype == node.dtype);
  });
}

// Only an op that moves its argument takes the dtype of a block-scaled format as it is.
void widen(const Op& op, std::size_t place, NodePtr& argument) {
  if (op.form == Form::cast || op.family == Family::view || op.family == Family::assign) return;
  if (place == 0 && op.writes() && is_nibble(argument->dtype)) {
    fail<TypeError>("{}: {} is {}, whose elements can't be written singly; write whole bytes through view(DType::u8)",
                    op.name, op.parameters[0], argument->dtype);
  }
  if (place == 0 && (op.writes() || op.family == Family::gather)) return;
  Options cast;
  cast.dtype = arithmetic_type(argument->dtype);
  argument = build(find_op("cast"), arguments_of(std::move(argument)), cast);
}

}  // namespace

Node::Node(const Tensor& tensor)
    : op(&tensor_op), dtype(Access::data(tensor).dtype), operand_dtype(dtype), payload_(tensor) {}

Node::Node(const Number& number)
    : op(&number_op), dtype(weak_dtype(canonical(number))), operand_dtype(dtype), payload_(canonical(number)) {}

Node::Node(const Op& op, Arguments&& arguments, const Options& options, DType dtype, const Dims& shape)
    : op(&op), dtype(dtype), operand_dtype(dtype), arguments(std::move(arguments)), options(options), payload_(shape) {
  for (const NodePtr& argument : this->arguments) depth = std::max(depth, argument ? argument->depth : 0);
  is_exact = !is_small_float(dtype) || keeps_values(*this);
  if (!op.writes() && ++depth > max_nodes) {
    fail<ValueError>("{}: the expression has more than {} ops, which is the limit; eval() part of it", op.name,
                     max_nodes);
  }
}

const Dims& Node::shape() const {
  if (const auto* shape = std::get_if<Dims>(&payload_)) return *shape;
  if (const auto* held = std::get_if<Tensor>(&payload_)) return Access::data(*held).shape;
  static const Dims no_dimensions;
  return no_dimensions;
}

Strength Node::strength() const {
  return is(Family::number) ? Strength::number : shape().empty() ? Strength::zero_dim : Strength::tensor;
}

bool Node::writes_argument(std::size_t i) const {
  if (definition) return definition->parameter(i).role != Role::in;
  return is(Family::assign) ? i % 2 == 0 : op->writes() && i == 0;
}

void require_values(const Op& op, llvm::ArrayRef<NodePtr> arguments) {
  const bool takes_any_number = op.family == Family::join;
  const auto name_of_argument = [&](std::size_t i) {
    return takes_any_number ? text("input {}", i) : std::string(op.parameters[i]);
  };
  for (std::size_t i = 0; i < (takes_any_number ? arguments.size() : op.required); ++i) {
    if (!arguments[i]) fail<TypeError>("{}: {} is missing", op.name, name_of_argument(i));
  }
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i] && arguments[i]->op->writes()) {
      fail<TypeError>("{}: {} is a call of {}, which has no value", op.name, name_of_argument(i),
                      arguments[i]->op->name);
    }
  }
}

NodePtr build(const Op& op, Arguments&& arguments, const Options& options) {
  const std::size_t arity = op.family == Family::join ? arguments.size() : op.arity();
  if (arity == 0) fail<TypeError>("{}: the list of inputs is empty", op.name);
  if (arguments.size() > arity) {
    fail<TypeError>("{}: was given {} arguments, but takes only: {}", op.name, arguments.size(),
                    joined({op.parameters.begin(), op.parameters.begin() + arity}));
  }
  arguments.resize(arity);
  require_values(op, arguments);
  if (options.bounds) bounds_name(*options.bounds);
  for (std::size_t i = 0; i < arity; ++i) {
    if (arguments[i] && arithmetic_type(arguments[i]->dtype) != arguments[i]->dtype) widen(op, i, arguments[i]);
  }
  return op.build(op, std::move(arguments), options);
}

void require_output(const Node* node, std::string_view op, std::string_view argument) {
  if (node == nullptr || !node->is(Family::tensor))
    fail<TypeError>("{}: {} is written, so it must be a tensor", op, argument);
  if (Access::data(node->tensor()).read_only) {
    fail<ValueError>("{}: {} came from a const pointer or a read-only array, so it can't be written", op, argument);
  }
}

void require_storable(const Node& value, DType dtype, std::string_view op, std::string_view argument) {
  if (value.is(Family::number)) {
    require_fit(value.number(), dtype, op, argument);
  } else if (kind_of(value.dtype) > kind_of(dtype)) {
    fail<TypeError>("{}: {} is {}, which can't be stored as {} without kiln::cast", op, argument, value.dtype, dtype);
  }
}

}  // namespace detail

Expr::Expr(const Tensor& tensor) : node_(detail::leaf(tensor)) {}
std::shared_ptr<const detail::Node> Expr::hold(const detail::Number& number) { return detail::leaf(number); }
DType Expr::dtype() const noexcept { return node_->dtype; }
const Dims& Expr::shape() const noexcept { return node_->shape(); }

}  // namespace kiln
