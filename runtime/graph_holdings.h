// What the calls that one capture records on one stream need for as long as the graph lives.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <set>
#include <tuple>

#include "kiln/context.h"
#include "runtime/backend.h"

namespace kiln::detail {

class GraphHoldings {
 public:
  // A capture, a stream, and the source of scratch.
  using Key = std::tuple<std::uint64_t, const void*, const Allocator*>;

  // Null unless a capture is recording the queue's stream. Throws DeviceError.
  static std::shared_ptr<GraphHoldings> of(Queue& queue, const void* stream, const Allocator* allocator);

  explicit GraphHoldings(Key key) : key_(std::move(key)) {}
  GraphHoldings(const GraphHoldings&) = delete;
  GraphHoldings& operator=(const GraphHoldings&) = delete;
  ~GraphHoldings();

  void keep(std::shared_ptr<const void> held);

  // The calls run one after another, so each has the same scratch, while it holds this lock.
  std::mutex scratch_in_use;
  void* scratch = nullptr;
  std::size_t scratch_bytes = 0;

 private:
  Key key_;
  std::mutex keeping_;
  std::set<std::shared_ptr<const void>> kept_;
};

}  // namespace kiln::detail
