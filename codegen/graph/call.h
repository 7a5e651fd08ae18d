// A call, with its tensors and numbers gathered from the graph.
#pragma once

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/SmallVector.h>

#include <cstdint>
#include <span>
#include <string_view>

#include "codegen/graph/node.h"

namespace kiln::detail {

// The graph must outlive it.
class Call {
 public:
  // The modes are the context's. Throws ValueError for a graph that is past the limits.
  Call(const Node& root, Bounds bounds, bool deterministic = false);

  [[nodiscard]] const Node& root() const { return root_; }
  [[nodiscard]] Bounds bounds() const { return bounds_; }
  [[nodiscard]] bool is_deterministic() const { return is_deterministic_; }
  // For messages.
  [[nodiscard]] std::string_view name() const;

  // Each view once, however many leaves hold it. But a list has one for each leaf.
  [[nodiscard]] std::span<const TensorData* const> tensors() const { return tensors_; }
  [[nodiscard]] std::span<const Number* const> numbers() const { return numbers_; }
  [[nodiscard]] std::span<const Node* const> tensor_leaves() const { return tensor_leaves_; }
  // A leaf's place in one of those lists.
  [[nodiscard]] std::uint32_t slot_of(const Node& leaf) const { return seen_.lookup(&leaf); }

  // All that a plan depends on: ops, dtypes, layouts, alignment and overlap, but no address and no number's value.
  // Calls with one fingerprint can share a plan.
  [[nodiscard]] std::span<const std::uint64_t> fingerprint() const { return fingerprint_; }

 private:
  void visit(const Node* node);
  std::uint32_t add_tensor(const TensorData& tensor);
  void add_layout(const TensorData& tensor);
  void add_overlaps_in_list();
  void add_options(const Node& node);
  void add_constants(const Node& kernel);

  const Node& root_;
  Bounds bounds_;
  bool is_deterministic_;
  llvm::SmallVector<const TensorData*, 8> tensors_;
  llvm::SmallVector<const Number*, 8> numbers_;
  llvm::SmallVector<std::uint64_t, 96> fingerprint_;
  llvm::SmallDenseMap<const Node*, std::uint32_t, 16> seen_;
  llvm::SmallVector<const Node*, 8> tensor_leaves_;
  std::uint32_t ops_ = 0;
};

// A plan may look at this many of the low bits of an address.
inline constexpr std::uintptr_t known_alignment = 32;

}  // namespace kiln::detail
