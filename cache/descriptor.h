// An open file, and the POSIX calls on it that need a loop or care.
#pragma once

#include <sys/stat.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

namespace kiln::cache {

// Throws std::system_error for errno: "cannot ACTION PATH: reason".
[[noreturn]] void throw_errno(std::string_view action, const std::filesystem::path& path);

enum class LockResult : std::uint8_t { taken, busy, unsupported };

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  // Follows no final symlink, doesn't wait for a FIFO's other end, and is not inherited by a compiler that we start.
  static Descriptor open(int directory, const char* path, int flags, mode_t mode = 0);

  // If false, errno says why.
  explicit operator bool() const { return number_ >= 0; }
  [[nodiscard]] int number() const { return number_; }
  [[nodiscard]] int release() { return std::exchange(number_, -1); }

  // The first `bytes` of the file, or all of a shorter one. Throws std::system_error.
  [[nodiscard]] std::string read(std::size_t bytes) const;

  // If false, errno says why. It includes the failures that NFS reports only on close.
  [[nodiscard]] bool write(std::string_view bytes) const;

  // Sets the modification time from the fine clock: the file system's own is too coarse to order uses.
  void touch() const;

  // An exclusive lock that ends with the descriptor or its process. Doesn't wait.
  [[nodiscard]] LockResult try_lock() const;

  // Whether `path` still names this file.
  [[nodiscard]] bool is_at(const std::filesystem::path& path) const;

 private:
  int number_;
};

}  // namespace kiln::cache
