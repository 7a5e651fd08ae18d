// Lowers rand, randn and dropout. An element's place is a counter, so it goes wherever fusion takes the element.
#include "codegen/lower/expression.h"

namespace kiln::detail {

IrKernel lower_draw(const Sources& sources, const Node& draw, const View& out) {
  KernelBuilder builder(sources, draw.op->name);
  IrKernel& kernel = builder.kernel;
  const auto as_bits = [&](ValueId integer) { return builder.convert(integer, DType::u64); };
  const std::size_t seed = draw.arguments.size() - 2;
  ValueId value =
      kernel.call(draw.op->form == Form::normal ? "normal" : "uniform", DType::f32,
                  {as_bits(builder.value_of(draw.argument(seed))), as_bits(builder.value_of(draw.argument(seed + 1))),
                   kernel.load(counter_view(draw.shape()))},
                  draw.op->cost);
  if (draw.op->form == Form::dropout) {
    const DType type = compute_type(draw.dtype);
    value =
        kernel.call("dropout", type, {builder.as(draw.argument(0), type), builder.as(draw.argument(1), type), value});
  }
  return builder.finish(out.shape, value, out);
}

}  // namespace kiln::detail
