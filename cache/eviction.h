// Finds a store's files, and removes those that no longer belong.
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "cache/disk_store.h"

namespace kiln::cache {

struct Listing {
  std::vector<EntryFile> entries;
  // Temporary and lock files, in use or not.
  std::vector<EntryFile> work_files;

  [[nodiscard]] std::uint64_t entry_bytes() const;
};

// Empty for a missing directory. Throws std::system_error.
Listing scan_directory(const std::filesystem::path& directory);

// Removes the work files that no live process holds, then the least recently used entries until the rest fit.
// Throws std::system_error.
Removed evict(Listing listing, std::uint64_t max_bytes);

}  // namespace kiln::cache
