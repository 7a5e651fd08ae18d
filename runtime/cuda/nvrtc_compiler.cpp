#include "runtime/cuda/nvrtc_compiler.h"

#include <dlfcn.h>
#include <llvm/ADT/ScopeExit.h>
#include <nvrtc.h>

#include <algorithm>
#include <filesystem>
#include <vector>

#include "codegen/graph/definition.h"
#include "core/text.h"
#include "runtime/compile_failure.h"
#include "runtime/cuda/driver.h"
#include "runtime/cuda/nvrtc_lifetime.h"
#include "runtime/cuda/toolkit.h"
#include "runtime/environment.h"

namespace kiln::detail {
namespace {

constexpr int newest_nvrtc_major = 13;

#define KILN_NVRTC_FUNCTIONS(F) \
  F(nvrtcVersion)               \
  F(nvrtcGetErrorString)        \
  F(nvrtcCreateProgram)         \
  F(nvrtcDestroyProgram)        \
  F(nvrtcCompileProgram)        \
  F(nvrtcAddNameExpression)     \
  F(nvrtcGetLoweredName)        \
  F(nvrtcGetProgramLogSize)     \
  F(nvrtcGetProgramLog)         \
  F(nvrtcGetCUBINSize)          \
  F(nvrtcGetCUBIN)              \
  F(nvrtcGetPTXSize)            \
  F(nvrtcGetPTX)                \
  F(nvrtcGetNumSupportedArchs)  \
  F(nvrtcGetSupportedArchs)

class LoadedNvrtc final : public NvrtcCompiler {
 public:
  LoadedNvrtc(void* library, const std::string& opened_as) {
#define KILN_FIND(name)                                                   \
  name##_ = reinterpret_cast<decltype(&(name))>(::dlsym(library, #name)); \
  if (name##_ == nullptr) fail<CompileError>("{} is not NVRTC, or is too old: it has no {}", opened_as, #name);
    KILN_NVRTC_FUNCTIONS(KILN_FIND)
#undef KILN_FIND
    require(nvrtcVersion_(&major_, &minor_), "nvrtcVersion");
    int count = 0;
    require(nvrtcGetNumSupportedArchs_(&count), "nvrtcGetNumSupportedArchs");
    architectures_.resize(static_cast<std::size_t>(count));
    require(nvrtcGetSupportedArchs_(architectures_.data()), "nvrtcGetSupportedArchs");

    Dl_info found{};
    path_ = ::dladdr(reinterpret_cast<void*>(nvrtcVersion_), &found) != 0 ? found.dli_fname : opened_as;
    // NVRTC opens this by name alone, which fails outside the loader's path unless it is already loaded.
    const auto builtins =
        std::filesystem::path(path_).replace_filename(text("libnvrtc-builtins.so.{}.{}", major_, minor_));
    ::dlopen(builtins.c_str(), RTLD_NOW | RTLD_LOCAL);
  }

  [[nodiscard]] std::string flavor() const override { return cuda_flavor(major_); }
  [[nodiscard]] std::string version() const override { return text("NVRTC {}.{}", major_, minor_); }
  [[nodiscard]] std::string path() const override { return path_; }

  void require_support(Architecture architecture) const override {
    if (std::ranges::count(architectures_, architecture.sm) == 0) {
      fail<CompileError>(
          "{} ({}) can't compile for {}: it knows the SM versions {}. Install a CUDA toolkit that has it, or NVIDIA's "
          "nvidia-cuda-nvrtc package from PyPI and name its libnvrtc.so in KILN_NVRTC",
          version(), path_, architecture.name(),
          std::vector<std::int64_t>(architectures_.begin(), architectures_.end()));
    }
  }

  [[nodiscard]] std::string compile(const CompileRequest& request) const override {
    return build(request, nvrtcGetCUBINSize_, nvrtcGetCUBIN_);
  }
  [[nodiscard]] std::string compile_to_ptx(const CompileRequest& request) const override {
    return without_terminator(build(request, nvrtcGetPTXSize_, nvrtcGetPTX_));
  }

 private:
  using GetSize = nvrtcResult (*)(nvrtcProgram, std::size_t*);
  using GetBytes = nvrtcResult (*)(nvrtcProgram, char*);

  static std::string without_terminator(std::string text) { return text.erase(text.find_last_not_of('\0') + 1); }

  void require(nvrtcResult result, const char* call) const {
    if (result != NVRTC_SUCCESS) fail<CompileError>("{} failed: {}", call, nvrtcGetErrorString_(result));
  }

  [[nodiscard]] std::string fetch(nvrtcProgram program, GetSize get_size, GetBytes get_bytes) const {
    std::size_t size = 0;
    require(get_size(program, &size), "reading NVRTC's output");
    std::string bytes(size, '\0');
    require(get_bytes(program, bytes.data()), "reading NVRTC's output");
    return bytes;
  }

  [[nodiscard]] std::vector<std::string> options_for(const CompileRequest& request) const {
    const std::pair version(major_, minor_);
    // The instructions for fp4 are only in the target that is for one architecture alone.
    const bool is_specific = request.architecture.sm >= 100 && version >= std::pair(12, 9) &&
                             request.source.find("__CUDA_ARCH_SPECIFIC__") != std::string_view::npos;
    std::vector<std::string> options{"--gpu-architecture=" + request.architecture.name() + (is_specific ? "a" : ""),
                                     "--std=c++17", "--disable-warnings"};
    if (request.fast_math || !request.is_raw())
      options.emplace_back(request.fast_math ? "--use_fast_math" : "--fmad=false");
    // Helpers then need no __device__, and older versions don't take a lambda within a generic lambda for host code.
    // Otherwise it is left off: it also puts every constant in device memory.
    if (request.defines_functions || request.is_raw() || version < std::pair(12, 9))
      options.emplace_back("--device-as-default-execution-space");
    if (request.line_info) options.emplace_back("--generate-line-info");
    const bool needs_all_of_cuda =
        request.is_raw() ||
        (request.kernel != nullptr && request.kernel->text().options.preamble.find("include") != std::string::npos);
    if (needs_all_of_cuda) {
      for (const std::filesystem::path& folder : request.include_dirs())
        options.push_back("--include-path=" + folder.native());
      for (const std::filesystem::path& folder : toolkit_headers(path_))
        options.push_back("--include-path=" + folder.native());
    }
    // It saves time.
    if (version >= std::pair(12, 4) && !needs_all_of_cuda) options.emplace_back("--minimal");
    if (version >= std::pair(12, 4)) options.emplace_back("--modify-stack-limit=false");
    // NVRTC's own cache would initialise the driver, and break a later fork.
    if (version >= std::pair(12, 9)) options.emplace_back("--no-cache");
    return options;
  }

  [[nodiscard]] std::string build(const CompileRequest& request, GetSize get_size, GetBytes get_bytes) const {
    require_support(request.architecture);
    const UsingNvrtc use;
    nvrtcProgram program = nullptr;
    require(nvrtcCreateProgram_(&program, std::string(request.source).c_str(), "generated.cu", 0, nullptr, nullptr),
            "nvrtcCreateProgram");
    const auto destroy = llvm::make_scope_exit([&] { nvrtcDestroyProgram_(&program); });
    const std::string name(request.name);
    if (request.is_raw()) require(nvrtcAddNameExpression_(program, name.c_str()), "nvrtcAddNameExpression");
    const std::vector<std::string> options = options_for(request);
    std::vector<const char*> pointers(options.size());
    std::ranges::transform(options, pointers.begin(), &std::string::c_str);
    const nvrtcResult result = nvrtcCompileProgram_(program, static_cast<int>(pointers.size()), pointers.data());
    if (result != NVRTC_SUCCESS) {
      throw compile_failure(request, text("{}, {}", version(), nvrtcGetErrorString_(result)),
                            without_terminator(fetch(program, nvrtcGetProgramLogSize_, nvrtcGetProgramLog_)));
    }
    std::string output = fetch(program, get_size, get_bytes);
    if (request.is_raw() && get_bytes == nvrtcGetCUBIN_) {
      const char* symbol = nullptr;
      require(nvrtcGetLoweredName_(program, name.c_str(), &symbol), "nvrtcGetLoweredName");
      output.append(1, '\0').append(symbol);
    }
    return output;
  }

#define KILN_MEMBER(name) decltype(&(name)) name##_ = nullptr;
  KILN_NVRTC_FUNCTIONS(KILN_MEMBER)
#undef KILN_MEMBER
  int major_ = 0;
  int minor_ = 0;
  std::vector<int> architectures_;
  std::string path_;
};

// The newest that the driver can run comes first. Each major version is looked for where the loader looks, then in the
// toolkit that the environment names, then in the usual places.
std::vector<std::string> candidates(int newest_major) {
  std::vector<std::string> paths;
  for (int major = newest_major; major >= oldest_nvrtc_major; --major) {
    const std::string name = text("libnvrtc.so.{}", major);
    paths.push_back(name);
    for (const std::filesystem::path& toolkit : toolkit_roots())
      paths.insert(paths.end(), {toolkit / "lib64" / name, toolkit / "lib" / name});
    paths.push_back(text("/usr/local/cuda-{}/lib64/{}", major, name));
  }
  return paths;
}

const NvrtcCompiler* open_nvrtc(const std::filesystem::path& named) {
  const UsingNvrtc use;
  if (!named.empty()) {
    if (void* library = ::dlopen(named.c_str(), RTLD_NOW | RTLD_LOCAL)) return new LoadedNvrtc(library, named);
    fail<CompileError>("KILN_NVRTC names a library that can't be loaded: {}", ::dlerror());
  }
  const int driver_major = driver_major_version();
  const std::vector<std::string> paths =
      candidates(driver_major >= oldest_nvrtc_major ? driver_major : newest_nvrtc_major);
  for (const std::string& path : paths) {
    if (void* library = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) return new LoadedNvrtc(library, path);
  }
  const bool needs_12 = driver_major == 12;
  fail<CompileError>(
      "NVRTC was not found{}. Install the CUDA toolkit, or NVIDIA's nvidia-cuda-nvrtc{} package from PyPI and name its "
      "libnvrtc.so in KILN_NVRTC. Tried: {}",
      needs_12 ? " for CUDA 12, the newest that the driver runs" : "", needs_12 ? "-cu12" : "", joined(paths));
}

}  // namespace

const NvrtcCompiler& nvrtc_compiler() {
  const std::shared_ptr<Environment> environment = Environment::current();
  if (!environment->settings().compile)
    throw CompileError("compiling is off (KILN_COMPILE=never), so NVRTC is not loaded");
  static const NvrtcCompiler* const compiler = open_nvrtc(environment->settings().nvrtc);
  return *compiler;
}

}  // namespace kiln::detail
