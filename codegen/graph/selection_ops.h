// A node of sort or topk stands for its values. Its indices are a node of their own, whose argument it is.
#pragma once

#include "codegen/graph/node.h"

namespace kiln::detail {

NodePtr indices_of(NodePtr ordering);

namespace sample_arguments {
inline constexpr std::size_t logits = 0, seed = 1, offset = 2, temperature = 3, top_k = 4, top_p = 5, min_p = 6;
}

}  // namespace kiln::detail
