// One GPU: its primary context, and what kiln's contexts on it share.
#pragma once

#include <mutex>
#include <vector>

#include "runtime/backend.h"
#include "runtime/cuda/driver.h"

namespace kiln::detail {

class Gpu final : public Processor {
 public:
  // Touches the device no more than to read its name and architecture.
  Gpu(const Driver& driver, int index);

  [[nodiscard]] Architecture architecture() const override { return architecture_; }
  [[nodiscard]] std::vector<std::string> flavors() const override;
  void* load(const std::string& binary, const std::string& entry) override;
  std::unique_ptr<Queue> open(void* stream) override;

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] int index() const { return index_; }
  [[nodiscard]] const Driver& driver() const { return driver_; }

  // These are there once open() has been called.
  [[nodiscard]] CUcontext context() const { return context_; }
  [[nodiscard]] CUmemoryPool pool() const { return pool_; }
  // Nothing long is ever queued on it, so waiting for it waits for nobody else's work.
  [[nodiscard]] CUstream prompt_stream() const { return prompt_stream_; }
  // Frees the memory of contexts that are gone, once their work is done.
  [[nodiscard]] CUstream retiring_stream() const { return retiring_stream_; }

  void give_back(FaultSlot slot);

 private:
  void start();
  void add_fault_slots();

  const Driver& driver_;
  int index_;
  CUdevice device_ = 0;
  std::string name_;
  Architecture architecture_;

  std::mutex mutex_;
  CUcontext context_ = nullptr;
  CUmemoryPool pool_ = nullptr;
  CUstream prompt_stream_ = nullptr;
  CUstream retiring_stream_ = nullptr;
  bool started_ = false;
  std::vector<FaultSlot> free_slots_;
  void* unzeroed_records_ = nullptr;
  CUdeviceptr unzeroed_claims_ = 0;
};

// Makes a GPU's context current, and puts back the thread's own.
class InContext {
 public:
  explicit InContext(const Gpu& gpu) : driver_(gpu.driver()) {
    CUcontext current = nullptr;
    KILN_CUDA(driver_, cuCtxGetCurrent, &current);
    pushed_ = current != gpu.context();
    if (pushed_) KILN_CUDA(driver_, cuCtxPushCurrent, gpu.context());
  }
  InContext(const InContext&) = delete;
  InContext& operator=(const InContext&) = delete;
  ~InContext() {
    CUcontext popped = nullptr;
    if (pushed_) driver_.cuCtxPopCurrent(&popped);
  }

 private:
  const Driver& driver_;
  bool pushed_ = false;
};

// The same, for calls that would otherwise spoil a stream capture that is under way on any thread.
class BesideCaptures {
 public:
  explicit BesideCaptures(const Gpu& gpu) : in_context_(gpu), driver_(gpu.driver()) {
    KILN_CUDA(driver_, cuThreadExchangeStreamCaptureMode, &mode_);
  }
  BesideCaptures(const BesideCaptures&) = delete;
  BesideCaptures& operator=(const BesideCaptures&) = delete;
  ~BesideCaptures() { driver_.cuThreadExchangeStreamCaptureMode(&mode_); }

 private:
  InContext in_context_;
  const Driver& driver_;
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

std::unique_ptr<Queue> make_cuda_queue(Gpu& gpu, CUstream stream, FaultSlot slot);

}  // namespace kiln::detail
