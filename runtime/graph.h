// What a Graph handle points to.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "core/fork_gate.h"
#include "runtime/context_state.h"
#include "runtime/graph_holdings.h"

namespace kiln::detail {

class GraphState {
 public:
  struct Use {
    Tensor tensor;
    bool is_written = false;
  };
  // By their extents and allocations.
  using Uses = std::map<std::tuple<std::uintptr_t, std::uintptr_t, const Allocation*>, Use>;

  // Runs `calls`, while the context records them.
  GraphState(std::shared_ptr<ContextState> context, const std::function<void()>& calls);

  // Null unless this thread is in such a function.
  static GraphState* being_recorded();

  [[nodiscard]] ContextState& context() const { return *context_; }
  [[nodiscard]] GraphHoldings& holdings() const { return *holdings_; }
  [[nodiscard]] Launcher& launcher() const { return *recording_; }
  [[nodiscard]] const Uses& uses() const { return *uses_; }

  void keep(const Tensor& tensor, bool is_written);
  void keep_tensors_of(const Call& call);
  void expect_faults() { reports_faults_ = true; }

  void launch();

 private:
  std::shared_ptr<ContextState> context_;
  std::shared_ptr<GraphHoldings> holdings_ = std::make_shared<GraphHoldings>(GraphHoldings::Key());
  std::shared_ptr<Uses> uses_ = std::make_shared<Uses>();
  std::unique_ptr<Recording> recording_;
  bool reports_faults_ = false;
  Mutex launching_;
};

}  // namespace kiln::detail
