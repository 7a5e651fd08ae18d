// Where the nodes of a call are found in memory.
#pragma once

#include <unordered_map>

#include "codegen/graph/call.h"
#include "codegen/ir/kernel.h"

namespace kiln::detail {

struct Sources {
  const Call& call;
  std::unordered_map<const Node*, View> computed = {};  // By earlier kernels.

  [[nodiscard]] bool has(const Node& node) const { return node.is(Family::tensor) || computed.contains(&node); }
  [[nodiscard]] View view_of(const Node& node) const;
  // Throws ValueError if the tensor may overlap itself.
  [[nodiscard]] View output(const Node& tensor, std::string_view argument) const;
  // Throws ValueError if those outputs, which have names, may overlap themselves or each other.
  void require_apart(const std::vector<std::pair<std::string, const Node*>>& outputs) const;
  [[nodiscard]] Bounds bounds_of(const Node& node) const { return node.options.bounds.value_or(call.bounds()); }
};

// One for each family of op that is not pointwise. Its arguments are in memory, or can be computed from what is.
IrKernel lower_map(const Sources& sources, const Node& value, const View& out);
IrKernel lower_gather(const Sources& sources, const Node& gather, const View& out);
IrKernel lower_scatter(const Sources& sources, const Node& scatter);
IrKernel lower_row_op(const Sources& sources, const Node& node, const View& out);
IrKernel lower_range(const Sources& sources, const Node& range, const View& out);
IrKernel lower_draw(const Sources& sources, const Node& draw, const View& out);
IrKernel lower_join(const Sources& sources, const Node& join, const View& out);
IrKernel lower_user_kernel(const Sources& sources, const Node& call, std::vector<NumberCheck>& checks);

// Whether it must take equal indices in order. It then needs its runs.
bool is_ordered_scatter(const Sources& sources, const Node& scatter);

// A view takes no kernel.
View viewed(const View& input, const Node& view);

// What holds the node's value in scratch, with no rounding.
inline DType scratch_type(const Node& node) { return node.is_exact ? node.dtype : compute_type(node.dtype); }

}  // namespace kiln::detail
