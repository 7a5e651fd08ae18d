#include "codegen/graph/index_ops.h"

#include "core/shapes.h"
#include "core/text.h"
#include "kiln/error.h"

namespace kiln::detail {
namespace {

Dims at_least_1d(const Dims& shape) { return shape.empty() ? Dims{1} : shape; }

void require_integer_index(const Op& op, const Node& index) {
  if (kind_of(index.dtype) != Kind::integer)
    fail<TypeError>("{}: index is {}, but must have an integer dtype", op.name, index.dtype);
}

NodePtr build_gather(const Op& op, Arguments&& arguments, const Options& options) {
  const Node& input = *arguments[0];
  const Node& index = *arguments[1];
  require_integer_index(op, index);
  const IndexShapes shapes = index_shapes(op, input, index, options);
  Dims shape = op.addressing == Addressing::slices ? shapes.space : index.shape();
  if (op.addressing == Addressing::slices && input.shape().empty()) {
    if (shape[0] != 1)
      fail<ShapeError>("{}: input has no dimensions, so it takes one index, not {}", op.name, shape[0]);
    shape = Dims();
  }
  return std::make_shared<Node>(op, std::move(arguments), options, input.dtype, shape);
}

NodePtr build_scatter(const Op& op, Arguments&& arguments, const Options& options) {
  require_output(arguments[0].get(), op.name, op.parameters[0]);
  const Node& self = *arguments[0];
  const Node& source = *arguments[2];
  require_integer_index(op, *arguments[1]);
  source_shape(op, source, index_shapes(op, self, *arguments[1], options).space);
  require_storable(source, self.dtype, op.name, op.parameters[2]);
  return std::make_shared<Node>(op, std::move(arguments), options, self.dtype, Dims());
}

NodePtr build_index_fill(const Op& op, Arguments&& arguments, const Options& options) {
  if (!arguments[2]->shape().empty())
    fail<ShapeError>("{}: value has shape {}, but must be a number or have no dimensions", op.name,
                     arguments[2]->shape());
  return build_scatter(op, std::move(arguments), options);
}

NodePtr build_scatter_reduce(const Op& op, Arguments&& arguments, const Options& options) {
  if (!options.choice) fail<ValueError>("{}: reduce is missing", op.name);
  const std::string_view reduce = op.choices[*options.choice];
  if (kind_of(arguments[0]->dtype) == Kind::complex && (reduce == "amax" || reduce == "amin")) {
    fail<TypeError>("{}: {} is not defined for {}", op.name, reduce, arguments[0]->dtype);
  }
  return build_scatter(op, std::move(arguments), options);
}

constexpr Op gather_op(std::string_view name, Addressing addressing) {
  return {.name = name,
          .family = Family::gather,
          .parameters = {"input", "index"},
          .required = 2,
          .build = build_gather,
          .options = takes::bounds | (addressing == Addressing::flat ? 0 : takes::dim),
          .addressing = addressing,
          .counts_from_end = addressing == Addressing::flat};
}

constexpr Op scatter_op(std::string_view name, Addressing addressing, Combine combine = Combine::replace) {
  return {.name = name,
          .family = Family::scatter,
          .parameters = {"self", "index", "source"},
          .required = 3,
          .build = build_scatter,
          .options = takes::bounds | takes::dim,
          .addressing = addressing,
          .combine = combine};
}

constexpr Op index_fill_op() {
  Op op = scatter_op("index_fill_", Addressing::slices);
  op.parameters[2] = "value";
  op.build = build_index_fill;
  op.counts_from_end = true;
  return op;
}

constexpr Op scatter_reduce_op() {
  Op op = scatter_op("scatter_reduce_", Addressing::elements);
  op.build = build_scatter_reduce;
  op.choice_key = "reduce";
  op.choices = {"sum", "prod", "amax", "amin"};
  return op;
}

constexpr std::array index_table{
    gather_op("index_select", Addressing::slices),
    gather_op("gather", Addressing::elements),
    gather_op("take", Addressing::flat),
    index_fill_op(),
    scatter_op("index_copy_", Addressing::slices),
    scatter_op("index_add_", Addressing::slices, Combine::sum),
    scatter_op("scatter_", Addressing::elements),
    scatter_op("scatter_add_", Addressing::elements, Combine::sum),
    scatter_reduce_op(),
};

}  // namespace

std::span<const Op> index_ops() { return index_table; }

IndexShapes index_shapes(const Op& op, const Node& target, const Node& index, const Options& options) {
  IndexShapes shapes{.target = at_least_1d(target.shape()), .space = at_least_1d(index.shape())};
  if (op.addressing == Addressing::flat) return shapes;
  if (!options.dim) fail<ShapeError>("{}: dim is missing", op.name);
  shapes.dim = resolve_dim(*options.dim, shapes.target.size(), op.name);
  if (op.addressing == Addressing::slices) {
    if (shapes.space.size() != 1)
      fail<ShapeError>("{}: index has shape {}, but must have one dimension", op.name, index.shape());
    const std::int64_t count = shapes.space[0];
    shapes.space = shapes.target;
    shapes.space[shapes.dim] = count;
    count_elements(shapes.space, op.name);
    return shapes;
  }
  bool inside = shapes.space.size() == shapes.target.size();
  for (std::size_t d = 0; inside && d < shapes.space.size(); ++d)
    inside = d == shapes.dim || shapes.space[d] <= shapes.target[d];
  // As in PyTorch, an empty index does nothing, whatever its shape.
  if (!inside && count_elements(shapes.space, op.name) > 0) {
    fail<ShapeError>("{}: index has shape {}, but must have the rank of {} {} and be no larger outside dim {}", op.name,
                     index.shape(), op.parameters[0], target.shape(), shapes.dim);
  }
  if (!inside) {
    shapes.space = shapes.target;
    shapes.space[shapes.dim] = 0;
  }
  return shapes;
}

Dims source_shape(const Op& op, const Node& source, const Dims& space) {
  Dims shape = space;
  if (op.addressing == Addressing::elements && source.shape().size() == space.size()) {
    for (std::size_t d = 0; d < shape.size(); ++d) shape[d] = std::max(shape[d], source.shape()[d]);
  }
  if (!broadcasts_to(source.shape(), shape)) {
    fail<ShapeError>("{}: {} has shape {}, but the index asks for {}", op.name, op.parameters[2], source.shape(),
                     space);
  }
  return shape;
}

}  // namespace kiln::detail
