#include "runtime/environment.h"

#include "core/text.h"
#include "runtime/kernels/bundle.h"
#include "runtime/settings.h"

namespace kiln {
namespace detail {
namespace {

struct Current {
  Mutex mutex;
  std::shared_ptr<Environment> environment;
};

Current& the_current() {
  static auto& current = *new Current;
  return current;
}

// So that a later change of directory doesn't move it.
std::filesystem::path pinned(const std::filesystem::path& path) {
  std::error_code error;
  const std::filesystem::path absolute = std::filesystem::absolute(path, error);
  return error ? path : absolute;
}

}  // namespace

std::atomic<std::uint64_t> Environment::generation_ = 0;

Environment::Environment(Settings settings) : settings_(std::move(settings)) {
  if (!settings_.cache_dir.empty())
    cache_ = std::make_unique<cache::DiskStore>(pinned(settings_.cache_dir), cache::DiskStore::Kind::cache,
                                                settings_.cache_max);
  if (!settings_.record.empty()) recorder_ = std::make_unique<Recorder>(pinned(settings_.record));
}

void Environment::record(const Call& call) {
  try {
    if (recorder_) recorder_->record(call);
  } catch (const std::runtime_error& error) {
    warn_once("record", text("a call was not recorded: {}", error.what()));
  }
}

std::shared_ptr<Environment> Environment::current() {
  Current& current = the_current();
  const std::lock_guard lock(current.mutex);
  if (!current.environment) current.environment = std::make_shared<Environment>(settings_from_environment());
  return current.environment;
}

void Environment::replace(Settings settings) {
  Current& current = the_current();
  const std::lock_guard lock(current.mutex);
  current.environment = std::make_shared<Environment>(std::move(settings));
  generation_.fetch_add(1, std::memory_order_release);
}

const std::vector<std::unique_ptr<cache::DiskStore>>& Environment::bundles() {
  std::call_once(bundles_opened_, [&] {
    for (const std::filesystem::path& path : settings_.bundles) {
      if (const std::optional<std::string> problem = bundle_problem(path)) {
        print_line(*problem);
        add_bundle_problem(*problem);
      } else {
        bundles_.push_back(std::make_unique<cache::DiskStore>(pinned(path), cache::DiskStore::Kind::bundle));
      }
    }
  });
  return bundles_;
}

std::string Environment::bundle_problems() {
  constexpr std::size_t most_listed = 10;
  bundles();
  const std::lock_guard lock(mutex_);
  std::string lines;
  std::size_t listed = 0;
  for (const std::string& problem : bundle_problems_) {
    if (listed++ == most_listed) return lines + "\nkernel-cache verify lists the rest.";
    lines += "\n" + problem;
  }
  return lines;
}

void Environment::add_bundle_problem(const std::string& problem) {
  const std::lock_guard lock(mutex_);
  bundle_problems_.insert(problem);
}

bool Environment::first_time(const std::string& subject) {
  const std::lock_guard lock(mutex_);
  return subjects_.insert(subject).second;
}

void Environment::warn_once(const std::string& subject, const std::string& message) {
  if (first_time(subject)) print_line(message);
}

}  // namespace detail

Settings settings() { return detail::Environment::current()->settings(); }

void configure(const Settings& settings) { detail::Environment::replace(settings); }

}  // namespace kiln
