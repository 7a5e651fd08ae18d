#include "runtime/graph_holdings.h"

#include <map>

namespace kiln::detail {
namespace {

struct LiveGraphs {
  std::mutex mutex;
  std::map<GraphHoldings::Key, std::weak_ptr<GraphHoldings>> holdings;
};

LiveGraphs& live_graphs() {
  static auto& graphs = *new LiveGraphs;
  return graphs;
}

}  // namespace

std::shared_ptr<GraphHoldings> GraphHoldings::of(Queue& queue, const void* stream, const Allocator* allocator) {
  const std::uint64_t capture = queue.capture_id();
  if (capture == 0) return nullptr;
  thread_local const char own_stream = 0;
  const Key key(capture, queue.is_ordered() ? stream : &own_stream, allocator);
  // Before the lock, which its destructor takes.
  std::shared_ptr<GraphHoldings> holdings;
  LiveGraphs& graphs = live_graphs();
  const std::lock_guard lock(graphs.mutex);
  if (const auto found = graphs.holdings.find(key); found != graphs.holdings.end()) return found->second.lock();
  holdings = std::make_shared<GraphHoldings>(key);
  queue.keep_for_graph(holdings);
  graphs.holdings[key] = holdings;
  return holdings;
}

GraphHoldings::~GraphHoldings() {
  LiveGraphs& graphs = live_graphs();
  const std::lock_guard lock(graphs.mutex);
  if (const auto found = graphs.holdings.find(key_); found != graphs.holdings.end() && found->second.expired())
    graphs.holdings.erase(found);
}

void GraphHoldings::keep(std::shared_ptr<const void> held) {
  const std::lock_guard lock(keeping_);
  kept_.insert(std::move(held));
}

}  // namespace kiln::detail
