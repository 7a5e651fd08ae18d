// A context's tensors and scratch. Tensors and graphs keep this alive, so they may outlive the context.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <mutex>
#include <vector>

#include "core/fork_gate.h"
#include "runtime/context_state.h"
#include "runtime/graph_holdings.h"

namespace kiln::detail {

class ContextMemory : public std::enable_shared_from_this<ContextMemory> {
 public:
  ContextMemory(std::shared_ptr<Queue> queue, Device device, const ContextOptions& options, StreamLife stream_life)
      : queue_(std::move(queue)),
        device_(device),
        stream_(options.stream),
        allocator_(options.allocator),
        keeps_scratch_(!allocator_ && queue_->is_ordered() && stream_life == StreamLife::whole) {}

  // With `contents`, it holds a copy of those bytes.
  std::shared_ptr<const Allocation> allocate_tensor(std::size_t bytes, const void* contents,
                                                    std::weak_ptr<ContextState> creator);

  // As ContextState::hold_up_reuse.
  void hold_up_reuse(const Allocation& allocation) noexcept;

  // Null unless a capture is recording the stream.
  [[nodiscard]] std::shared_ptr<GraphHoldings> graph() const {
    return GraphHoldings::of(*queue_, stream_, allocator_.get());
  }

  // The scratch of one call, held until all of the call's steps are queued.
  class Scratch {
   public:
    // `graph` is the one that is recording the call, if any. `lender` is as for ContextState::run.
    Scratch(ContextMemory& memory, std::size_t bytes, GraphHoldings* graph, Allocator* lender);
    Scratch(const Scratch&) = delete;
    Scratch& operator=(const Scratch&) = delete;
    ~Scratch();

    [[nodiscard]] std::byte* data() const { return static_cast<std::byte*>(data_); }

   private:
    enum class Fate { none, freed, reused, returned };

    ContextMemory& memory_;
    Allocator* lender_;
    void* data_ = nullptr;
    std::size_t bytes_;
    Fate fate_ = Fate::none;
    std::unique_lock<std::mutex> graphs_scratch_;
  };

  // The context is gone: frees what was kept for its sake.
  void close() noexcept;

 private:
  struct Block;
  struct TensorAllocation;

  void* allocate(std::size_t bytes, bool at_once);
  void free(void* data, std::size_t bytes, Reuse reuse) noexcept;
  void* scratch_of(GraphHoldings& graph, std::size_t bytes);
  void let_go(const std::shared_ptr<Block>& block) noexcept;
  void retry_postponed() noexcept;

  std::shared_ptr<Queue> queue_;
  Device device_;
  void* stream_;
  std::shared_ptr<Allocator> allocator_;
  bool keeps_scratch_;
  Mutex mutex_;
  std::vector<void*> spare_scratch_;
  // Dropped while the stream could not be used, and no graph was there to keep them.
  std::vector<std::shared_ptr<Block>> postponed_;
  bool closed_ = false;
};

}  // namespace kiln::detail
