#include "codegen/lower/body_calls.h"

namespace kiln::detail {

View BodyCalls::add_buffer(const Node& node, DType dtype, Ints shape) {
  View view = pipeline_.add_buffer(dtype, shape);
  Buffer& buffer = pipeline_.buffers.back();
  buffer.op = node.op->name;
  buffer.why = "a sort or selection fuses only with what it reads";
  buffer.stays = true;
  return view;
}

NodePtr BodyCalls::stand_in(const View& view) {
  static constexpr Op in_memory{.name = "scratch", .family = Family::view};
  const NodePtr& node =
      stand_ins_.emplace_back(std::make_shared<Node>(in_memory, Arguments(), Options(), view.dtype, Dims(view.shape)));
  sources_.computed.emplace(node.get(), view);
  return node;
}

void BodyCalls::call(KernelText text, Arguments&& arguments, const Options& options) {
  static constexpr Op kernel{.name = "kernel", .family = Family::kernel};
  Node node(kernel, std::move(arguments), options, DType::boolean, Dims());
  node.definition = std::make_shared<const Definition>(std::move(text));
  pipeline_.kernels.push_back(lower_user_kernel(sources_, node, pipeline_.number_checks));
}

View lines_as_tensor(const View& matrix, Ints shape, std::size_t dim) {
  const Dims lines = reduced_shape(shape, DimSet(std::uint64_t{1} << dim), true);
  View view{matrix.place, matrix.address, matrix.dtype, IntList(lines.begin(), lines.end())};
  for (const std::int64_t stride : row_major_strides(lines)) view.strides.push_back(stride * matrix.strides[0]);
  view.shape[dim] = matrix.shape[1];
  view.strides[dim] = matrix.strides[1];
  return view.broadcast_to(view.shape);
}

}  // namespace kiln::detail
