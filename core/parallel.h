// Spreads independent jobs over threads.
#pragma once

#include <cstddef>
#include <functional>

namespace kiln::detail {

unsigned core_count();

// Calls job(i) for each i under `count`, in that order of starting, on so many threads. The caller's is one of them.
// Once a job has thrown, no more are started, and the error of the lowest that failed is thrown.
void run_in_parallel(std::size_t count, std::size_t threads, const std::function<void(std::size_t)>& job);

}  // namespace kiln::detail
