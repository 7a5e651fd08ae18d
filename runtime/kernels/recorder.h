// KILN_RECORD: keeps a manifest of the calls that need kernels.
#pragma once

#include <cstdint>
#include <filesystem>
#include <mutex>
#include <string>
#include <unordered_set>
#include <vector>

namespace kiln::detail {

class Call;

// Several processes may record to one file.
class Recorder {
 public:
  explicit Recorder(std::filesystem::path path) : path_(std::move(path)) {}

  // Appends the call's line unless earlier lines, of any run, need all of its kernels. Throws std::system_error,
  // or a kiln::Error for a call that no line can describe.
  void record(const Call& call);

 private:
  void learn(std::string_view lines);
  [[nodiscard]] bool knows(const std::vector<std::string>& keys) const;

  std::filesystem::path path_;
  std::mutex mutex_;
  std::unordered_set<std::string> keys_;
  std::size_t bytes_read_ = 0;
};

}  // namespace kiln::detail
