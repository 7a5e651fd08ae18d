// A map whose values are computed once, however many threads ask.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <unordered_map>

namespace kiln::cache {

// Values keep their address for as long as the map lives. Different keys are computed in parallel, and a finished one
// never waits for them.
template <class Key, class Value>
class OnceMap {
 public:
  // Null unless the value is finished.
  const Value* find(const Key& key) const {
    const std::shared_lock lock(mutex_);
    const auto found = slots_.find(key);
    return found != slots_.end() && found->second.ready.load(std::memory_order_acquire) ? &*found->second.value
                                                                                        : nullptr;
  }

  // If `compute` throws, nothing is kept, and the next caller tries again.
  template <class Compute>
  const Value& get(const Key& key, const Compute& compute) {
    if (const Value* value = find(key)) return *value;
    Slot& slot = slot_for(key);
    const std::lock_guard lock(slot.computing);
    if (!slot.value) {
      slot.value.emplace(compute());
      slot.ready.store(true, std::memory_order_release);
    }
    return *slot.value;
  }

 private:
  struct Slot {
    std::mutex computing;
    std::atomic<bool> ready = false;
    std::optional<Value> value;
  };

  Slot& slot_for(const Key& key) {
    const std::lock_guard lock(mutex_);
    return slots_[key];
  }

  mutable std::shared_mutex mutex_;
  std::unordered_map<Key, Slot> slots_;
};

}  // namespace kiln::cache
