// A child process has only the thread that forked, so a lock that another thread held stays held for ever. To prevent
// that, fork() waits until no other thread is in one of these scopes.
#pragma once

#include <functional>
#include <mutex>

namespace kiln::detail {

// They nest. Never call the user's code in one: that may wait for the thread that forks, as for Python's GIL.
class NoFork {
 public:
  NoFork() { enter(); }
  NoFork(const NoFork&) = delete;
  NoFork& operator=(const NoFork&) = delete;
  ~NoFork() { leave(); }

  // For a thread that this one waits for. A scope of its own would wait for a fork that waits for this one's.
  static std::function<void()> shared_with(std::function<void()> work);

 private:
  friend class Mutex;
  static void enter() noexcept;
  static void leave() noexcept;
};

// One that is free in every child.
class Mutex {
 public:
  void lock() {
    NoFork::enter();
    mutex_.lock();
  }
  void unlock() {
    mutex_.unlock();
    NoFork::leave();
  }

 private:
  std::mutex mutex_;
};

}  // namespace kiln::detail
