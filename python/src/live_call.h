// A call on its operands as they are now. An Expr or a kiln.Tensor may be older than the memory of a PyTorch tensor in
// it.
#pragma once

#include <optional>
#include <string_view>

#include "codegen/graph/call.h"
#include "python/src/placement.h"

namespace kiln::python {

class LiveCall {
 public:
  // Only looking at values drops no gradient.
  enum class Purpose : std::uint8_t { compute, look };

  // `op` is for messages, where the root's name won't do. Throws ValueError for a tensor that has changed by more than
  // its address or has no memory, and where autograd or a tracer would miss the call.
  LiveCall(detail::NodePtr root, const Target& target, std::string_view op = {}, Purpose purpose = Purpose::compute);

  [[nodiscard]] const detail::NodePtr& root() const { return root_; }
  [[nodiscard]] const detail::Call& call() const { return *call_; }

  // Tells autograd of the tensors that the root writes.
  void announce_writes() const;

 private:
  detail::NodePtr root_;
  std::optional<detail::Call> call_;
};

}  // namespace kiln::python
