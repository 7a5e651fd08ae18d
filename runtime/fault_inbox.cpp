#include "runtime/fault_inbox.h"

#include <unistd.h>

#include <map>

#include "core/text.h"
#include "runtime/fault_sites.h"

namespace kiln::detail {
namespace {

struct Inboxes {
  Mutex mutex;
  std::map<const FaultInbox*, std::weak_ptr<FaultInbox>> open;
  std::map<pid_t, int> unreported;  // A forked child doesn't answer for its parent's.
};

Inboxes& the_inboxes() {
  static auto& inboxes = *new Inboxes;
  return inboxes;
}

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
  return the_inboxes().unreported[::getpid()];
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

std::optional<IndexError> FaultInbox::take() {
  queue_->require_alive();
  const std::lock_guard lock(taking_);
  return take_fault(*slot.on_host);
}

void FaultInbox::print_unreported(std::string_view occasion) {
  const std::optional<IndexError> error = take();
  if (!error) return;
  print_line(text("{} with an IndexError unreported: {}", occasion, error->what()));
  const std::lock_guard lock(the_inboxes().mutex);
  ++the_inboxes().unreported[::getpid()];
}

}  // namespace kiln::detail
