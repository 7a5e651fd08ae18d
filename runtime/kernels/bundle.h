// A bundle is a directory of cache entries, with the manifest that they came from and a note of the kiln that made
// them.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "cache/disk_store.h"
#include "core/architecture.h"

namespace kiln::detail {

struct BundleInfo {
  std::string generator;
  std::vector<Architecture> architectures;
  std::size_t kernels = 0;  // How many it was made with, so that a partial copy shows.
};

std::filesystem::path bundle_manifest(const std::filesystem::path& bundle);
bool is_bundle(const std::filesystem::path& directory);

// Throws ValueError.
BundleInfo read_bundle_info(const std::filesystem::path& bundle);

// Marks the directory as a bundle of this kiln. Throws std::system_error.
void write_bundle(const std::filesystem::path& bundle, const std::string& manifest,
                  const std::vector<Architecture>& architectures, std::size_t kernels);

// "rebuild it with: COMMAND"
std::string rebuild_advice(const std::filesystem::path& bundle);

// Why kernels can't be taken from it, and what to do about that.
std::optional<std::string> bundle_problem(const std::filesystem::path& bundle);

// How many of its files are missing, and what to do about that.
std::optional<std::string> bundle_shortfall(const cache::DiskStore& bundle);

// Why a device of this architecture, which runs those flavors, can use none of its kernels.
std::optional<std::string> bundle_mismatch(const cache::DiskStore& bundle, Architecture architecture,
                                           const std::vector<std::string>& flavors);

}  // namespace kiln::detail
