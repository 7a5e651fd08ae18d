// One GPU: what kiln's contexts on it share.
#pragma once

#include <atomic>
#include <mutex>
#include <vector>

#include "runtime/backend.h"
#include "runtime/cuda/primary_context.h"

namespace kiln::detail {

class Gpu final : public Processor {
 public:
  // What could not be given back in its stream's order: the stream was being captured, the device had been reset, or
  // the driver refused. It is given back when no work can be using it.
  struct Leftover {
    ContextId life = 0;
    CUdeviceptr memory = 0;
    CUevent event = nullptr;
    FaultSlot slot = {};
  };

  // Touches the device no more than to read its name and attributes.
  Gpu(const Driver& driver, int index);

  [[nodiscard]] Architecture architecture() const override { return architecture_; }
  [[nodiscard]] std::vector<std::string> flavors() const override;
  [[nodiscard]] std::uint64_t resets() const override { return resets_; }
  std::unique_ptr<Queue> open(void* stream) override;
  void* load(const std::string& binary, const std::string& entry) override;
  std::size_t allow_shared_memory(void* kernel) override;
  void unload_all() override;

  [[nodiscard]] const std::string& name() const { return name_; }
  // Null until open() has been called.
  [[nodiscard]] CUcontext context() const { return primary().handle; }

  void give_back(ContextId life, FaultSlot slot) noexcept;
  void leave(const Leftover& leftover) noexcept;

  // Whether waiting for the retiring stream may make room in the pool.
  std::atomic<bool> has_retired_memory = false;

 private:
  // What a reset destroys.
  struct Holdings {
    std::vector<CUmodule> modules;
    std::vector<FaultSlot> free_slots;
    void* unzeroed_records = nullptr;
    CUdeviceptr unzeroed_claims = 0;
  };

  [[nodiscard]] PrimaryContext primary() const;
  void begin_life();
  void start();
  void open_pool_to_peers();
  void add_fault_slots();
  void clear_leftovers(bool device_is_idle);

  const Driver& driver_;
  CUdevice device_ = 0;
  std::string name_;
  Architecture architecture_;
  bool has_pools_ = false;
  std::atomic<std::uint64_t> resets_ = 0;

  mutable std::mutex mutex_;
  PrimaryContext primary_;
  bool started_ = false;
  Holdings held_;
  CUmemoryPool pool_ = nullptr;  // It belongs to the device, so it and its memory survive a reset.
  std::vector<Leftover> leftovers_;
};

// `pool` is null on a device that has none.
std::unique_ptr<Queue> make_cuda_queue(Gpu& gpu, const PrimaryContext& primary, CUmemoryPool pool, CUstream stream,
                                       FaultSlot slot);

}  // namespace kiln::detail
