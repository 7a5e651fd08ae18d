// What a kernel that is compiled for the cpu device shares with the library, which schedules its threads.
#pragma once

namespace kiln::device {

struct Dim3 {
  unsigned x = 0, y = 0, z = 0;
};

// Those of CUDA's functions that the C library lacks.
enum class Special { erfinv, erfcinv, erfcx, cyl_bessel_i0, cyl_bessel_i1, sinpi, cospi };

enum class Rounding { rn, rz, ru, rd };

// The most dynamic shared memory, as on sm_90.
enum : unsigned { cpu_shared_bytes = 227 << 10 };

// Each module has one. The library sets it before it enters or resumes a thread.
struct CpuThread {
  Dim3 thread, block, block_size, grid_size;
  void* scheduler = nullptr;
  void (*barrier)(void* scheduler) = nullptr;
  // Offers a value to the thread's warp, and returns the one that `lane` offered.
  unsigned (*shuffle)(void* scheduler, unsigned value, unsigned lane) = nullptr;
  double (*special)(Special function, double x) = nullptr;
  void (*set_rounding)(Rounding mode) = nullptr;
};

}  // namespace kiln::device
