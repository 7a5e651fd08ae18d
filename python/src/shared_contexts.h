// The contexts of calls that are given none: one for each device and stream. The GIL guards them.
#pragma once

#include "python/src/libraries.h"
#include "runtime/context_state.h"

namespace kiln::python {

// It is never destroyed, and keeps neither the stream nor any memory for it.
const Context& shared_context(Device resolved, void* stream = nullptr);

// After a call on a shared context, so that throw_shared_fault() looks at it if it has to.
void watch_for_faults(detail::ContextState& shared);

// Throws an IndexError that has reached the host, unless `stream` is being captured. It costs a call next to nothing.
void throw_shared_fault(Device device, void* stream);

// Lets check_shared_contexts() ask whether a stream that the caller named is being captured, while its object lives.
void note_named_stream(Device gpu, const Stream& stream);

// Throws the IndexError of one shared context, after waiting for their devices if `wait`.
void check_shared_contexts(bool wait);

}  // namespace kiln::python
