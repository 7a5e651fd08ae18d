// The commands of kernel-cache. Each returns its exit status, or throws.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "cache/disk_store.h"
#include "core/architecture.h"

namespace kiln::tools {

// Exit status 2, where any other error is 1.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Runs `parse` on something from the command line, whose errors are then the user's usage.
template <class Parse>
auto parse_argument(const Parse& parse) {
  try {
    return parse();
  } catch (const std::runtime_error& error) {
    throw UsageError(error.what());
  }
}

// Those that are named, each once, or else those of the GPUs present.
std::vector<detail::Architecture> choose_architectures(const std::vector<std::string>& names);

// A bundle or a cache; by default the cache of the settings.
std::unique_ptr<cache::DiskStore> open_store(const std::filesystem::path& directory);

// Why it can't be used, or lacks kernels that it was made with.
std::optional<std::string> store_problem(const cache::DiskStore& store);

struct DumpOptions {
  std::vector<std::string> call;  // The op, its operands, and its own options.
  std::vector<std::string> architectures;
  std::map<std::string, std::string> kernel_text;  // Of your own kernel, by manifest key.
  std::string emit = "source";
  std::filesystem::path output;
  bool fast_math = false;
};
int dump(const DumpOptions& options);

struct PrecompileOptions {
  std::vector<std::string> inputs;
  std::vector<std::string> architectures;
  std::filesystem::path bundle;
  std::filesystem::path directory;
  unsigned jobs = 1;
};
int precompile(const PrecompileOptions& options);

struct StoreOptions {
  std::filesystem::path directory;
  bool json = false;
  std::string max_size;
};
int list(const StoreOptions& options);
int stats(const StoreOptions& options);
int verify(const StoreOptions& options);
int prune(const StoreOptions& options);
int clear(const StoreOptions& options);
int doctor(const StoreOptions& options);

}  // namespace kiln::tools
