// Lowers views, cat and arange.
#include <algorithm>

#include "codegen/ir/rewrite.h"
#include "codegen/lower/expression.h"
#include "core/access.h"

namespace kiln::detail {

View viewed(const View& input, const Node& view) {
  // Of bytes, so that its address counts elements.
  constexpr std::uintptr_t origin = std::uintptr_t{1} << 63;
  const Tensor stand_in = make_tensor(
      {.address = origin, .dtype = DType::u8, .shape = input.shape, .strides = input.strides}, view.op->name);
  const Tensor seen = view.op->view(stand_in, view.options.integers);
  const Dims& strides = seen.strides();
  View result{input.place,
              input.address,
              input.dtype,
              {seen.shape().begin(), seen.shape().end()},
              {strides.begin(), strides.end()}};
  if (result.empty()) std::ranges::fill(result.strides, 0);
  result.advance(static_cast<std::int64_t>(Access::data(seen).address - origin));
  return result.broadcast_to(result.shape);
}

IrKernel lower_range(const Sources& sources, const Node& range, const View& out) {
  KernelBuilder builder(sources, range.op->name);
  IrKernel& kernel = builder.kernel;
  const DType type = range.dtype == DType::f32 ? DType::f64 : range.dtype;
  const ValueId count = kernel.convert(kernel.load(counter_view(range.shape())), type);
  const ValueId steps = kernel.call("mul", type, {count, builder.as(range.argument(2), type)});
  const ValueId value = kernel.call("add", type, {builder.as(range.argument(0), type), steps}, 8);
  return builder.finish(out.shape, kernel.convert(value, range.dtype), out);
}

// Each element looks itself up in every input, and keeps the one that it lies in.
IrKernel lower_join(const Sources& sources, const Node& join, const View& out) {
  IrKernel kernel{.name = join.op->name, .domain = out.shape};
  const auto dim = static_cast<std::size_t>(*join.options.dim);
  const DType type = scratch_type(join);
  llvm::SmallVector<ValueId, 6> indices;
  for (std::size_t d = 0; d < join.shape().size(); ++d)
    indices.push_back(kernel.load(coordinate_view(join.shape(), d)));
  const ValueId coordinate = indices[dim];
  ValueId result = kernel.convert(kernel.lookup(sources.view_of(join.argument(0)), indices), type);
  std::int64_t start = 0;
  for (std::size_t i = 1; i < join.arguments.size(); ++i) {
    start += join.argument(i - 1).shape()[dim];
    // As a product, the compiler sees that an aligned start keeps a vector's elements together.
    const std::int64_t unit = start % 16 == 0 ? 16 : start % 8 == 0 ? 8 : start % 4 == 0 ? 4 : 1;
    const ValueId first = kernel.call(
        "mul", DType::i64, {kernel.fixed(start / unit), kernel.literal(static_cast<std::uint32_t>(unit), DType::i64)});
    indices[dim] = kernel.call("sub", DType::i64, {coordinate, first});
    const ValueId value = kernel.convert(kernel.lookup(sources.view_of(join.argument(i)), indices), type);
    result = kernel.call("where", type, {kernel.call("lt", DType::boolean, {coordinate, first}), result, value}, 4);
  }
  kernel.store(result, out);
  return simplified(kernel);
}

}  // namespace kiln::detail
