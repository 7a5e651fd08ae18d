#include "runtime/cuda/reaper.h"

#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

namespace kiln::detail {
namespace {

struct Reaper {
  std::mutex mutex;
  std::condition_variable changed;
  std::vector<std::shared_ptr<const void>> waiting;
  bool is_busy = false;
  bool is_exiting = false;
};

Reaper& the_reaper() {
  static auto& reaper = *new Reaper;
  return reaper;
}

void keep_reaping(const Driver* driver) {
  // The caller's allocator may free with a call that would spoil a capture on another thread.
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  driver->cuThreadExchangeStreamCaptureMode(&mode);
  Reaper& reaper = the_reaper();
  std::unique_lock lock(reaper.mutex);
  while (true) {
    reaper.changed.wait(lock, [&] { return !reaper.waiting.empty() && !reaper.is_exiting; });
    auto doomed = std::exchange(reaper.waiting, {});
    reaper.is_busy = true;
    lock.unlock();
    doomed.clear();
    lock.lock();
    reaper.is_busy = false;
    reaper.changed.notify_all();
  }
}

// It is registered after the driver's own handler, so it runs first.
void stop_reaping() {
  if (was_forked()) return;
  Reaper& reaper = the_reaper();
  std::unique_lock lock(reaper.mutex);
  reaper.is_exiting = true;
  reaper.changed.wait(lock, [&] { return !reaper.is_busy; });
}

}  // namespace

void start_reaper(const Driver& driver) {
  [[maybe_unused]] static const int started = [&] {
    std::thread(keep_reaping, &driver).detach();
    return std::atexit(stop_reaping);
  }();
}

void reap(std::shared_ptr<const void> held) {
  Reaper& reaper = the_reaper();
  const std::lock_guard lock(reaper.mutex);
  reaper.waiting.push_back(std::move(held));
  reaper.changed.notify_all();
}

}  // namespace kiln::detail
