#include "runtime/cpu/host_compiler.h"

#include <fcntl.h>
#include <llvm/ADT/ScopeExit.h>
#include <spawn.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <system_error>
#include <vector>

#include "codegen/emit/raw_source.h"
#include "codegen/emit/summary.h"
#include "core/text.h"
#include "runtime/compile_failure.h"
#include "runtime/environment.h"
#include "runtime/files.h"

namespace kiln::detail {
namespace {

// A sanitizer build of kiln checks its kernels too.
constexpr std::string_view sanitizers = KILN_SANITIZERS;

// Runs a program without a shell, with its output in `log`. Returns whether it is known to have failed.
bool fails(std::vector<std::string> command, const std::filesystem::path& log) {
  std::vector<char*> words(command.size() + 1, nullptr);
  std::ranges::transform(command, words.begin(), [](std::string& word) { return word.data(); });
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  const auto destroy = llvm::make_scope_exit([&] { ::posix_spawn_file_actions_destroy(&actions); });
  ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  ::posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
  ::posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  if (const int error = ::posix_spawnp(&child, words[0], &actions, nullptr, words.data(), environ)) {
    fail<CompileError>(
        "the cpu device needs a C++ compiler, and {} can't be run ({}). Install g++ or clang, or name one in KILN_CXX",
        command[0], std::generic_category().message(error));
  }
  // A program that ignores SIGCHLD gets no status, and then the output tells.
  int status = 0;
  while (::waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status != 0;
}

class HostCompiler final : public Compiler {
 public:
  [[nodiscard]] std::string flavor() const override { return host_flavor(); }
  [[nodiscard]] std::string version() const override { return Environment::current()->settings().host_compiler; }
  void require_support(Architecture /*architecture*/) const override {}

  [[nodiscard]] std::string compile(const CompileRequest& request) const override {
    try {
      const TemporaryDirectory directory;
      const auto source = directory.path() / "generated.cpp";
      const auto library = directory.path() / "kernel.so";
      const auto log = directory.path() / "log";
      const std::string code =
          request.is_raw() ? with_shared_memory_for_cpu(request.source) : std::string(request.source);
      replace_file(source, cpu_prelude(code) + code);
      // Like a GPU, it contracts nothing, and may read memory as any type. Optimising would cost more than it saves.
      std::vector<std::string> command{version(),
                                       "-std=c++17",
                                       "-O0",
                                       "-w",
                                       "-pipe",
                                       "-shared",
                                       "-fPIC",
                                       "-fvisibility=hidden",
                                       "-fno-exceptions",
                                       "-fno-rtti",
                                       "-fno-threadsafe-statics",
                                       "-fno-strict-aliasing",
                                       "-ffp-contract=off",
                                       "-fsigned-char",
                                       "-fdiagnostics-color=never",
                                       source,
                                       "-o",
                                       library};
      for (const std::filesystem::path& folder : request.include_dirs()) command.insert(command.end(), {"-I", folder});
      if (sanitizers.empty()) {
        command.insert(command.end(),
                       {request.line_info ? "-g" : "-s", "-nodefaultlibs", "-lm", "-lc", "-lgcc", "-Wl,-z,defs"});
      } else {
        command.insert(command.end(), {text("-fsanitize={}", sanitizers), "-fno-sanitize-recover=all",
                                       request.line_info ? "-g" : "-g1"});
      }
      if (fails(command, log) || !std::filesystem::exists(library))
        throw compile_failure(request, version(), read_file(log));
      return read_file(library);
    } catch (const std::system_error& error) {
      fail<CompileError>("{}: the cpu device can't compile without a temporary directory (set TMPDIR): {}",
                         request.name, error.what());
    }
  }
};

}  // namespace

std::string host_flavor() {
  utsname system{};
  ::uname(&system);
  return "host" + digest_of(text("{} {}", &system.machine[0], sanitizers)).substr(0, 4);
}

const Compiler& host_compiler() {
  if (!Environment::current()->settings().compile) throw CompileError("compiling is off (KILN_COMPILE=never)");
  static const auto& compiler = *new HostCompiler;
  return compiler;
}

}  // namespace kiln::detail
