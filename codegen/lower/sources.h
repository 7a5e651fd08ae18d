// Where the nodes of a call are found in memory.
#pragma once

#include <unordered_map>

#include "codegen/graph/call.h"
#include "codegen/ir/kernel.h"

namespace kiln::detail {

struct Sources {
  const Call& call;
  std::unordered_map<const Node*, View> computed = {};  // By earlier kernels.

  // Of a tensor, or of a node that is computed.
  [[nodiscard]] View view_of(const Node& node) const;
  // Throws ValueError if the tensor may overlap itself.
  [[nodiscard]] View output(const Node& tensor, std::string_view argument) const;
  [[nodiscard]] Bounds bounds_of(const Node& node) const { return node.options.bounds.value_or(call.bounds()); }
};

// One for each family of op that is not pointwise. Its arguments are in memory, or can be computed from what is.
IrKernel lower_gather(const Sources& sources, const Node& gather, const View& out);
IrKernel lower_scatter(const Sources& sources, const Node& scatter);
IrKernel lower_row_op(const Sources& sources, const Node& node, const View& out);
IrKernel lower_user_kernel(const Sources& sources, const Node& call, std::vector<NumberCheck>& checks);

}  // namespace kiln::detail
