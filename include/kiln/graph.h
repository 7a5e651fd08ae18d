#pragma once

#include <memory>
#include <utility>

#include "kiln/api.h"

namespace kiln {

namespace detail {
struct Access;
class GraphState;
}  // namespace detail

/// Calls that Context::capture has recorded. A cheap shared handle, which keeps its context, the calls' tensors and its
/// own scratch. It may be dropped while it runs.
class KILN_API Graph {
 public:
  Graph(const Graph&) = default;
  ~Graph() = default;
  Graph& operator=(const Graph&) & = default;

  /// Queues the calls on the context's stream, with the addresses, sizes and numbers that they had. Throws as a call of
  /// that context does, and DeviceError during a capture.
  void launch() const;

 private:
  friend struct detail::Access;

  explicit Graph(std::shared_ptr<detail::GraphState> state) : state_(std::move(state)) {}

  std::shared_ptr<detail::GraphState> state_;
};

}  // namespace kiln
