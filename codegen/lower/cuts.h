// Where a graph is cut into kernels at first. Each op then belongs to one kernel, and fusion may join those.
#pragma once

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/DenseSet.h>

#include <string_view>
#include <vector>

#include "codegen/graph/node.h"

namespace kiln::detail {

struct Cut {
  const Node* node;
  std::string_view why_it_stays;  // Empty if it need not.
};

// What a call uses of a sort or topk.
struct Parts {
  bool has_values = false;
  std::vector<const Node*> indices;
};

struct Cuts {
  std::vector<Cut> in_memory;                   // Each after all that it reads.
  llvm::DenseSet<const Node*> joins_by_pieces;  // A kernel for each input writes its part of the result.
  llvm::DenseMap<const Node*, Parts> parts;
};

// For general kernels, they depend on no size.
Cuts find_cuts(const Node& root, bool is_general);

}  // namespace kiln::detail
