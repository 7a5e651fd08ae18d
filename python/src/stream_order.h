// The few things that the module asks of the CUDA driver itself.
#pragma once

#include "kiln/device.h"

namespace kiln::python {

// Whether a graph is recording the stream.
bool is_captured(Device gpu, void* stream);

// Whether waiting for the stream would spoil a capture. For the default stream, that of any blocking stream counts.
bool is_held_by_capture(Device gpu, void* stream);

// Makes work queued on `later` from now on wait for what is on `earlier`, if both are in one capture or both in none.
// Returns false if `earlier` is in a capture that `later` is no part of.
bool order_streams(Device gpu, void* earlier, void* later);

// Whether work on one is always in order with work on the other. Each thread has its own per-thread stream.
bool is_same_stream(void* one, void* other);

// Waits for every stream of the GPU.
void wait_for_device(Device gpu);

}  // namespace kiln::python
