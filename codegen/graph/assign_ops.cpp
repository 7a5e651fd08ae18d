// The ops that write a pointwise result into a tensor.
#include "codegen/graph/node.h"
#include "core/shapes.h"
#include "core/text.h"
#include "kiln/error.h"

namespace kiln::detail {
namespace {

// The first argument is written, and the last is the value.
void check_assignment(const Op& op, llvm::ArrayRef<NodePtr> arguments) {
  require_output(arguments[0].get(), op.name, op.parameters[0]);
  const Node& out = *arguments[0];
  for (std::size_t i = 1; i < arguments.size(); ++i) {
    if (broadcasts_to(arguments[i]->shape(), out.shape())) continue;
    fail<ShapeError>("{}: {} has shape {}, which does not broadcast to {} {}", op.name, op.parameters[i],
                     arguments[i]->shape(), op.parameters[0], out.shape());
  }
  require_storable(*arguments.back(), out.dtype, op.name, "value");
}

NodePtr build_assign(const Op& op, Arguments&& arguments, const Options& options) {
  check_assignment(op, arguments);
  const DType dtype = arguments[0]->dtype;
  return std::make_shared<Node>(op, std::move(arguments), options, dtype, Dims());
}

NodePtr build_masked_fill(const Op& op, Arguments&& arguments, const Options& options) {
  if (arguments[1]->dtype != DType::boolean)
    fail<TypeError>("{}: mask is {}, but must be bool", op.name, arguments[1]->dtype);
  return build_assign(op, std::move(arguments), options);
}

constexpr std::array assign_table{
    Op{.name = "assign",
       .family = Family::assign,
       .parameters = {"out", "value"},
       .required = 2,
       .build = build_assign},
    Op{.name = "masked_fill_",
       .family = Family::masked_fill,
       .parameters = {"self", "mask", "value"},
       .required = 3,
       .build = build_masked_fill},
};

}  // namespace

std::span<const Op> assign_ops() { return assign_table; }

NodePtr build_assignments(Arguments&& pairs) {
  const Op& op = assign_table[0];
  if (pairs.size() == 2) return build(op, std::move(pairs));
  if (pairs.empty() || pairs.size() > 2 * max_operands)
    fail<ValueError>("{}: a call has from 1 to {} outputs, not {}", op.name, max_operands, pairs.size() / 2);
  for (std::size_t i = 0; i < pairs.size(); i += 2) {
    // Each is checked as if it were alone, but for its name.
    const std::string name = text("{}, pair {}", op.name, i / 2);
    Op named = op;
    named.name = name;
    const llvm::ArrayRef<NodePtr> pair(&pairs[i], 2);
    require_values(named, pair);
    check_assignment(named, pair);
  }
  const DType dtype = pairs[0]->dtype;
  return std::make_shared<Node>(op, std::move(pairs), Options(), dtype, Dims());
}

}  // namespace kiln::detail
