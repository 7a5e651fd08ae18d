// Lowers gathers and scatters. The index moves the loads of one, and the store of the other.
#include "codegen/graph/index_ops.h"
#include "codegen/lower/expression.h"

namespace kiln::detail {
namespace {

KernelIndex index_of(const Sources& sources, const Node& node, const IndexShapes& shapes) {
  const Op& op = *node.op;
  const bool is_flat = op.addressing == Addressing::flat;
  KernelIndex index{.view = sources.view_of(node.argument(1)),
                    .dim = is_flat ? std::nullopt : std::optional(shapes.dim),
                    .size = is_flat ? count_elements(shapes.target, op.name) : shapes.target[shapes.dim],
                    .bounds = sources.bounds_of(node)};
  index.counts_from_end = op.counts_from_end && index.bounds == Bounds::check;
  if (index.view.empty()) {
    // Its own shape may be any.
    index.view = View{index.view.place, index.view.address, index.view.dtype}.broadcast_to(shapes.space);
  } else if (op.addressing == Addressing::slices) {
    DimSet others((std::uint64_t{1} << shapes.space.size()) - 1);
    index.view = index.view.unsqueezed(shapes.space.size(), others.reset(shapes.dim));
  }
  return index;
}

}  // namespace

IrKernel lower_gather(const Sources& sources, const Node& gather, const View& out) {
  const Node& input = gather.argument(0);
  const IndexShapes shapes = index_shapes(*gather.op, input, gather.argument(1), gather.options);
  KernelBuilder builder(sources, gather.op->name);
  const KernelIndex& index = builder.kernel.index.emplace(index_of(sources, gather, shapes));
  const ValueId result =
      input.dtype == out.dtype ? builder.to_store(input, out.dtype) : builder.as(input, compute_type(input.dtype));
  for (ViewAccess& load : builder.kernel.loads) {
    load = {load.view.broadcast_to(shapes.target), Mapping::indexed};
    // The output may broadcast a dimension of which the index takes only the first place.
    for (std::size_t d = 0; index.dim && d < shapes.space.size(); ++d) {
      if (d != index.dim) load.view.shape[d] = shapes.space[d];
    }
  }
  Dims domain(out.shape);
  if (!out.empty() && broadcast_into(domain, shapes.space)) return builder.finish(domain, result, out);
  const IntList nothing(shapes.space.size(), 0);
  return builder.finish(nothing, result, {out.place, out.address, out.dtype, nothing, nothing});
}

bool is_ordered_scatter(const Sources& sources, const Node& scatter) {
  const bool copies = !scatter.options.choice && scatter.op->combine == Combine::replace;
  const bool order_shows =
      copies ? !scatter.argument(2).shape().empty() : kind_of(scatter.argument(0).dtype) >= Kind::floating;
  return sources.call.is_deterministic() && order_shows;
}

IrKernel lower_scatter(const Sources& sources, const Node& scatter) {
  const Op& op = *scatter.op;
  const Node& source = scatter.argument(2);
  const View self = sources.output(scatter.argument(0), op.parameters[0]);
  const IndexShapes shapes = index_shapes(op, scatter.argument(0), scatter.argument(1), scatter.options);
  KernelBuilder builder(sources, op.name);
  builder.kernel.index = index_of(sources, scatter, shapes);
  builder.kernel.flag = FlagUse::obeys;
  builder.kernel.program.combine =
      scatter.options.choice ? static_cast<Combine>(*scatter.options.choice + 1) : op.combine;
  const bool is_ordered = is_ordered_scatter(sources, scatter);
  const ValueId result = is_ordered && builder.kernel.program.combine != Combine::replace
                             ? builder.as(source, compute_type(self.dtype))
                             : builder.to_store(source, self.dtype);
  // The source may be larger than the index.
  for (ViewAccess& load : builder.kernel.loads) {
    load.view = load.view.broadcast_to(source_shape(op, source, shapes.space));
    load.view.shape.assign(shapes.space.begin(), shapes.space.end());
    if (is_ordered) load.mapping = Mapping::indexed;
  }
  return builder.finish(shapes.space, result, self.broadcast_to(shapes.target), Mapping::indexed);
}

}  // namespace kiln::detail
