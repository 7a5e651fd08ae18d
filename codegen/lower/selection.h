// Lowers sort, topk and sample.
#pragma once

#include "codegen/lower/body_calls.h"
#include "codegen/lower/cuts.h"

namespace kiln::detail {

class SelectionLowering : public BodyCalls {
 public:
  SelectionLowering(const Node& root, const Cuts& cuts, bool is_general, Sources& sources, Pipeline& pipeline)
      : BodyCalls(sources, pipeline), root_(root), cuts_(cuts), is_general_(is_general) {}

  // Runs a selection, if that is yet to be done. Each of its results is then in its output, or else in scratch.
  void lower(const Node& part);
  // For each row of a dense matrix, the places of its elements in a stable sort.
  View ascending_order(const View& rows);

 private:
  void sample(const Node& node, const View& tokens);
  // Of the two outputs, one may be left out.
  void rank(const Node& node, const std::optional<View>& values, const std::optional<View>& indices);
  void select_by_merging(const Node& node, const Parts& parts);
  // `rows` is a dense copy of the input, as a matrix of its rows. The results are dense too, and have k columns.
  View merged_indices(const Node& node, const View& rows);
  View picked(const Node& node, const View& rows, const View& indices);

  View destination_of(const std::vector<const Node*>& nodes);

  const Node& root_;
  const Cuts& cuts_;
  bool is_general_;
  llvm::DenseSet<const Node*> selected_;
};

}  // namespace kiln::detail
