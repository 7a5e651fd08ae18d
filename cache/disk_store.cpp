#include "cache/disk_store.h"

#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <mutex>
#include <stdexcept>
#include <system_error>
#include <utility>

#include "cache/descriptor.h"
#include "cache/entry_format.h"
#include "cache/eviction.h"
#include "cache/file_names.h"

namespace kiln::cache {
namespace {

namespace fs = std::filesystem;

// A write starts again when its directory or temporary file is removed under it.
constexpr int write_attempts = 16;

mode_t directory_mode(DiskStore::Kind kind) { return kind == DiskStore::Kind::cache ? 0700 : 0755; }
mode_t file_mode(DiskStore::Kind kind) { return kind == DiskStore::Kind::cache ? 0600 : 0644; }

// A volume that is mounted read-only, as a ConfigMap is, may have any mode.
bool anyone_may_write(const Descriptor& file) {
  struct stat status {};
  struct statvfs volume {};
  if (::fstat(file.number(), &status) != 0)
    throw std::system_error(errno, std::generic_category(), "it cannot be read");
  return (status.st_mode & S_IWOTH) != 0 &&
         (::fstatvfs(file.number(), &volume) != 0 || (volume.f_flag & ST_RDONLY) == 0);
}

Descriptor open_directory(const fs::path& path) {
  return Descriptor(::open(path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
}

// Failure is ignored, since some file systems have no modes.
void add_permissions(const fs::path& path, mode_t mode) {
  std::error_code ignored;
  fs::permissions(path, static_cast<fs::perms>(mode), fs::perm_options::add, ignored);
}

void make_directories(const fs::path& path, mode_t mode) {
  int result = ::mkdir(path.c_str(), mode);
  if (result != 0 && errno == ENOENT && path.has_relative_path()) {
    make_directories(path.parent_path(), mode);
    result = ::mkdir(path.c_str(), mode);
  }
  if (result == 0) {
    add_permissions(path, mode);  // Those that the umask took away.
  } else if (errno != EEXIST) {
    throw_errno("create", path);
  }
}

Entry read_entry(const Descriptor& file, std::string_view name) {
  struct stat status {};
  if (::fstat(file.number(), &status) != 0)
    throw std::system_error(errno, std::generic_category(), "it cannot be read");
  if (!S_ISREG(status.st_mode)) throw std::runtime_error("it is not a regular file");
  if (anyone_may_write(file)) throw std::runtime_error("anyone may write to it");
  const auto bytes = static_cast<std::size_t>(status.st_size);
  check_entry_header(file.read(entry_header_bytes), bytes);
  return decode_entry(name, file.read(bytes));
}

// The entry is opened through the directory that was checked, so the two can't be swapped in between.
Entry read_entry_in(const Descriptor& directory, const fs::path& file_name, std::string_view name) {
  const Descriptor file = Descriptor::open(directory.number(), file_name.c_str(), O_RDONLY);
  if (!file && errno == ELOOP) throw std::runtime_error("it is a symbolic link");
  if (!file) throw std::system_error(errno, std::generic_category(), "it cannot be opened");
  return read_entry(file, name);
}

Entry read_linked_entry(const fs::path& link, std::string_view name) {
  std::error_code error;
  const fs::path target = fs::canonical(link, error);
  if (error) throw std::system_error(error, "it is a link to " + fs::read_symlink(link).string());
  const Descriptor directory = open_directory(target.parent_path());
  if (anyone_may_write(directory))
    throw std::runtime_error("it is a link into " + target.parent_path().string() + ", which anyone may write to");
  return read_entry_in(directory, target.filename(), name);
}

bool rename_over(const fs::path& from, const fs::path& to) {
  if (std::rename(from.c_str(), to.c_str()) == 0) return true;
  return errno == EISDIR && ::rmdir(to.c_str()) == 0 && std::rename(from.c_str(), to.c_str()) == 0;
}

// There is no fsync: what a power cut leaves fails its checksum, and is made again.
void publish(const fs::path& directory, std::string_view name, std::string_view bytes, mode_t mode) {
  const fs::path temporary = directory / temporary_file_name(name);
  const fs::path target = directory / entry_file_name(name);
  const Descriptor file = Descriptor::open(AT_FDCWD, temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL, mode);
  if (!file) throw_errno("write to", directory);
  static_cast<void>(file.try_lock());  // Tells eviction that the writer lives.
  ::fchmod(file.number(), mode);
  if (file.write(bytes)) {
    file.touch();
    if (rename_over(temporary, target)) return;
  }
  const int error = errno;
  ::unlink(temporary.c_str());
  errno = error;
  throw_errno("write", target);
}

}  // namespace

struct DiskStore::State {
  fs::path directory;
  Kind kind = Kind::cache;
  std::uint64_t max_bytes = UINT64_MAX;

  std::mutex size_mutex;
  std::optional<std::uint64_t> scanned_bytes;
  std::uint64_t written_since_scan = 0;

  // Tools that ship files, such as Kubernetes and Bazel, make a bundle's entries links.
  [[nodiscard]] Entry read(const Descriptor& parent, std::string_view name) const {
    const fs::path path = directory / entry_file_name(name);
    return kind == Kind::bundle && fs::is_symlink(path) ? read_linked_entry(path, name)
                                                        : read_entry_in(parent, path.filename(), name);
  }

  // Only a scan sees what other processes wrote, so each may pass the limit by `slack` before it looks.
  void keep_bound(std::uint64_t written) {
    if (max_bytes == UINT64_MAX) return;
    const std::uint64_t slack = max_bytes / 64;
    const std::lock_guard lock(size_mutex);
    written_since_scan += written;
    if (scanned_bytes && written_since_scan <= slack && *scanned_bytes + written_since_scan <= max_bytes) return;

    Listing listing = scan_directory(directory);
    const std::uint64_t total = listing.entry_bytes();
    // Making room for more than this entry spares a full cache a scan at every write.
    const std::uint64_t goal = total > max_bytes ? std::max(max_bytes - slack, written) : max_bytes;
    scanned_bytes = total - evict(std::move(listing), goal).bytes;
    written_since_scan = 0;
  }
};

DiskStore::DiskStore(fs::path directory, Kind kind, std::uint64_t max_bytes) : state_(std::make_unique<State>()) {
  // The store stays where it is when the program changes its working directory.
  std::error_code error;
  fs::path absolute = fs::absolute(directory, error);
  state_->directory = error ? std::move(directory) : std::move(absolute);
  state_->kind = kind;
  if (kind == Kind::cache) state_->max_bytes = max_bytes;
}

DiskStore::~DiskStore() = default;

const fs::path& DiskStore::directory() const { return state_->directory; }

std::optional<std::string> DiskStore::distrust() const {
  struct stat status {};
  if (::stat(directory().c_str(), &status) != 0) return std::nullopt;
  if (!S_ISDIR(status.st_mode)) return directory().string() + " is not a directory";
  if (const Descriptor opened = open_directory(directory()); opened && anyone_may_write(opened))
    return "anyone may write to " + directory().string() + " (chmod o-w would end that)";
  return std::nullopt;
}

fs::path DiskStore::path_of(std::string_view name) const { return directory() / entry_file_name(name); }

std::optional<Entry> DiskStore::read(std::string_view name, std::string* why_not) const try {
  if (!is_entry_name(name)) return std::nullopt;
  const Descriptor parent = open_directory(directory());
  if (!parent || anyone_may_write(parent)) return std::nullopt;
  if (!fs::exists(fs::symlink_status(path_of(name)))) return std::nullopt;
  Entry entry = state_->read(parent, name);
  if (state_->kind == Kind::cache) Descriptor::open(parent.number(), entry_file_name(name).c_str(), O_RDONLY).touch();
  return entry;
} catch (const std::exception& error) {
  if (why_not != nullptr) *why_not = error.what();
  return std::nullopt;
}

void DiskStore::write(std::string_view name, const Entry& entry) {
  if (!is_entry_name(name)) {
    throw std::system_error(std::make_error_code(std::errc::invalid_argument), "bad entry name " + std::string(name));
  }
  const std::string bytes = encode_entry(name, entry);
  // Refused, since it would push out every other entry and then itself.
  if (const std::uint64_t limit = std::min(state_->max_bytes, max_entry_bytes); bytes.size() > limit) {
    throw std::system_error(std::make_error_code(std::errc::file_too_large),
                            "an entry of " + std::to_string(bytes.size()) + " bytes is over the limit of " +
                                std::to_string(limit) + " for " + directory().string());
  }

  for (int attempt = 1;; ++attempt) {
    try {
      create();
      if (const auto why = distrust())
        throw std::system_error(std::make_error_code(std::errc::permission_denied), *why);
      publish(directory(), name, bytes, file_mode(state_->kind));
      break;
    } catch (const std::system_error& error) {
      const bool removed = error.code().value() == ENOENT || error.code().value() == ESTALE;
      if (!removed || attempt == write_attempts) throw;
    }
  }

  try {
    state_->keep_bound(bytes.size());
  } catch (const std::system_error&) {
    // The entry is in place, so the write has succeeded. The next one tries to evict again.
  }
}

void DiskStore::create() const {
  const mode_t mode = directory_mode(state_->kind);
  make_directories(directory(), mode);
  struct stat status {};
  if (::stat(directory().c_str(), &status) != 0) throw_errno("create", directory());
  if (!S_ISDIR(status.st_mode)) {
    errno = ENOTDIR;
    throw_errno("create", directory());
  }
  // An empty directory, as from `mktemp -d`, was made for the bundle. One with files in it is not ours to open up.
  std::error_code ignored;
  if (state_->kind == Kind::bundle && (status.st_mode & mode) != mode && fs::is_empty(directory(), ignored)) {
    add_permissions(directory(), mode);
  }
}

std::vector<EntryFile> DiskStore::list() const {
  std::vector<EntryFile> files = scan_directory(directory()).entries;
  for (EntryFile& file : files) {
    struct stat target {};
    if (state_->kind == Kind::bundle && ::stat(file.path.c_str(), &target) == 0)
      file.bytes = static_cast<std::uint64_t>(target.st_size);
  }
  return files;
}

Entry DiskStore::inspect(const EntryFile& file) const { return state_->read(open_directory(directory()), file.name); }

Removed DiskStore::prune(std::uint64_t max_bytes) {
  const std::lock_guard lock(state_->size_mutex);
  state_->scanned_bytes.reset();
  return evict(scan_directory(directory()), max_bytes);
}

}  // namespace kiln::cache
