#include "cache/disk_store.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <system_error>
#include <thread>

namespace {
bool locks_are_supported = true;
}

// Stands in for the C library's, to fail as it does on an NFS mount with no lock service.
extern "C" int flock(int descriptor, int operation) noexcept {
  if (locks_are_supported) return static_cast<int>(::syscall(SYS_flock, descriptor, operation));
  errno = ENOLCK;
  return -1;
}

namespace kiln::cache {
namespace {

namespace fs = std::filesystem;
using Kind = DiskStore::Kind;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::UnorderedElementsAre;
using ::testing::UnorderedElementsAreArray;

std::string name(int number) { return std::string(28, 'a') + std::to_string(1000 + number) + ".sm90"; }
std::string file_name(int number) { return name(number) + ".kiln"; }
Entry sample(std::size_t bytes = 100) { return {"metadata", std::string(bytes, 'p')}; }

std::string contents(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

void overwrite(const fs::path& path, const std::string& bytes) { std::ofstream(path, std::ios::binary) << bytes; }
unsigned mode_of(const fs::path& path) {
  return static_cast<unsigned>(fs::status(path).permissions() & fs::perms::all);
}

pid_t start_process(const std::function<bool()>& body) {
  const pid_t child = ::fork();
  if (child != 0) return child;
  try {
    std::_Exit(body() ? 0 : 1);
  } catch (const std::exception&) {
    std::_Exit(2);
  }
}

// The wait status, which is 0 if the body returned true.
int finish(pid_t child) {
  int status = -1;
  ::waitpid(child, &status, 0);
  return status;
}

fs::path make_root() {
  std::string pattern = fs::temp_directory_path() / "kiln-store-XXXXXX";
  if (::mkdtemp(pattern.data()) == nullptr) throw std::system_error(errno, std::generic_category(), pattern);
  return pattern;
}

class Store : public ::testing::Test {
 protected:
  void TearDown() override { fs::remove_all(root); }

  [[nodiscard]] fs::path path(int number) const { return directory / file_name(number); }

  [[nodiscard]] std::vector<std::string> files() const {
    std::vector<std::string> names;
    for (const auto& item : fs::directory_iterator(directory)) names.push_back(item.path().filename());
    return names;
  }

  // What inspect() says against the only entry.
  [[nodiscard]] std::string damage() const {
    const EntryFile file = store.list().at(0);
    try {
      static_cast<void>(store.inspect(file));
      return "";
    } catch (const std::runtime_error& error) {
      return error.what();
    }
  }

  const fs::path root = make_root();
  const fs::path directory = root / "parent" / "store";
  DiskStore store{directory, Kind::cache};
};

TEST_F(Store, AnotherStoreReadsWhatWasLastWritten) {
  const Entry entry{"{}", std::string("\0\xff\n", 3)};
  store.write(name(0), sample());
  store.write(name(0), entry);
  const std::optional<Entry> read = DiskStore(directory, Kind::cache).read(name(0));
  ASSERT_TRUE(read);
  EXPECT_EQ(read->metadata, entry.metadata);
  EXPECT_EQ(read->payload, entry.payload);
  EXPECT_THAT(files(), UnorderedElementsAre(file_name(0)));
}

TEST_F(Store, AMissingDirectoryIsEmptyAndIsNotMadeByLooking) {
  EXPECT_FALSE(store.read(name(0)));
  EXPECT_FALSE(store.distrust());
  EXPECT_THAT(store.list(), IsEmpty());
  EXPECT_EQ(store.prune(0).entries, 0U);
  EXPECT_TRUE(fs::is_empty(root));
}

TEST_F(Store, EveryTruncationAndBitFlipIsAMiss) {
  store.write(name(0), sample(10));
  const std::string good = contents(path(0));
  for (std::size_t i = 0; i < good.size(); ++i) {
    overwrite(path(0), good.substr(0, i));
    EXPECT_FALSE(store.read(name(0))) << "cut at " << i;
    EXPECT_THAT(damage(), HasSubstr(i == 0 ? "empty" : "truncated"));
    for (int bit = 0; bit < 8; ++bit) {
      std::string bad = good;
      bad[i] = static_cast<char>(bad[i] ^ (1 << bit));
      std::fstream(path(0), std::ios::binary | std::ios::in | std::ios::out) << bad;
      EXPECT_FALSE(store.read(name(0))) << "byte " << i << ", bit " << bit;
    }
  }
  EXPECT_THAT(damage(), HasSubstr("checksum"));
  store.write(name(0), sample());
  EXPECT_TRUE(store.read(name(0)));
}

TEST_F(Store, ARenamedEntryIsAMiss) {
  store.write(name(0), sample());
  fs::rename(path(0), path(1));
  EXPECT_FALSE(store.read(name(1)));
  EXPECT_THAT(damage(), HasSubstr("another name"));
}

TEST_F(Store, AHugeFileIsRefusedByItsHeader) {
  store.write(name(0), sample());
  fs::resize_file(path(0), std::uint64_t{1} << 36);
  EXPECT_FALSE(store.read(name(0)));
  EXPECT_THAT(damage(), HasSubstr("too long"));
}

TEST_F(Store, AFifoSymlinkOrDirectoryIsAMissAndIsReplaced) {
  store.write(name(0), sample());
  fs::rename(path(0), root / "target");
  const std::string target = contents(root / "target");
  fs::create_symlink(root / "target", path(0));
  ASSERT_EQ(::mkfifo(path(1).c_str(), 0600), 0);
  fs::create_directory(path(2));
  for (int i = 0; i < 3; ++i) {
    EXPECT_FALSE(store.read(name(i))) << i;
    store.write(name(i), sample(5));
    EXPECT_TRUE(store.read(name(i))) << i;
  }
  EXPECT_EQ(contents(root / "target"), target);
}

TEST_F(Store, AnOddNameReachesNoFile) {
  for (const std::string& odd : {std::string(), "../" + name(0), name(0) + "/x", name(0) + '\0', name(0) + ".x",
                                 std::string(5000, 'a') + ".cpu", std::string(32, 'A') + ".cpu"}) {
    EXPECT_THROW(store.write(odd, sample()), std::system_error);
    EXPECT_FALSE(store.read(odd));
    const EntryLock lock = store.lock(odd);
    EXPECT_TRUE(fs::is_empty(root));
  }
}

TEST_F(Store, ACacheIsPrivateAndABundlePublicWhateverTheUmask) {
  for (const mode_t mask : {0U, 077U, 0277U}) {
    const fs::path base = root / std::to_string(mask);
    const mode_t before = ::umask(mask);
    DiskStore(base / "bundle", Kind::bundle).write(name(0), sample());
    DiskStore(base / "cache/", Kind::cache).write(name(0), sample());
    ::umask(before);
    EXPECT_EQ(mode_of(base), 0755U);
    EXPECT_EQ(mode_of(base / "bundle"), 0755U);
    EXPECT_EQ(mode_of(base / "bundle" / file_name(0)), 0644U);
    EXPECT_EQ(mode_of(base / "cache"), 0700U);
    EXPECT_EQ(mode_of(base / "cache" / file_name(0)), 0600U);
  }
}

TEST_F(Store, ABundleOpensUpAnExistingDirectoryOnlyIfItIsEmpty) {
  store.create();
  DiskStore(directory, Kind::bundle).create();
  DiskStore(root, Kind::bundle).create();
  EXPECT_EQ(mode_of(directory), 0755U);
  EXPECT_EQ(mode_of(root), 0700U);
}

TEST_F(Store, NothingThatAnyoneMayWriteToIsLoaded) {
  store.write(name(0), sample());
  store.write(name(1), sample());
  fs::permissions(path(0), fs::perms::others_write, fs::perm_options::add);
  EXPECT_FALSE(store.read(name(0)));
  EXPECT_TRUE(store.read(name(1)));

  fs::permissions(directory, fs::perms::all | fs::perms::sticky_bit);
  EXPECT_THAT(store.distrust().value_or(""), HasSubstr("anyone may write"));
  EXPECT_FALSE(store.read(name(1)));
  EXPECT_THROW(store.write(name(2), sample()), std::system_error);
}

TEST_F(Store, AnUnusableDirectoryFailsWritesButNotReadsOrLocks) {
  overwrite(root / "parent", "a file");
  EXPECT_THROW(store.write(name(0), sample()), std::system_error);
  EXPECT_FALSE(store.read(name(0)));
  EXPECT_NO_THROW(static_cast<void>(store.lock(name(0))));
}

TEST_F(Store, AWriteWithNoRoomKeepsTheOldEntryAndLeavesNoFile) {
  store.write(name(0), sample());
  const pid_t child = start_process([&] {
    const rlimit limit{1000, 1000};
    ::setrlimit(RLIMIT_FSIZE, &limit);
    try {
      store.write(name(0), sample(5000));
      return false;
    } catch (const std::system_error&) {
      return true;
    }
  });
  EXPECT_EQ(finish(child), 0);
  EXPECT_EQ(store.read(name(0)).value().payload, sample().payload);
  EXPECT_THAT(files(), UnorderedElementsAre(file_name(0)));
}

TEST_F(Store, ADirectoryRemovedDuringTheRunIsMadeAgain) {
  store.write(name(0), sample());
  const EntryLock lock = store.lock(name(1));
  fs::remove_all(root / "parent");
  EXPECT_FALSE(store.read(name(0)));
  store.write(name(1), sample());
  EXPECT_TRUE(store.read(name(1)));
}

TEST_F(Store, TheLeastRecentlyUsedEntryGoesFirst) {
  DiskStore small(directory, Kind::cache, 3500);
  for (int i = 0; i < 3; ++i) small.write(name(i), sample(1000));
  EXPECT_TRUE(small.read(name(0)));
  small.write(name(3), sample(1000));
  EXPECT_THROW(small.write(name(4), sample(4000)), std::system_error);
  EXPECT_THAT(files(), UnorderedElementsAre(file_name(0), file_name(2), file_name(3)));
}

TEST_F(Store, TwoWritersKeepTheBoundBetweenThem) {
  constexpr std::uint64_t limit = 32'000;
  DiskStore first(directory, Kind::cache, limit);
  DiskStore second(directory, Kind::cache, limit);
  std::uint64_t total = 0;
  for (int i = 0; i < 300; ++i) {
    (i % 2 == 0 ? first : second).write(name(i), sample());
    total = 0;
    for (const EntryFile& file : store.list()) total += file.bytes;
    ASSERT_LE(total, limit + 2 * limit / 64);
  }
  EXPECT_GT(total, limit * 9 / 10);
}

TEST_F(Store, NeitherInspectingNorReadingABundleCountsAsAUse) {
  store.write(name(0), sample());
  const EntryFile before = store.list().at(0);
  EXPECT_EQ(store.inspect(before).metadata, "metadata");
  EXPECT_TRUE(DiskStore(directory, Kind::bundle).read(name(0)));
  EXPECT_EQ(store.list().at(0).last_use, before.last_use);
}

TEST_F(Store, ClearingRemovesOnlyTheStoresOwnIdleFiles) {
  store.write(name(0), sample());
  const std::uint64_t bytes = fs::file_size(path(0));
  for (const char* suffix : {"", ".lock", ".0123456789abcdef.tmp"}) overwrite(directory / (file_name(1) + suffix), "");
  std::vector<std::string> kept{"notes.kiln",           "x.tmp", "x.lock", name(0), file_name(0) + ".bak",
                                file_name(0) + ".1.tmp"};
  for (const std::string& other : kept) overwrite(directory / other, "mine");
  fs::create_directory(path(2));
  overwrite(path(2) / file_name(0), "mine");
  const EntryLock lock = store.lock(name(3));
  kept.insert(kept.end(), {file_name(2), file_name(3) + ".lock"});

  const Removed removed = store.prune(0);
  EXPECT_EQ(removed.entries, 2U);
  EXPECT_EQ(removed.bytes, bytes);
  EXPECT_THAT(files(), UnorderedElementsAreArray(kept));
  EXPECT_EQ(contents(path(2) / file_name(0)), "mine");
}

TEST_F(Store, ClearingNeverFailsALiveWriter) {
  const std::jthread clearer([&](const std::stop_token& stop) {
    DiskStore other(directory, Kind::cache);
    while (!stop.stop_requested()) EXPECT_NO_THROW(other.prune(0));
  });
  for (int i = 0; i < 500; ++i) {
    const EntryLock lock = store.lock(name(i));
    ASSERT_NO_THROW(store.write(name(i), sample()));
  }
}

TEST_F(Store, ProcessesStartedTogetherMakeAnEntryOnce) {
  std::vector<pid_t> ranks(32);
  for (pid_t& rank : ranks) {
    rank = start_process([&] {
      const EntryLock lock = store.lock(name(0), std::chrono::minutes(5));
      if (store.read(name(0))) return true;
      std::ofstream(root / "made", std::ios::app) << 'x';
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
      store.write(name(0), sample());
      return true;
    });
  }
  for (const pid_t rank : ranks) EXPECT_EQ(finish(rank), 0);
  EXPECT_EQ(contents(root / "made"), "x");
  EXPECT_THAT(files(), UnorderedElementsAre(file_name(0)));
}

TEST_F(Store, AKilledWriterBlocksNobodyAndLeavesNoBadEntry) {
  store.write(name(0), sample());
  for (int round = 0; round < 10; ++round) {
    const pid_t writer = start_process([&]() -> bool {
      const EntryLock lock = store.lock(name(0));
      while (true) store.write(name(0), sample(1 << 20));
    });
    ASSERT_GT(writer, 0);
    std::this_thread::sleep_for(std::chrono::milliseconds(round));
    ::kill(writer, SIGKILL);
    finish(writer);
    const EntryLock lock = store.lock(name(0), std::chrono::milliseconds::max());
    EXPECT_TRUE(store.read(name(0)));
  }
  store.prune(UINT64_MAX);
  EXPECT_THAT(files(), UnorderedElementsAre(file_name(0)));
}

TEST_F(Store, WithoutLocksNobodyWaitsAndEntriesAreStillSaved) {
  const auto without_locks = [&] {
    locks_are_supported = false;
    ::alarm(60);
    const EntryLock first = store.lock(name(0), std::chrono::hours(1));
    const EntryLock second = store.lock(name(0), std::chrono::hours(1));
    store.write(name(0), sample());
    return store.read(name(0)).has_value();
  };
  EXPECT_EQ(finish(start_process(without_locks)), 0);
  EXPECT_THAT(files(), UnorderedElementsAre(file_name(0)));
}

TEST_F(Store, ALockHeldTooLongIsGivenUpOnAndStaysItsHolders) {
  const EntryLock held = store.lock(name(0));
  static_cast<void>(store.lock(name(0), std::chrono::milliseconds(5)));
  EXPECT_THAT(files(), UnorderedElementsAre(file_name(0) + ".lock"));
}

}  // namespace
}  // namespace kiln::cache
