// A child process has only the thread that forked, so a lock that another thread held stays held for ever. To prevent
// that, fork() waits until no other thread is in one of these scopes.
#pragma once

#include <mutex>

namespace kiln::detail {

// They nest. Never call the user's code in one: that may wait for the thread that forks, as for Python's GIL.
class NoFork {
 public:
  NoFork() { enter(); }
  NoFork(const NoFork&) = delete;
  NoFork& operator=(const NoFork&) = delete;
  ~NoFork() { leave(); }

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
