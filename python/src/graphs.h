// kiln.Graph. The context comes first, so that its stream outlives the graph.
#pragma once

#include "python/src/placement.h"

namespace kiln::python {

struct GraphObject {
  ContextObject context;
  Graph graph;
};

}  // namespace kiln::python
