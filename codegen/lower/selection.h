// Lowers sort, topk and sample, as calls of kernels that are written like a user's.
#pragma once

#include <deque>

#include "codegen/lower/sources.h"

namespace kiln::detail {

class SelectionLowering {
 public:
  SelectionLowering(Sources& sources, Pipeline& pipeline) : sources_(sources), pipeline_(pipeline) {}

  void sample(const Node& node, const View& tokens);

  // Whether one kernel can rank the rows of a sort or topk. If not, they are copied and merged.
  static bool ranks_at_once(const Node& node);
  // Of the two outputs, one may be left out.
  void rank(const Node& node, const std::optional<View>& values, const std::optional<View>& indices);
  // `rows` is a dense copy of the input, as a matrix of its rows. The results are dense too, and have k columns.
  View merged_indices(const Node& node, const View& rows);
  View picked(const Node& node, const View& rows, const View& indices);

  // Scratch that fusion leaves alone.
  View add_buffer(const Node& node, DType dtype, Ints shape);

 private:
  NodePtr stand_in(const View& view);
  void call(KernelText text, Arguments&& arguments, const Options& options = {});

  Sources& sources_;
  Pipeline& pipeline_;
  std::deque<NodePtr> stand_ins_;
};

}  // namespace kiln::detail
