#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/api.h"
#include "kiln/context.h"
#include "kiln/device.h"

namespace kiln {

/// One launch of a call.
struct KernelInfo {
  std::string name;
  /// One self-contained CUDA file.
  std::string source;
  /// Which schedule was chosen, and why. If the graph is cut after this launch, it says why too.
  std::string schedule;
};

/// Lists the kernels that `calls` would launch on an architecture ("sm_90", or "cpu"), hidden copies included.
///
/// Nothing runs and no GPU is needed. The context is a dry one: it takes tensors of any device and looks only at their
/// layout and address, it allocates nothing, and its download() throws. Throws ValueError for an unknown architecture.
KILN_API std::vector<KernelInfo> explain(std::string_view architecture, const std::function<void(Context&)>& calls,
                                         bool deterministic = false);

/// Compiles those kernels into the disk cache. Throws CompileError, or ValueError if there is no cache to write to.
/// If recording is on, it then calls `calls` again, and records what that does.
KILN_API void precompile(std::string_view architecture, const std::function<void(Context&)>& calls,
                         bool deterministic = false);

/// Both ends are included.
struct SizeRange {
  std::int64_t first = 0, last = 0;
};

/// The same for each size in a range. It calls `calls` for only some, so those must differ in nothing but their sizes.
/// Also throws ValueError for a range that is empty or negative.
KILN_API void precompile(std::string_view architecture, SizeRange sizes,
                         const std::function<void(Context&, std::int64_t)>& calls, bool deterministic = false);

/// Loads every kernel that the bundles have for a device, since loading one later waits for all of a GPU's streams.
/// Throws ValueError if there is no bundle for it that can be used, and otherwise as a call would for its kernels.
KILN_API void preload(Device device);

/// Where the kernels of one device came from, since the process started.
struct CacheStats {
  std::uint64_t memory_hits = 0;  ///< Launches of a kernel that was already loaded on this device.
  std::uint64_t disk_hits = 0;    ///< Kernels read from the disk cache or a bundle.
  std::uint64_t compiles = 0;     ///< Kernels compiled. Devices of one architecture share them.
  std::uint64_t loads = 0;        ///< Modules loaded on this device.
  std::uint64_t fallbacks = 0;    ///< Calls that ran general kernels because compiling is off.
};

/// Throws as resolve() does.
KILN_API CacheStats cache_stats(Device device);

}  // namespace kiln
