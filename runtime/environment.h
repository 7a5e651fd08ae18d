// The settings in force, with the caches, bundles and files that they name.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "cache/disk_store.h"
#include "core/fork_gate.h"
#include "kiln/settings.h"
#include "runtime/kernels/recorder.h"

namespace kiln::detail {

class Environment {
 public:
  explicit Environment(Settings settings);

  // Throws as kiln::settings() does.
  static std::shared_ptr<Environment> current();
  // Changes whenever the settings do.
  static std::uint64_t generation() { return generation_.load(std::memory_order_acquire); }
  static void replace(Settings settings);

  [[nodiscard]] const Settings& settings() const { return settings_; }
  // With compiling off, the kernels at hand have to do.
  [[nodiscard]] bool wants_line_info() const { return settings_.debug && settings_.compile; }
  // Null if there is none.
  [[nodiscard]] cache::DiskStore* cache() const { return cache_.get(); }
  // If recording is on. A failure is only a warning.
  void record(const Call& call);

  // Those that can be used. The first call warns of the others.
  const std::vector<std::unique_ptr<cache::DiskStore>>& bundles();
  // Why bundles, or files in them, were passed over so far: a line each.
  std::string bundle_problems();
  void add_bundle_problem(const std::string& problem);

  // Whether this is the first time that it is asked about `subject`.
  bool first_time(const std::string& subject);
  void warn_once(const std::string& subject, const std::string& message);

 private:
  static std::atomic<std::uint64_t> generation_;

  Settings settings_;
  std::unique_ptr<cache::DiskStore> cache_;
  std::unique_ptr<Recorder> recorder_;
  std::once_flag bundles_opened_;
  std::vector<std::unique_ptr<cache::DiskStore>> bundles_;
  Mutex mutex_;
  std::set<std::string> bundle_problems_;
  std::set<std::string> subjects_;
};

}  // namespace kiln::detail
