// Spreads independent jobs over threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <thread>
#include <vector>

namespace kiln::tools {

inline unsigned core_count() { return std::max(1U, std::thread::hardware_concurrency()); }

// Calls job(i) for each i under `count`, in that order of starting. A job must not throw.
template <class Job>
void run_in_parallel(std::size_t count, unsigned threads, const Job& job) {
  std::atomic<std::size_t> next = 0;
  std::vector<std::jthread> workers;
  for (std::size_t t = 0; t < std::min<std::size_t>(threads, count); ++t) {
    workers.emplace_back([&] {
      for (std::size_t i = next++; i < count; i = next++) job(i);
    });
  }
}

}  // namespace kiln::tools
