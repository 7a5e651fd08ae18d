#include "runtime/kernels/binaries.h"

#include "codegen/emit/emitter.h"
#include "codegen/emit/template_library.h"
#include "core/fork_gate.h"
#include "core/text.h"
#include "runtime/files.h"
#include "runtime/kernels/bundle.h"
#include "runtime/kernels/entry_metadata.h"
#include "runtime/kernels/miss_log.h"

namespace kiln::detail {
namespace {

using Clock = std::chrono::steady_clock;

Summary summary_for(const KernelSpec& spec, Architecture architecture) {
  Summary summary = summarize(spec);
  summary.architecture = architecture.name();
  return summary;
}

const Compiler& compiler_for(Architecture architecture) { return backend_for(architecture.device_type()).compiler(); }

cache::Entry compile_entry(const KernelSpec& spec, Architecture architecture, bool line_info = false) {
  const Compiler& compiler = compiler_for(architecture);
  if (spec.program.body && spec.definition()->text().current_headers() != spec.program.analysis().headers)
    fail<CompileError>("{}: a file that it includes has changed since its first use; define the kernel again",
                       spec.name);
  const std::string version = compiler.version() + (line_info ? ", with line information" : "");
  return {write_metadata({summary_for(spec, architecture), version, std::string(generator_hash())}),
          compiler.compile({spec.name, emit_source(spec), architecture, spec.fast_math(), spec.defines_functions(),
                            line_info, spec.definition()})};
}

std::string entry_name_for(std::string key, Architecture architecture, std::string_view flavor, bool line_info) {
  key.append(architecture.name()).append(generator_hash()).append(line_info ? "g" : "");
  return digest_of(key).append(".").append(flavor);
}

class BinaryFinder {
 public:
  BinaryFinder(const KernelSpec& spec, Architecture architecture, Environment& environment, const BinaryTrial& accept)
      : spec_(spec), architecture_(architecture), environment_(environment), accept_(accept) {}

  Binary run(const std::vector<std::string>& flavors) {
    std::vector<const cache::DiskStore*> stores;
    for (const auto& bundle : environment_.bundles()) stores.push_back(bundle.get());
    if (environment_.cache() != nullptr) stores.push_back(environment_.cache());
    for (const cache::DiskStore* store : stores) {
      for (const std::string& flavor : flavors) {
        if (std::optional<Binary> binary = read(*store, name_for(flavor))) return std::move(*binary);
      }
    }
    if (environment_.settings().log_cache && environment_.first_time("known kernels")) {
      for (const cache::DiskStore* store : stores) learn_kernels(*store);
    }
    const std::optional<std::string> distrust =
        environment_.cache() != nullptr ? environment_.cache()->distrust() : std::nullopt;
    if (distrust) environment_.warn_once("cache", "the disk cache is not used: " + *distrust);
    if (!environment_.settings().compile) {
      log("not found, with compiling off,");
      for (const auto& bundle : environment_.bundles()) examine(*bundle, flavors);
      throw CacheMiss("");
    }
    return environment_.cache() != nullptr && !distrust ? compile_into(*environment_.cache()) : compiled(compile());
  }

 private:
  [[nodiscard]] std::string name_for(std::string_view flavor) const {
    return entry_name_of(spec_, architecture_, flavor, environment_.wants_line_info());
  }

  [[nodiscard]] cache::Entry compile() const {
    return compile_entry(spec_, architecture_, environment_.wants_line_info());
  }

  void log(std::string_view outcome) const {
    if (environment_.settings().log_cache) log_miss(summary_for(spec_, architecture_), outcome, Clock::now() - start_);
  }

  // Notes what may explain a miss.
  void examine(const cache::DiskStore& bundle, const std::vector<std::string>& flavors) const {
    if (!environment_.first_time(text("examine {} for {}", bundle.directory(), architecture_.name()))) return;
    try {
      for (const auto& problem : {bundle_shortfall(bundle), bundle_mismatch(bundle, architecture_, flavors)}) {
        if (problem) environment_.add_bundle_problem(*problem);
      }
    } catch (const std::runtime_error& error) {
      environment_.add_bundle_problem(error.what());
    }
  }

