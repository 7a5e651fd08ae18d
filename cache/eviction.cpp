#include "cache/eviction.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <memory>
#include <tuple>

#include "cache/descriptor.h"
#include "cache/file_names.h"

namespace kiln::cache {
namespace {

using Clock = std::chrono::system_clock;

// Where locks don't tell, a work file of this age is taken for a dead writer's.
constexpr std::chrono::hours abandoned_after(1);

struct CloseDirectory {
  void operator()(DIR* stream) const { ::closedir(stream); }
};

Clock::time_point time_of(const timespec& time) {
  // A file may carry any date, and the clock's count overflows in 2262.
  const std::chrono::seconds seconds(std::clamp<std::int64_t>(time.tv_sec, 0, std::int64_t{1} << 33));
  return Clock::time_point(
      std::chrono::duration_cast<Clock::duration>(seconds + std::chrono::nanoseconds(time.tv_nsec)));
}

bool is_gone(int error) { return error == ENOENT || error == ESTALE; }

void remove_if_abandoned(const EntryFile& work_file) {
  const Descriptor file = Descriptor::open(AT_FDCWD, work_file.path.c_str(), O_RDWR);
  const LockResult result = file ? file.try_lock() : LockResult::unsupported;
  const bool abandoned = result == LockResult::unsupported ? Clock::now() - work_file.last_use > abandoned_after
                                                           : result == LockResult::taken && file.is_at(work_file.path);
  if (abandoned) ::unlink(work_file.path.c_str());
}

}  // namespace

std::uint64_t Listing::entry_bytes() const {
  std::uint64_t total = 0;
  for (const EntryFile& entry : entries) total += entry.bytes;
  return total;
}

Listing scan_directory(const std::filesystem::path& directory) {
  Listing listing;
  const std::unique_ptr<DIR, CloseDirectory> stream(::opendir(directory.c_str()));
  if (!stream) {
    if (is_gone(errno)) return listing;
    throw_errno("list", directory);
  }
  while (true) {
    errno = 0;
    const dirent* item = ::readdir(stream.get());
    if (item == nullptr) break;
    const FileRole role = role_of(item->d_name);
    if (role == FileRole::foreign) continue;

    struct stat status {};
    if (::fstatat(::dirfd(stream.get()), item->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0) {
      if (is_gone(errno)) continue;
      throw_errno("list", directory);
    }
    if (S_ISDIR(status.st_mode)) continue;
    (role == FileRole::entry ? listing.entries : listing.work_files)
        .push_back({.name = std::string(entry_name_of(item->d_name)),
                    .path = directory / item->d_name,
                    .bytes = static_cast<std::uint64_t>(status.st_size),
                    .last_use = time_of(status.st_mtim)});
  }
  if (errno != 0 && !is_gone(errno)) throw_errno("list", directory);
  return listing;
}

Removed evict(Listing listing, std::uint64_t max_bytes) {
  for (const EntryFile& file : listing.work_files) remove_if_abandoned(file);

  // A limit of 0 takes empty files too.
  std::uint64_t total = listing.entry_bytes();
  const auto fits = [&] { return max_bytes != 0 && total <= max_bytes; };
  if (fits()) return {};

  std::sort(listing.entries.begin(), listing.entries.end(), [](const EntryFile& a, const EntryFile& b) {
    return std::tie(a.last_use, a.name) < std::tie(b.last_use, b.name);
  });
  Removed removed;
  for (const EntryFile& entry : listing.entries) {
    if (fits()) break;
    if (::unlink(entry.path.c_str()) == 0) {
      ++removed.entries;
      removed.bytes += entry.bytes;
    } else if (!is_gone(errno)) {
      throw_errno("remove", entry.path);
    }
    total -= entry.bytes;
  }
  return removed;
}

}  // namespace kiln::cache
