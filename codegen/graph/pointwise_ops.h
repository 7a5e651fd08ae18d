// What lowering needs to know of pointwise nodes.
#pragma once

#include "codegen/graph/node.h"
#include "core/number.h"

namespace kiln::detail {

// How argument `i` of a pointwise op reaches the kernel, if it is a number.
NumberForm form_of_number(const Op& op, std::size_t i, DType operand_dtype, const Node& other_operand);

// As Op::cost, in the node's own compute type.
int cost_of(const Node& node);

}  // namespace kiln::detail
