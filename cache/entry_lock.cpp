// A lock is an flock on a file that exists only while it is wanted. Only its holder may unlink the file, so whoever
// gets the flock must then check that the file still has its name.
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <exception>
#include <thread>
#include <utility>

#include "cache/descriptor.h"
#include "cache/disk_store.h"
#include "cache/file_names.h"

namespace kiln::cache {

EntryLock::EntryLock(int descriptor, std::filesystem::path path) : descriptor_(descriptor), path_(std::move(path)) {}

EntryLock::~EntryLock() {
  const Descriptor file(descriptor_);
  if (!file) return;
  if (file.is_at(path_)) ::unlink(path_.c_str());
  // Closing alone would leave it held by a child that was forked meanwhile.
  ::flock(file.number(), LOCK_UN);
}

EntryLock DiskStore::lock(std::string_view name, std::chrono::milliseconds patience) try {
  using std::chrono::milliseconds;
  if (!is_entry_name(name) || distrust()) return {};
  std::filesystem::path path = directory() / lock_file_name(name);
  const auto start = std::chrono::steady_clock::now();

  // A blocking flock can't be given a deadline without a signal, so poll.
  for (milliseconds pause(1);; pause = std::min(2 * pause, milliseconds(8))) {
    create();
    Descriptor file = Descriptor::open(AT_FDCWD, path.c_str(), O_RDWR | O_CREAT, S_IRUSR | S_IWUSR);
    if (file) {
      const LockResult result = file.try_lock();
      if (result == LockResult::taken && file.is_at(path)) return {file.release(), std::move(path)};
      if (result == LockResult::unsupported) {
        ::unlink(path.c_str());
        return {};
      }
    } else if (errno != ENOENT && errno != ESTALE) {
      return {};
    }
    if (std::chrono::duration_cast<milliseconds>(std::chrono::steady_clock::now() - start) >= patience) return {};
    std::this_thread::sleep_for(pause);
  }
} catch (const std::exception&) {
  return {};
}

}  // namespace kiln::cache
