#include "cache/descriptor.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <ctime>
#include <system_error>

namespace kiln::cache {

void throw_errno(std::string_view action, const std::filesystem::path& path) {
  const int error = errno;
  throw std::system_error(error, std::generic_category(), "cannot " + std::string(action) + " " + path.string());
}

Descriptor::~Descriptor() {
  if (number_ >= 0) ::close(number_);
}

Descriptor Descriptor::open(int directory, const char* path, int flags, mode_t mode) {
  return Descriptor(::openat(directory, path, flags | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, mode));
}

std::string Descriptor::read(std::size_t bytes) const {
  std::string result(bytes, '\0');
  std::size_t done = 0;
  while (done < bytes) {
    const ssize_t count = ::pread(number_, result.data() + done, bytes - done, static_cast<off_t>(done));
    if (count == 0) break;
    if (count > 0) {
      done += static_cast<std::size_t>(count);
    } else if (errno != EINTR) {
      throw std::system_error(errno, std::generic_category(), "it cannot be read");
    }
  }
  result.resize(done);
  return result;
}

bool Descriptor::write(std::string_view bytes) const {
  // Writing past `ulimit -f` would kill the process with SIGXFSZ.
  if (rlimit limit{}; ::getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes.size() > limit.rlim_cur) {
    errno = EFBIG;
    return false;
  }
  while (!bytes.empty()) {
    const ssize_t count = ::write(number_, bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(count));
    } else if (errno != EINTR) {
      return false;
    }
  }
  // Closing a duplicate flushes, and keeps the lock.
  const int duplicate = ::fcntl(number_, F_DUPFD_CLOEXEC, 0);
  return duplicate >= 0 && ::close(duplicate) == 0;
}

void Descriptor::touch() const {
  timespec now{};
  ::clock_gettime(CLOCK_REALTIME, &now);
  const std::array<timespec, 2> times{now, now};
  ::futimens(number_, times.data());
}

LockResult Descriptor::try_lock() const {
  if (::flock(number_, LOCK_EX | LOCK_NB) == 0) return LockResult::taken;
  return errno == EWOULDBLOCK || errno == EINTR ? LockResult::busy : LockResult::unsupported;
}

bool Descriptor::is_at(const std::filesystem::path& path) const {
  struct stat opened {};
  struct stat named {};
  return ::fstat(number_, &opened) == 0 && ::lstat(path.c_str(), &named) == 0 && opened.st_dev == named.st_dev &&
         opened.st_ino == named.st_ino;
}

}  // namespace kiln::cache
