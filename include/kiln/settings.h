#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

#include "kiln/api.h"
#include "kiln/device.h"

namespace kiln {

/// Settings for the whole process. Each starts as its environment variable says. An empty path turns a feature off.
struct Settings {
  /// KILN_DEVICE: the device of Context().
  std::optional<Device> device;
  /// KILN_DUMP: a directory that gets the source of every kernel used.
  std::filesystem::path dump;
  /// KILN_LOG=cache: a line on stderr for each miss.
  bool log_cache = false;
  /// KILN_CACHE_DIR: the disk cache.
  std::filesystem::path cache_dir;
  /// KILN_CACHE_MAX: its size limit, in bytes.
  std::uint64_t cache_max = std::uint64_t{1} << 30;
  /// KILN_RECORD: a manifest that gets a line for each call that needs a new kernel.
  std::filesystem::path record;
  /// KILN_BUNDLES: read-only bundles, searched before the cache.
  std::vector<std::filesystem::path> bundles;
  /// False for KILN_COMPILE=never: no compiler is loaded or run.
  bool compile = true;
  /// KILN_NVRTC: the NVRTC library. It has no effect once one is loaded.
  std::filesystem::path nvrtc;
  /// KILN_CXX: the compiler of the cpu device.
  std::filesystem::path host_compiler = "c++";
  /// KILN_DEBUG=1: each call checks where its tensors lie, waits for its kernels and throws their errors itself, an
  /// IndexError too. Kernels are compiled with line information.
  bool debug = false;
};

/// The settings in force. Throws ValueError or DeviceError for an environment variable that can't be read.
KILN_API Settings settings();

/// Replaces them for later calls. Kernels that are loaded stay loaded.
KILN_API void configure(const Settings& settings);

}  // namespace kiln
