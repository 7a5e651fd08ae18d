// Whole files. Each function throws std::system_error, whose message has the path.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace kiln::detail {

std::string read_file(const std::filesystem::path& path);

// Others see the old file or the new one, never a part. Without `permissions`, the umask decides.
void replace_file(const std::filesystem::path& path, std::string_view contents,
                  std::filesystem::perms permissions = std::filesystem::perms::unknown);

// A new directory under the system's temporary one, removed with all that it holds.
class TemporaryDirectory {
 public:
  TemporaryDirectory();
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace kiln::detail
