#include "runtime/graph.h"

#include <llvm/ADT/ScopeExit.h>

#include "runtime/fault_inbox.h"

namespace kiln {
namespace detail {
namespace {

constinit thread_local GraphState* graph_of_this_thread = nullptr;

}  // namespace

GraphState::GraphState(std::shared_ptr<ContextState> context, const std::function<void()>& calls)
    : context_(std::move(context)) {
  holdings_->keep(uses_);
  recording_ = context_->record(holdings_);
  if (!recording_) {
    calls();
    return;
  }
  graph_of_this_thread = this;
  const auto end = llvm::make_scope_exit([] { graph_of_this_thread = nullptr; });
  calls();
  recording_->finish();
}

GraphState* GraphState::being_recorded() { return graph_of_this_thread; }

void GraphState::keep(const Tensor& tensor, bool is_written) {
  const TensorData& data = Access::data(tensor);
  uses_->try_emplace({data.extent.begin, data.extent.end, data.allocation.get()}, Use{tensor})
      .first->second.is_written |= is_written;
}

void GraphState::keep_tensors_of(const Call& call) {
  for (const Node* leaf : call.tensor_leaves()) keep(leaf->tensor(), false);
  const Node& root = call.root();
  for (std::size_t i = 0; i < root.arguments.size(); ++i) {
    if (root.arguments[i] && root.writes_argument(i)) keep(root.argument(i).tensor(), true);
  }
}

void GraphState::launch() {
  if (!recording_) return;
  if (being_recorded() != nullptr) throw DeviceError("launch: a graph can't be part of another");
  context_->refuse_capture("launch");
  context_->throw_arrived_fault();
  if (reports_faults_) context_->faults()->expect();
  const std::lock_guard lock(launching_);
  recording_->replay();
}

}  // namespace detail

Graph Context::capture(const std::function<void()>& calls) const {
  return detail::Access::graph(std::make_shared<detail::GraphState>(state_, calls));
}

void Graph::launch() const { state_->launch(); }

}  // namespace kiln
