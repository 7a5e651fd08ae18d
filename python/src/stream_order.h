// The few things that the module asks of the CUDA driver itself.
#pragma once

#include "kiln/device.h"

namespace kiln::python {

bool is_capturing(Device gpu, void* stream);

// Makes work queued on `later` from now on wait for what is on `earlier`. Does nothing if either is being captured,
// since a graph can't depend on work outside it.
void order_streams(Device gpu, void* earlier, void* later);

// Waits for every stream of the GPU.
void wait_for_device(Device gpu);

}  // namespace kiln::python
