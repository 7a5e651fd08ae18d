#include <llvm/ADT/StringRef.h>
#include <unistd.h>

#include <iostream>
#include <map>
#include <mutex>
#include <nlohmann/json.hpp>
#include <set>

#include "codegen/emit/template_library.h"
#include "codegen/manifest/reader.h"
#include "codegen/plan/kernel_set.h"
#include "core/parallel.h"
#include "core/text.h"
#include "runtime/files.h"
#include "runtime/kernels/binaries.h"
#include "runtime/kernels/bundle.h"
#include "runtime/kernels/entry_metadata.h"
#include "tools/kernel_cache/commands.h"
#include "tools/kernel_cache/report.h"

namespace kiln::tools {
namespace {

using namespace detail;

struct WantedKernel {
  KernelSpec spec;
  Architecture architecture;
  std::string origin;  // FILE:LINE
};

// The kernels that some manifests need, each once.
class Wanted {
 public:
  Wanted(std::vector<Architecture> architectures, bool with_reserve)
      : architectures_(std::move(architectures)), modes_{PlanMode::tuned} {
    if (with_reserve) modes_.push_back(PlanMode::reserve);
  }

  // Reports every bad line, so that one run shows all there is to fix.
  void read(const std::filesystem::path& manifest) {
    const std::string contents = read_file(manifest == "-" ? "/dev/stdin" : manifest);
    std::vector<ManifestLine> lines;
    attempt(manifest, [&] { lines = split_manifest(contents); });
    if (llvm::StringRef(contents).trim().empty()) std::cerr << text("{}: the manifest is empty\n", manifest);
    for (const ManifestLine& line : lines) {
      const std::string origin = text("{}:{}", manifest, line.number);
      if (seen_lines_.emplace(line.text).second) attempt(origin, [&] { add_line(line.text, origin); });
    }
  }

  [[nodiscard]] const std::vector<WantedKernel>& kernels() const { return kernels_; }
  [[nodiscard]] const std::string& manifest() const { return manifest_; }
  [[nodiscard]] int bad_lines() const { return bad_lines_; }

 private:
  template <class Work>
  void attempt(const std::string& origin, const Work& work) {
    constexpr int most_shown = 20;
    try {
      work();
    } catch (const Error& error) {
      if (++bad_lines_ <= most_shown) std::cerr << origin << ": " << error.what() << '\n';
    }
  }

  void add_line(std::string_view line, const std::string& origin) {
    const nlohmann::json json = parse_line(line);
    for (const Architecture architecture : architectures_) {
      for (const PlanMode mode : modes_) {
        for (const auto& [key, spec] : kernels_of_line(json, target_for(architecture), mode)) {
          if (keys_.insert(key + architecture.name()).second) kernels_.push_back({spec, architecture, origin});
        }
      }
    }
    manifest_.append(line).append("\n");
  }

  std::vector<Architecture> architectures_;
  std::vector<PlanMode> modes_;
  std::set<std::string> seen_lines_, keys_;
  std::vector<WantedKernel> kernels_;
  std::string manifest_;
  int bad_lines_ = 0;
};

// Counts finished kernels, and draws a bar if stderr is a terminal.
class Progress {
 public:
  explicit Progress(std::size_t total) : total_(total) { draw(); }

  void succeed(bool was_compiled) {
    const std::lock_guard lock(mutex_);
    ++(was_compiled ? compiled_ : present_);
    draw();
  }

  void report(const std::string& failure) {
    const std::lock_guard lock(mutex_);
    ++failed_;
    std::cerr << (on_terminal_ ? "\r\033[K" : "") << failure << '\n';
    draw();
  }

  // Returns whether all went well.
  bool finish(const std::filesystem::path& directory) const {
    if (on_terminal_) std::cerr << "\r\033[K";
    std::cout << text("{} compiled, {} already there, {} failed, in {}\n", compiled_, present_, failed_, directory);
    return failed_ == 0;
  }

 private:
  void draw() const {
    constexpr std::size_t width = 40;
    const std::size_t done = compiled_ + present_ + failed_;
    if (on_terminal_ && total_ > 0)
      std::cerr << text("\r[{:<{}}] {}/{}", std::string(done * width / total_, '#'), width, done, total_);
  }

