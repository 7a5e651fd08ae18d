// Works out single results of row workloads on the host.
#pragma once

#include <vector>

#include "codegen/graph/node.h"
#include "kiln/context.h"

namespace kiln::bench {

// One element of an output, and what it may hold: more than one value where duplicate indices race.
struct Sample {
  Tensor element;
  std::vector<double> allowed;
  double terms = 1;  // How many roundings it has seen.
};

// The element that a tensor broadcasts to that place.
Tensor element_at(const Tensor& tensor, const Dims& place);

// The input whose rows the call takes, or null for a call of another family.
const detail::Node* row_input(const detail::Node& call);

// The results at a place in that input.
std::vector<Sample> row_samples_at(const Context& context, const detail::Node& call, const Dims& place);

}  // namespace kiln::bench
