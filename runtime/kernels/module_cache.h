// The kernels that are loaded on one device index.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>

#include "cache/once_map.h"
#include "codegen/emit/spec.h"
#include "core/fork_gate.h"
#include "kiln/inspect.h"
#include "runtime/backend.h"
#include "runtime/environment.h"

namespace kiln::detail {

class ModuleCache {
 public:
  // A context's promise that it may launch kernels. While there is one, none is unloaded.
  class Lease {
   public:
    explicit Lease(ModuleCache& cache);
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease() { --cache_.leases_; }

   private:
    ModuleCache& cache_;
  };

  explicit ModuleCache(Processor& processor) : processor_(processor) {}

  // It is never destroyed.
  static ModuleCache& of(Device resolved);

  [[nodiscard]] Processor& processor() const { return processor_; }

  // Opens a queue of the processor, and forgets the kernels that a reset has destroyed.
  std::unique_ptr<Queue> open(void* stream);

  // Loads each kernel once, from a binary that devices of one architecture share. Those that are missing are compiled
  // in parallel. Throws CompileError, CacheMiss or DeviceError.
  std::vector<LoadedKernel> get_all(const std::vector<const KernelSpec*>& specs, Environment& environment);

  // Throws ValueError while there is a lease, or DeviceError.
  void unload(Device device);

  // Grows whenever what get_all() gave earlier stops being valid.
  [[nodiscard]] std::uint64_t generation() const { return generation_.load(std::memory_order_acquire); }

  void count_hits(std::uint64_t launches) { memory_hits_.fetch_add(launches, std::memory_order_relaxed); }
  void count_fallback() { fallbacks_.fetch_add(1, std::memory_order_relaxed); }
  [[nodiscard]] CacheStats stats() const { return {memory_hits_, disk_hits_, compiles_, loads_, fallbacks_}; }

 private:
  using Kernels = cache::OnceMap<std::string, LoadedKernel>;

  std::shared_ptr<Kernels> kernels();
  void forget_kernels();
  LoadedKernel load(const KernelSpec& spec, const std::string& key, Environment& environment);

  Processor& processor_;
  Mutex mutex_;
  std::shared_ptr<Kernels> kernels_ = std::make_shared<Kernels>();
  std::uint64_t resets_seen_ = 0;
  std::atomic<std::uint64_t> generation_ = 0;
  std::atomic<int> leases_ = 0;
  std::atomic<std::uint64_t> memory_hits_ = 0, disk_hits_ = 0, compiles_ = 0, loads_ = 0, fallbacks_ = 0;
};

}  // namespace kiln::detail
