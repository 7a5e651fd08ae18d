// A GPU's primary context, and the scopes in which kiln calls the driver.
#pragma once

#include "runtime/cuda/driver.h"

namespace kiln::detail {

using ContextId = unsigned long long;

// One life of a primary context. cudaDeviceReset ends it, with its streams, events, modules and pinned memory, and the
// driver crashes if it is given one of those. The next life has the same handle and another id.
struct PrimaryContext {
  const Driver* driver = nullptr;
  int index = 0;
  CUcontext handle = nullptr;
  ContextId id = 0;
  // Nothing long is ever queued on it, so waiting for it waits for nobody else's work.
  CUstream prompt_stream = nullptr;
  // Frees memory that is not safe to free on the stream that allocated it, after waiting for all who used it.
  CUstream retiring_stream = nullptr;

  // These throw DeviceError in a forked child, and once the driver has shut down.
  [[nodiscard]] bool was_reset() const;
  void require_alive() const;
};

// Makes a context current, and puts back the thread's own. Throws DeviceError if that life is over.
class InContext {
 public:
  explicit InContext(const PrimaryContext& primary);
  InContext(const InContext&) = delete;
  InContext& operator=(const InContext&) = delete;
  ~InContext() {
    CUcontext popped = nullptr;
    if (pushed_) driver_.cuCtxPopCurrent(&popped);
  }

  // Drops the guess at which context this thread has current. A wrong guess is harmless, but tools that trace the
  // driver would show the call that it makes fail.
  static void forget_current();

 private:
  const Driver& driver_;
  bool pushed_ = false;
};

// For calls that would otherwise spoil a stream capture that is under way on any thread.
class RelaxedCaptureMode {
 public:
  explicit RelaxedCaptureMode(const Driver& driver) : driver_(driver) {
    KILN_CUDA(driver_, cuThreadExchangeStreamCaptureMode, &mode_);
  }
  RelaxedCaptureMode(const RelaxedCaptureMode&) = delete;
  RelaxedCaptureMode& operator=(const RelaxedCaptureMode&) = delete;
  ~RelaxedCaptureMode() { driver_.cuThreadExchangeStreamCaptureMode(&mode_); }

 private:
  const Driver& driver_;
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

// Both of those.
class BesideCaptures {
 public:
  explicit BesideCaptures(const PrimaryContext& primary) : in_context_(primary), relaxed_(*primary.driver) {}

 private:
  InContext in_context_;
  RelaxedCaptureMode relaxed_;
};

}  // namespace kiln::detail
