// Where a context's kernels report a fault. The context shares it with the graphs that recorded its calls.
#pragma once

#include <atomic>
#include <exception>
#include <memory>
#include <string_view>
#include <vector>

#include "core/fork_gate.h"
#include "runtime/backend.h"

namespace kiln::detail {

class FaultInbox {
 public:
  static std::shared_ptr<FaultInbox> open(std::shared_ptr<Queue> queue, Device device);
  // Those that are expecting, of all contexts and graphs.
  static std::vector<std::shared_ptr<FaultInbox>> all();
  // How many faults this process has printed, because nobody was left to throw them to.
  static int unreported();

  FaultInbox(std::shared_ptr<Queue> queue, Device device)
      : device(device), slot(queue->fault_slot()), queue_(std::move(queue)) {}
  FaultInbox(const FaultInbox&) = delete;
  FaultInbox& operator=(const FaultInbox&) = delete;
  ~FaultInbox();

  // A kernel that checks indices is about to be queued.
  void expect() {
    if (!is_expecting()) is_expecting_ = true;
  }
  [[nodiscard]] bool is_expecting() const { return is_expecting_.load(std::memory_order_relaxed); }

  // These three don't wait, and throw DeviceError as Queue::require_alive does.
  [[nodiscard]] bool has_fault() const;
  std::exception_ptr take();
  // `occasion` starts the message, as in "the program ended".
  void print_unreported(std::string_view occasion);

  // Kernels may write to the slot at any later time, so no other context may have it.
  void abandon_slot() { keeps_slot_ = true; }

  const Device device;
  const FaultSlot slot;

 private:
  std::shared_ptr<Queue> queue_;
  std::atomic<bool> is_expecting_ = false;
  bool keeps_slot_ = false;
  Mutex taking_;
};

}  // namespace kiln::detail
