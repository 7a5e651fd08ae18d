// The kernels that are loaded on one device index.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>

#include "cache/once_map.h"
#include "codegen/plan/spec.h"
#include "kiln/inspect.h"
#include "runtime/backend.h"
#include "runtime/environment.h"

namespace kiln::detail {

class ModuleCache {
 public:
  explicit ModuleCache(Processor& processor) : processor_(processor) {}

  // It is never destroyed.
  static ModuleCache& of(Device resolved);

  [[nodiscard]] Processor& processor() const { return processor_; }

  // Loads the kernel once, from a binary that devices of one architecture share. Throws CompileError, CacheMiss or
  // DeviceError.
  const LoadedKernel& get(const KernelSpec& spec, Environment& environment);

  void count_hits(std::uint64_t launches) { memory_hits_.fetch_add(launches, std::memory_order_relaxed); }
  void count_fallback() { fallbacks_.fetch_add(1, std::memory_order_relaxed); }
  [[nodiscard]] CacheStats stats() const { return {memory_hits_, disk_hits_, compiles_, loads_, fallbacks_}; }

 private:
  LoadedKernel load(const KernelSpec& spec, const std::string& key, Environment& environment);

  Processor& processor_;
  cache::OnceMap<std::string, LoadedKernel> kernels_;
  std::atomic<std::uint64_t> memory_hits_ = 0, disk_hits_ = 0, compiles_ = 0, loads_ = 0, fallbacks_ = 0;
};

}  // namespace kiln::detail
