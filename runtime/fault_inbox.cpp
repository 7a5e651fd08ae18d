#include "runtime/fault_inbox.h"

#include <pthread.h>

#include <map>

#include "core/text.h"
#include "runtime/fault_sites.h"

namespace kiln::detail {
namespace {

struct Inboxes {
  Mutex mutex;
  std::map<const FaultInbox*, std::weak_ptr<FaultInbox>> open;
  int unreported = 0;
};

Inboxes& the_inboxes() {
  static auto& inboxes = *new Inboxes;
  return inboxes;
}

// A forked child doesn't answer for its parent's faults.
void forget_faults() {
  the_inboxes().unreported = 0;
  for (const auto& [inbox, owner] : the_inboxes().open) {
    if (inbox->device.type() == DeviceType::cpu) inbox->slot.on_host->acknowledged = inbox->slot.on_host->reported;
  }
}

// The inboxes are made now, so that no fork finds another thread in the middle of that.
[[maybe_unused]] const int forks_forget_faults = (the_inboxes(), ::pthread_atfork(nullptr, nullptr, forget_faults));

}  // namespace

std::shared_ptr<FaultInbox> FaultInbox::open(std::shared_ptr<Queue> queue, Device device) {
  auto inbox = std::make_shared<FaultInbox>(std::move(queue), device);
  const std::lock_guard lock(the_inboxes().mutex);
  the_inboxes().open[inbox.get()] = inbox;
  return inbox;
}

std::vector<std::shared_ptr<FaultInbox>> FaultInbox::all() {
  std::vector<std::shared_ptr<FaultInbox>> inboxes;
  const std::lock_guard lock(the_inboxes().mutex);
  for (const auto& [address, inbox] : the_inboxes().open) {
    if (auto alive = address->is_expecting() ? inbox.lock() : nullptr) inboxes.push_back(std::move(alive));
  }
  return inboxes;
}

int FaultInbox::unreported() {
  const std::lock_guard lock(the_inboxes().mutex);
  return the_inboxes().unreported;
}

FaultInbox::~FaultInbox() {
  try {
    print_unreported("a context was destroyed");
    if (!keeps_slot_) queue_->release_fault_slot();
  } catch (const DeviceError&) {
    // The device has failed or was reset, or the process is exiting.
  }
  const std::lock_guard lock(the_inboxes().mutex);
  the_inboxes().open.erase(this);
}

bool FaultInbox::has_fault() const {
  if (!is_expecting()) return false;
  queue_->require_alive();
  return std::atomic_ref(slot.on_host->reported).load(std::memory_order_relaxed) !=
         std::atomic_ref(slot.on_host->acknowledged).load(std::memory_order_relaxed);
}

std::exception_ptr FaultInbox::take() {
  queue_->require_alive();
  const std::lock_guard lock(taking_);
  return take_fault(*slot.on_host);
}

void FaultInbox::print_unreported(std::string_view occasion) {
  const std::exception_ptr fault = take();
  if (!fault) return;
  try {
    std::rethrow_exception(fault);
  } catch (const Error& error) {
    const bool is_index = dynamic_cast<const IndexError*>(&error) != nullptr;
    print_line(
        text("{} with {} unreported: {}", occasion, is_index ? "an IndexError" : "a CompileError", error.what()));
  }
  const std::lock_guard lock(the_inboxes().mutex);
  ++the_inboxes().unreported;
}

}  // namespace kiln::detail
