#include "runtime/prepared_call.h"

#include <algorithm>
#include <bit>
#include <unordered_map>

#include "codegen/manifest/writer.h"
#include "core/text.h"
#include "runtime/fault_sites.h"

namespace kiln::detail {
namespace {

const Target& target_of(const ModuleCache& modules) { return target_for(modules.processor().architecture()); }

PreparedCall load_plan(Plan plan, ModuleCache& modules, Environment& environment) {
  PreparedCall prepared{.plan = std::move(plan), .debug = environment.settings().debug};
  const std::vector<const Launch*> launches = prepared.plan.launches();
  std::vector<const KernelSpec*> specs(launches.size());
  std::ranges::transform(launches, specs.begin(), [](const Launch* launch) { return &launch->spec; });
  for (const LoadedKernel& kernel : modules.get_all(specs, environment)) {
    const Launch* launch = launches[prepared.kernels.size()];
    prepared.kernels.push_back({kernel, launch->site ? number_of_site(*launch->site) : 0});
    prepared.reports_faults |= launch->site.has_value();
  }
  return prepared;
}

PreparedCall fall_back(const Call& call, ModuleCache& modules, Environment& environment) {
  try {
    PreparedCall prepared = load_plan(make_plan(call, target_of(modules), PlanMode::general), modules, environment);
    prepared.is_fallback = true;
    if (environment.first_time("fallback")) {
      print_line(
          text("{}: compiling is off and no tuned kernel is at hand, so a slower general one runs. Later fallbacks are "
               "only counted. Precompile: {}",
               call.name(), manifest_line(call)));
    }
    return prepared;
  } catch (const CacheMiss&) {
    fail<CacheMiss>("{}: compiling is off, and no bundle or cache has its kernels for {}.{}\nPrecompile this line:\n{}",
                    call.name(), modules.processor().architecture().name(), environment.bundle_problems(),
                    manifest_line(call));
  }
}

PreparedCall prepare_afresh(const Call& call, ModuleCache& modules) {
  const NoFork no_fork;
  const std::shared_ptr<Environment> environment = Environment::current();
  Plan plan = make_plan(call, target_of(modules));
  try {
    PreparedCall prepared = load_plan(std::move(plan), modules, *environment);
    // Only now, since a line that doesn't compile would keep a bundle from being made.
    environment->record(call);
    return prepared;
  } catch (const CacheMiss&) {
    environment->record(call);
    return fall_back(call, modules, *environment);
  }
}

class RecentCalls {
 public:
  // Null once the thread is ending, as it is in a static destructor.
  static RecentCalls* of_this_thread() {
    thread_local RecentCalls* calls = nullptr;
    thread_local bool ended = false;
    struct Owner {
      RecentCalls owned;
      ~Owner() {
        calls = nullptr;
        ended = true;
      }
    };
    if (calls == nullptr && !ended) {
      thread_local Owner owner;
      calls = &owner.owned;
    }
    return calls;
  }

  std::shared_ptr<const PreparedCall> prepare(const Call& call, ModuleCache& modules) {
    constexpr std::size_t most_calls = 4096;
    constexpr std::size_t words_of_a_call = 256;  // A list counts as many.
    const std::span<const std::uint64_t> fingerprint = call.fingerprint();
    const std::uint64_t generation = Environment::generation() + modules.generation();
    auto hash = reinterpret_cast<std::uintptr_t>(&modules);
    for (const std::uint64_t word : fingerprint) hash = (std::rotl(hash, 23) ^ word) * 0x9e3779b97f4a7c15;

    if (const auto found = entries_.find(hash); found != entries_.end()) {
      const Entry& entry = found->second;
      if (entry.modules == &modules && entry.generation == generation &&
          std::ranges::equal(entry.fingerprint, fingerprint)) {
        entry.prepared->plan.check_numbers(call);
        modules.count_hits(entry.prepared->kernels.size());
        return entry.prepared;
      }
    }
    auto prepared = std::make_shared<const PreparedCall>(prepare_afresh(call, modules));
    if (calls_ >= most_calls) entries_.clear(), calls_ = 0;
    calls_ += 1 + fingerprint.size() / words_of_a_call;
    entries_[hash] = {&modules, generation, {fingerprint.begin(), fingerprint.end()}, prepared};
    return prepared;
  }

 private:
  struct Entry {
    const ModuleCache* modules = nullptr;
    std::uint64_t generation = 0;
    std::vector<std::uint64_t> fingerprint;
    std::shared_ptr<const PreparedCall> prepared;
  };

  std::unordered_map<std::uint64_t, Entry> entries_;
  std::size_t calls_ = 0;
};

}  // namespace

std::shared_ptr<const PreparedCall> prepare(const Call& call, ModuleCache& modules) {
  RecentCalls* recent = RecentCalls::of_this_thread();
  auto prepared = recent != nullptr ? recent->prepare(call, modules)
                                    : std::make_shared<const PreparedCall>(prepare_afresh(call, modules));
  if (prepared->is_fallback) modules.count_fallback();
  return prepared;
}

}  // namespace kiln::detail
