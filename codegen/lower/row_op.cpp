// Lowers the built-in reductions, norms and scans.
#include "codegen/lower/expression.h"

namespace kiln::detail {
namespace {

class RowOpLowering {
  using Code = Instruction::Code;

 public:
  RowOpLowering(KernelBuilder& builder, const Node& node)
      : builder_(builder),
        kernel_(builder.kernel),
        node_(node),
        input_(builder.value_of(node.argument(0))),
        type_(compute_type(node.dtype)) {}

  ValueId result() {
    const Op& op = *node_.op;
    if (node_.is(Family::scan)) {
      return kernel_.program.add(
          {Code::scan, type_, op.name, {builder_.convert(input_, type_)}, static_cast<std::uint32_t>(op.combine)});
    }
    const ValueId x = builder_.convert(input_, compute_type(node_.operand_dtype));
    switch (op.form) {
      case Form::count_nonzero:
        return reduce("sum", kernel_.call("ne", DType::boolean, {x, kernel_.literal(0, builder_.type_of(x))}));
      case Form::variance: return spread(x, "variance", "add");
      case Form::deviation: return spread(x, "deviation", "hypot");
      case Form::softmax:
      case Form::log_softmax: return softmax(x);
      case Form::layer_norm: return with(2, "add", with(1, "mul", layer_norm(x)));
      case Form::rms_norm: return with(1, "mul", scaled(x, summarize("squares_of", x)));
      default: return reduce(op.name, x);
    }
  }

 private:
  ValueId call(std::string_view function, llvm::ArrayRef<ValueId> arguments) {
    return kernel_.call(function, type_, arguments);
  }
  ValueId reduce(std::string_view reducer, ValueId value) {
    return kernel_.program.add({Code::reduce, type_, reducer, {value}});
  }
  ValueId summarize(std::string_view reducer, ValueId value) {
    const DType range = is_small_float(builder_.type_of(input_)) ? builder_.type_of(input_) : type_;
    return kernel_.program.add({Code::summarize, range, reducer, {value}});
  }

  // Applies an argument that may be left out.
  ValueId with(std::size_t i, std::string_view function, ValueId value) {
    return node_.arguments[i] ? call(function, {value, builder_.as(node_.argument(i), type_)}) : value;
  }

  // Only plain values of the row go into an element's result, so that another kernel can compute it from them.
  ValueId scaled(ValueId distance, ValueId statistics) {
    const ValueId eps = builder_.as(*node_.arguments.back(), type_);
    return call("mul",
                {call("mul", {distance, call("scale_of", {statistics, eps})}), call("factor_of", {statistics, eps})});
  }

  ValueId layer_norm(ValueId x) {
    const ValueId statistics = summarize("spread_of", x);
    const ValueId from_origin = call("quarter_beyond", {x, call("origin_of", {statistics})});
    return scaled(call("sub", {from_origin, call("mean_of", {statistics})}), statistics);
  }

  ValueId spread(ValueId x, std::string_view measure, std::string_view join_parts) {
    const ValueId correction = builder_.as(node_.argument(1), DType::f64);
    const auto of = [&](ValueId real) { return call(measure, {summarize("spread_of", real), correction}); };
    if (kind_of(node_.operand_dtype) != Kind::complex) return of(x);
    return call(join_parts, {of(call("real", {x})), of(call("imag", {x}))});
  }

  ValueId softmax(ValueId x) {
    const ValueId powers = summarize("powers_of", x);
    const ValueId below = call("sub", {x, call("largest_of", {powers})});
    const ValueId total = call("total_of", {powers});
    return node_.op->form == Form::softmax ? call("mul", {call("exp", {below}), call("reciprocal", {total})})
                                           : call("sub", {below, call("log", {total})});
  }

  KernelBuilder& builder_;
  IrKernel& kernel_;
  const Node& node_;
  ValueId input_;
  DType type_;
};

}  // namespace

IrKernel lower_row_op(const Sources& sources, const Node& node, const View& out) {
  KernelBuilder builder(sources, node.op->name);
  const ValueId result = RowOpLowering(builder, node).result();
  const Dims& domain = node.argument(0).shape();
  const DimSet dims = row_dims(node);
  builder.kernel.row_dims = dims;
  builder.kernel.program.instructions[result].cost += node.op->cost;
  // The output may have further dimensions of size 1.
  View view = out;
  view.shape.erase(view.shape.begin(), view.shape.end() - node.shape().size());
  view.strides.erase(view.strides.begin(), view.strides.end() - node.shape().size());
  const bool reduces = (node.op->options & takes::dims) != 0;
  return builder.finish(domain, result, view.unsqueezed(domain.size(), dims),
                        reduces ? Mapping::row : Mapping::element);
}

}  // namespace kiln::detail
