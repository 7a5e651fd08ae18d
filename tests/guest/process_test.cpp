// The process around the cpu device: its environment, locale, compiler, threads and exit.
#include <dlfcn.h>
#include <gmock/gmock.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <clocale>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <locale>
#include <set>
#include <thread>

#include <kiln/kiln.h>

#include "tests/support/device.h"
#include "tests/support/process.h"
#include "tests/support/scratch_directory.h"
#include "tests/support/workout.h"

namespace kiln::testing {
namespace {

using namespace ::testing;
namespace fs = std::filesystem;

int doubled(const Context& ctx, std::string_view name, int value) {
  const Tensor y = ctx.empty({1}, DType::i32);
  elementwise(name, "int x -> int y", "y = 2 * x;")(ctx, value, y);
  return ctx.download<int>(y).at(0);
}

void use_compiler(const fs::path& path) {
  reconfigure([&](Settings& settings) {
    settings.host_compiler = path;
    settings.cache_dir.clear();
  });
}

TEST(Missing, DriverSaysWhatToInstallAndIsNoSilentFallToCpu) {
  if (::dlopen("libcuda.so.1", RTLD_LAZY) != nullptr) GTEST_SKIP() << "needs a machine with no driver";
  EXPECT_THAT([] { return Context("cuda"); }, ThrowsMessage<DeviceError>(HasSubstr("no NVIDIA driver")));
}

TEST(Missing, HostCompilerSaysWhatToInstallAndTheCallCanBeTriedAgain) {
  in_new_process([] {
    const Context ctx("cpu");
    const fs::path good = settings().host_compiler;
    use_compiler("/nowhere/c++");
    EXPECT_THAT([&] { doubled(ctx, "retried", 1); }, ThrowsMessage<CompileError>(HasSubstr("Install g++")));
    use_compiler("false");
    EXPECT_THAT([&] { doubled(ctx, "retried", 1); }, ThrowsMessage<CompileError>(HasSubstr("does not compile")));
    use_compiler(good);
    EXPECT_EQ(doubled(ctx, "retried", 21), 42);
  });
}

TEST(Fork, WhileOtherThreadsCompileAndCallGivesAChildThatCanMakeTheSameCalls) {
  in_new_process([] {
    use_compiler(settings().host_compiler);
    const Context ctx("cpu");
    const std::jthread caller([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) doubled(ctx, "shared", 1);
    });
    for (int child = 0; child < 50; ++child) {
      std::this_thread::sleep_for(std::chrono::milliseconds(child == 0 ? 50 : 1));
      in_fork([&] {
        ::alarm(60);
        EXPECT_EQ(doubled(ctx, "shared", 2), 4);
      });
    }
  });
}

TEST(UsersText, IsNeverReadAsACommandOrAPath) {
  in_new_process([] {
    const ScratchDirectory directory;
    const std::string awkward = "a b; touch mark; $(touch mark) `touch mark` 'c' \"d\"";
    fs::current_path(directory.path());
    fs::create_directory(awkward);
    ::setenv("TMPDIR", (directory.path() / awkward).c_str(), 1);
    use_compiler(settings().host_compiler);
    reconfigure([&](Settings& settings) { settings.dump = awkward; });
    EXPECT_EQ(doubled(Context("cpu"), "../" + awkward, 2), 4);
    use_compiler("touch mark; c++");
    EXPECT_THROW(doubled(Context("cpu"), "other", 2), CompileError);
    EXPECT_THAT(std::vector<fs::path>(fs::directory_iterator("."), {}), SizeIs(1));
    EXPECT_THAT(std::vector<fs::path>(fs::directory_iterator(awkward), {}), SizeIs(2));
  });
}

std::string contents_of_files_in(const fs::path& directory) {
  std::string contents;
  for (const fs::path& path : std::set<fs::path>(fs::directory_iterator(directory), {})) {
    std::ifstream file(path, std::ios::binary);
    contents += path.filename().string() + std::string(std::istreambuf_iterator<char>(file), {});
  }
  return contents;
}

// Turkish has a decimal comma, groups of digits, and a capital I whose small letter is not i.
TEST(Locale, ChangesNeitherSourceNorBinariesNorManifestsNorResults) {
  in_new_process([] {
    const ScratchDirectory directory;
    const std::string define = "localedef -i tr_TR -f ISO-8859-9 '" + (directory.path() / "comma").string() + "'";
    ASSERT_EQ(std::system(define.c_str()), 0) << "this test needs the package `locales`";
    ::setenv("LOCPATH", directory.path().c_str(), 1);
    for (const char* locale : {"C", "comma"}) {
      in_fork([&] {
        ::setenv("LC_ALL", locale, 1);
        ::setenv("KILN_CACHE_MAX", "1.5GIB", 1);
        EXPECT_EQ(std::locale::global(std::locale(locale)), std::locale::classic());
        const fs::path output = directory.path() / (locale + std::string("-output"));
        EXPECT_EQ(::setenv("KILN_CACHE_DIR", output.c_str(), 1), 0);
        EXPECT_EQ(settings().cache_max, 3U << 29);
        const Kernel kernel =
            elementwise("SCALE_IT", "constexpr float k, float w = 0.25, float x -> float y", "y = k * w * x + 1.5f;");
        precompile("sm_90", [&](Context& dry) { kernel(dry, 1234.5, none, 0.5, dry.empty({4096}, DType::f32)); });
        reconfigure([&](Settings& settings) {
          settings.cache_dir.clear();
          settings.dump = output;
          settings.record = output / "calls.jsonl";
        });
        const Context ctx("cpu");
        const Tensor y = ctx.empty({4096}, DType::f32);
        kernel(ctx, 1234.5, none, 0.5, y);
        EXPECT_THAT(ctx.download<float>(y), Each(155.8125F));
      });
    }
    const std::string expected = contents_of_files_in(directory.path() / "C-output");
    EXPECT_THAT(expected, AllOf(HasSubstr("\177ELF"), HasSubstr("1234.5"), HasSubstr("Generated by kiln")));
    EXPECT_TRUE(contents_of_files_in(directory.path() / "comma-output") == expected);
  });
}

TEST(Threads, ThatAreWarmDoNotWaitForAnothersCompile) {
  in_new_process([] {
    const ScratchDirectory directory;
    const fs::path gate = directory.path() / "gate", script = directory.path() / "compiler";
    const Context ctx("cpu");
    EXPECT_EQ(doubled(ctx, "warm", 1), 2);
    ASSERT_EQ(::mkfifo(gate.c_str(), 0600), 0);
    std::ofstream(script) << "#!/bin/sh\ncat " << gate << "\nexec " << settings().host_compiler << " \"$@\"\n";
    fs::permissions(script, fs::perms::owner_all);
    use_compiler(script);
    const std::jthread cold([&] { EXPECT_EQ(doubled(ctx, "cold", 2), 4); });
    // Opening waits for the compiler to start, and it goes on when this is closed.
    const std::ofstream held(gate);
    EXPECT_EQ(doubled(ctx, "warm", 3), 6);
    std::jthread([] { EXPECT_EQ(doubled(Context("cpu"), "warm", 4), 8); }).join();
    EXPECT_EQ(cache_stats("cpu").loads, 1U);
  });
}

// Made before anything of kiln's, so it is destroyed after all of that.
struct LateCaller {
  ~LateCaller() {
    if (ctx) std::cerr << doubled(*ctx, "early", 2) << " and " << doubled(Context("cpu"), unique_name("late"), 3);
  }
  std::optional<Context> ctx;
} late_caller;

TEST(Exit, LetsAStaticDestructorMakeWarmAndColdCalls) {
  in_new_process([] { EXPECT_EQ(doubled(late_caller.ctx.emplace("cpu"), "early", 1), 2); }, "4 and 6");
}

TEST(Unloading, UnmapsKernelsAndKeepsTensors) {
  in_new_process([] {
    const auto is_mapped = [] {
      std::ifstream maps("/proc/self/maps");
      return std::string(std::istreambuf_iterator<char>(maps), {}).find("kiln_transient_") != std::string::npos;
    };
    const Tensor kept = Context("cpu").upload(std::vector<int>{7}, {1});
    for (int round = 1; round <= 2; ++round) {
      EXPECT_EQ(doubled(Context("cpu"), "transient", round), 2 * round);
      EXPECT_TRUE(is_mapped());
      unload_kernels("cpu");
      EXPECT_FALSE(is_mapped());
    }
    EXPECT_THAT(Context("cpu").download<int>(kept), ElementsAre(7));
  });
}

TEST(Debug, ThrowsABadIndexFromItsCallAndRefusesUnmappedMemory) {
  in_new_process([] {
    ::setenv("KILN_DEBUG", "yes", 1);
    EXPECT_THAT([] { return settings(); }, ThrowsMessage<ValueError>(HasSubstr("KILN_DEBUG")));
    ::setenv("KILN_DEBUG", "1", 1);
    const Context ctx("cpu");
    const Tensor x = ctx.upload(std::vector<int>{1, 5}, {2});
    EXPECT_THROW(index_fill_(ctx, x, 0, x, 0), IndexError);
    EXPECT_THAT(ctx.download<int>(x), ElementsAre(1, 5));

    const auto page = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
    auto* const data =
        static_cast<char*>(::mmap(nullptr, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    ::munmap(data + page, page);
    const auto read = [&](std::size_t bytes) {
      return ctx.download<int>(Tensor::wrap(data, DType::u8, {bytes}, "cpu"));
    };
    EXPECT_THAT([&] { return read(page + 1); }, ThrowsMessage<ValueError>(HasSubstr("not mapped")));
    EXPECT_THAT(read(page), Each(0));
  });
}

}  // namespace
}  // namespace kiln::testing
