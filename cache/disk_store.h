// A directory of checksummed entries that many processes may share. It knows nothing of what the bytes mean.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::cache {

struct Entry {
  std::string metadata;
  std::string payload;
};

struct EntryFile {
  std::string name;
  std::filesystem::path path;
  std::uint64_t bytes = 0;
  std::chrono::system_clock::time_point last_use;
};

struct Removed {
  std::uint64_t entries = 0;
  std::uint64_t bytes = 0;
};

// Held while one process makes an entry. It only saves work: entries are right without it.
class EntryLock {
 public:
  EntryLock() = default;
  EntryLock(int descriptor, std::filesystem::path path);
  EntryLock(const EntryLock&) = delete;
  EntryLock& operator=(const EntryLock&) = delete;
  ~EntryLock();

 private:
  int descriptor_ = -1;
  std::filesystem::path path_;
};

// An entry's name is 32 to 64 lower-case hex digits, a dot, and 1 to 16 lower-case letters or digits.
// All members may be called from several threads at once.
class DiskStore {
 public:
  enum class Kind {
    cache,   // Private to its user, bounded in size, and a read counts as a use.
    bundle,  // Readable by all, unbounded, and never changed by a read. Its entries may be symbolic links.
  };

  // Touches nothing: the directory is made by the first write or lock.
  DiskStore(std::filesystem::path directory, Kind kind, std::uint64_t max_bytes = UINT64_MAX);
  DiskStore(const DiskStore&) = delete;
  DiskStore& operator=(const DiskStore&) = delete;
  ~DiskStore();

  [[nodiscard]] const std::filesystem::path& directory() const;

  // Why nothing may be loaded from or written to the directory, if that is so. A missing directory is not distrusted.
  [[nodiscard]] std::optional<std::string> distrust() const;

  [[nodiscard]] std::filesystem::path path_of(std::string_view name) const;

  // Nothing for an entry that is missing, damaged, of another format, or in a distrusted place. If its file is there,
  // `why_not` is set to what is wrong with that. Never throws.
  [[nodiscard]] std::optional<Entry> read(std::string_view name, std::string* why_not = nullptr) const;

  // Replaces the entry by rename, then evicts the least recently used. Throws std::system_error, leaving no file
  // behind.
  void write(std::string_view name, const Entry& entry);

  // Waits until no other process or thread holds the name, or for `patience` at most. Never throws: where locking
  // fails, the lock is an empty one.
  [[nodiscard]] EntryLock lock(std::string_view name, std::chrono::milliseconds patience = std::chrono::seconds(10));

  // Makes the directory, with its parents, and with the permissions of its kind. Throws std::system_error.
  void create() const;

  // Every file that is named like an entry, damaged or not. Empty if the directory is missing. Throws
  // std::system_error.
  [[nodiscard]] std::vector<EntryFile> list() const;

  // Reads an entry without counting that as a use. Throws std::runtime_error, which says how it is damaged.
  [[nodiscard]] Entry inspect(const EntryFile& file) const;

  // Removes least recently used entries until the rest fit, and files that dead writers left. Touches no other file.
  // Throws std::system_error.
  Removed prune(std::uint64_t max_bytes);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kiln::cache