  // The cache mends itself, but someone has to mend a bundle.
  void pass_over(const cache::DiskStore& store, const std::string& name, const std::string& cause) const {
    if (&store == environment_.cache()) return;
    const std::string problem = text("{} is not used: {}", store.path_of(name), cause);
    environment_.add_bundle_problem(problem);
    environment_.warn_once(text("file of {}", store.directory()), problem);
  }

  std::optional<Binary> read(const cache::DiskStore& store, const std::string& name) {
    std::string why_not;
    std::optional<cache::Entry> entry = store.read(name, &why_not);
    if (!why_not.empty()) pass_over(store, name, why_not);
    if (!entry || entry->payload == refused_) return std::nullopt;
    try {
      accept_(entry->payload);
    } catch (const BinaryRefused& refusal) {
      pass_over(store, name, refusal.what());
      refused_ = std::move(entry->payload);
      return std::nullopt;
    }
    if (environment_.settings().log_cache) log(text("read from {}", store.directory()));
    return Binary{std::move(entry->payload)};
  }

  [[nodiscard]] Binary compiled(cache::Entry entry) const {
    log(refused_ ? "compiled, since the stored binary was refused," : "compiled");
    return {std::move(entry.payload), true};
  }

  Binary compile_into(cache::DiskStore& store) {
    const std::string name = name_for(compiler_for(architecture_).flavor());
    const cache::EntryLock lock = store.lock(name);
    // Another process may have made it meanwhile.
    if (std::optional<Binary> binary = read(store, name)) return std::move(*binary);
    cache::Entry entry = compile();
    try {
      store.write(name, entry);
    } catch (const std::system_error& error) {
      environment_.warn_once("cache", text("kernels are not being saved to the disk cache: {}", error.what()));
    }
    return compiled(std::move(entry));
  }

  const KernelSpec& spec_;
  Architecture architecture_;
  Environment& environment_;
  const BinaryTrial& accept_;
  std::optional<std::string> refused_;
  Clock::time_point start_ = Clock::now();
};

}  // namespace

std::string entry_name_of(const KernelSpec& spec, Architecture architecture, std::string_view flavor, bool line_info) {
  return entry_name_for(spec.key(), architecture, flavor, line_info);
}

Binary find_or_compile(const KernelSpec& spec, Architecture architecture, const std::vector<std::string>& flavors,
                       Environment& environment, const BinaryTrial& accept) {
  return BinaryFinder(spec, architecture, environment, accept).run(flavors);
}

bool precompile_into(cache::DiskStore& store, const KernelSpec& spec, Architecture architecture,
                     Environment& environment) {
  const NoFork no_fork;
  const std::string name = entry_name_of(spec, architecture, compiler_for(architecture).flavor());
  dump_source(spec, environment);
  if (store.read(name)) return false;
  const cache::EntryLock lock = store.lock(name);
  if (store.read(name)) return false;
  store.write(name, compile_entry(spec, architecture));
  return true;
}

void serve_without_headers(cache::DiskStore& bundle, const KernelSpec& spec, Architecture architecture) {
  if (spec.program.analysis().headers == Digest{}) return;
  const std::string flavor = compiler_for(architecture).flavor();
  bundle.write(entry_name_for(spec.key_without_headers(), architecture, flavor, false),
               bundle.read(entry_name_of(spec, architecture, flavor)).value());
}

void dump_source(const KernelSpec& spec, Environment& environment) {
  const std::filesystem::path& directory = environment.settings().dump;
  if (directory.empty() || !environment.first_time("dump " + spec.key())) return;
  try {
    std::filesystem::create_directories(directory);
    replace_file(directory / (file_stem(spec) + ".cu"), emit_source(spec));
  } catch (const std::system_error& error) {
    environment.warn_once("dump", text("source is not being dumped: {}", error.what()));
  }
}

}  // namespace kiln::detail
