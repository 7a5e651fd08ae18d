// Lets a built-in op be lowered as calls of kernels that are written like a user's.
#pragma once

#include <deque>

#include "codegen/lower/sources.h"

namespace kiln::detail {

class BodyCalls {
 public:
  BodyCalls(Sources& sources, Pipeline& pipeline) : sources_(sources), pipeline_(pipeline) {}

  // Scratch that fusion leaves alone.
  View add_buffer(const Node& node, DType dtype, Ints shape);
  // An argument that is that view.
  NodePtr stand_in(const View& view);
  void call(KernelText text, Arguments&& arguments, const Options& options = {});

 protected:
  Sources& sources_;
  Pipeline& pipeline_;

 private:
  std::deque<NodePtr> stand_ins_;
};

// A dense matrix with a row for each line of `shape` along `dim`, as a view of that shape.
View lines_as_tensor(const View& matrix, Ints shape, std::size_t dim);

}  // namespace kiln::detail
