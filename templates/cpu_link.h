// What a kernel that is compiled for the cpu device shares with the library, which schedules its threads.
#pragma once

namespace kiln::device {

struct Dim3 {
  unsigned x = 0, y = 0, z = 0;
};

// Each module has one. The library sets it before it enters or resumes a thread.
struct CpuThread {
  Dim3 thread, block, block_size, grid_size;
  void* scheduler = nullptr;
  void (*barrier)(void* scheduler) = nullptr;
  // Offers a value to the thread's warp, and returns the one that `lane` offered.
  unsigned (*shuffle)(void* scheduler, unsigned value, unsigned lane) = nullptr;
};

}  // namespace kiln::device
