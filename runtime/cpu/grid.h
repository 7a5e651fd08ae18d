// Runs a kernel's grid on the calling thread.
#pragma once

#include <cstdint>

#include "core/fork_gate.h"
#include "runtime/backend.h"
#include "templates/cpu/link.h"

namespace kiln::detail {

// What LoadedKernel::handle points to on the cpu device.
struct CpuModule {
  void (*entry)(const void* arguments);
  device::CpuThread* thread;
  // Shared memory and the thread's indices are the module's globals.
  Mutex running;
};

void run_grid(const KernelLaunch& launch);

}  // namespace kiln::detail
