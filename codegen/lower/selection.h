// Lowers sort, topk and sample, as calls of kernels that are written like a user's.
#pragma once

#include <deque>

#include "codegen/lower/cuts.h"
#include "codegen/lower/sources.h"

namespace kiln::detail {

class SelectionLowering {
 public:
  SelectionLowering(const Node& root, const Cuts& cuts, bool is_general, Sources& sources, Pipeline& pipeline)
      : root_(root), cuts_(cuts), is_general_(is_general), sources_(sources), pipeline_(pipeline) {}

  // Runs a selection, if that is yet to be done. Each of its results is then in its output, or else in scratch.
  void lower(const Node& part);

 private:
  void sample(const Node& node, const View& tokens);
  // Of the two outputs, one may be left out.
  void rank(const Node& node, const std::optional<View>& values, const std::optional<View>& indices);
  void select_by_merging(const Node& node, const Parts& parts);
  // `rows` is a dense copy of the input, as a matrix of its rows. The results are dense too, and have k columns.
  View merged_indices(const Node& node, const View& rows);
  View picked(const Node& node, const View& rows, const View& indices);

  View destination_of(const std::vector<const Node*>& nodes);
  // Scratch that fusion leaves alone.
  View add_buffer(const Node& node, DType dtype, Ints shape);
  NodePtr stand_in(const View& view);
  void call(KernelText text, Arguments&& arguments, const Options& options = {});

  const Node& root_;
  const Cuts& cuts_;
  bool is_general_;
  Sources& sources_;
  Pipeline& pipeline_;
  llvm::DenseSet<const Node*> selected_;
  std::deque<NodePtr> stand_ins_;
};

}  // namespace kiln::detail