  std::mutex mutex_;
  std::size_t total_, compiled_ = 0, present_ = 0, failed_ = 0;
  bool on_terminal_ = ::isatty(STDERR_FILENO) != 0;
};

bool compile_all(cache::DiskStore& store, const std::vector<WantedKernel>& kernels,
                 const std::vector<Architecture>& architectures, unsigned jobs) {
  // These fail for every kernel or for none, so they are tried once.
  for (const Architecture architecture : architectures)
    backend_for(architecture.device_type()).compiler().require_support(architecture);
  store.create();
  const std::shared_ptr<Environment> environment = Environment::current();
  Progress progress(kernels.size());
  run_in_parallel(kernels.size(), jobs, [&](std::size_t i) {
    const WantedKernel& kernel = kernels[i];
    try {
      progress.succeed(precompile_into(store, kernel.spec, kernel.architecture, *environment));
    } catch (const std::exception& error) {
      progress.report(text("{}: {}", kernel.origin, error.what()));
    }
  });
  return progress.finish(store.directory());
}

// A cache that is too small evicts kernels as fast as they come.
void require_all_kept(const cache::DiskStore& store, const std::vector<WantedKernel>& kernels) {
  std::set<std::string> kept;
  for (const cache::EntryFile& file : store.list()) kept.insert(file.name);
  for (const WantedKernel& kernel : kernels) {
    const std::string flavor = backend_for(kernel.architecture.device_type()).compiler().flavor();
    if (!kept.contains(entry_name_of(kernel.spec, kernel.architecture, flavor)))
      throw std::runtime_error("the kernels don't all fit in the cache: raise KILN_CACHE_MAX");
  }
}

void remove_other_versions(const cache::DiskStore& bundle) {
  for (const cache::EntryFile& file : bundle.list()) {
    const std::optional<cache::Entry> entry = bundle.read(file.name);
    if (!entry || read_metadata(entry->metadata).generator != generator_hash()) std::filesystem::remove(file.path);
  }
}

}  // namespace

int precompile(const PrecompileOptions& options) {
  std::filesystem::path bundle = options.bundle;
  if (bundle.empty() && options.directory.empty() && options.inputs.size() == 1 && is_bundle(options.inputs[0]))
    bundle = options.inputs[0];
  if (bundle.empty() && is_bundle(options.directory)) bundle = options.directory;

  // A bundle that is extended or rebuilt keeps its calls and its architectures.
  std::vector<std::filesystem::path> inputs(options.inputs.begin(), options.inputs.end());
  if (!bundle.empty() && is_bundle(bundle)) inputs.insert(inputs.begin(), bundle);
  std::vector<std::string> names = options.architectures;
  for (const std::filesystem::path& input : inputs) {
    if (is_bundle(input) && (input == bundle || options.architectures.empty())) {
      for (const Architecture architecture : read_bundle_info(input).architectures)
        names.push_back(architecture.name());
    }
  }
  const std::vector<Architecture> architectures = choose_architectures(names);
  Wanted wanted(architectures, !bundle.empty());
  for (const std::filesystem::path& input : inputs) wanted.read(is_bundle(input) ? bundle_manifest(input) : input);
  if (wanted.bad_lines() > 0)
    fail<std::runtime_error>("{}, so nothing was compiled", counted(wanted.bad_lines(), "bad line"));
  if (!bundle.empty() && wanted.manifest().empty())
    throw std::runtime_error("there are no calls, so no bundle was made; was KILN_RECORD set when the program ran?");

  const auto store = bundle.empty() ? open_store(options.directory)
                                    : std::make_unique<cache::DiskStore>(bundle, cache::DiskStore::Kind::bundle);
  if (const std::optional<std::string> distrust = store->distrust()) throw std::runtime_error(*distrust);
  if (!compile_all(*store, wanted.kernels(), architectures, options.jobs)) return 1;
  require_all_kept(*store, wanted.kernels());
  if (!bundle.empty()) {
    remove_other_versions(*store);
    for (const WantedKernel& kernel : wanted.kernels()) serve_without_headers(*store, kernel.spec, kernel.architecture);
    write_bundle(bundle, wanted.manifest(), architectures, store->list().size());
  }
  return 0;
}

}  // namespace kiln::tools
