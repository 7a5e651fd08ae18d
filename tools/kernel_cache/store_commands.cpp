// The commands that look at a cache or bundle, or shrink it.
#include <algorithm>
#include <ctime>
#include <map>

#include "codegen/emit/template_library.h"
#include "runtime/kernels/bundle.h"
#include "runtime/kernels/entry_metadata.h"
#include "runtime/settings.h"
#include "tools/kernel_cache/commands.h"
#include "tools/kernel_cache/report.h"

namespace kiln::tools {
namespace {

using namespace detail;

struct Inspected {
  cache::EntryFile file;
  EntryMetadata metadata;
  std::string damage;

  [[nodiscard]] bool is_current() const { return metadata.generator == generator_hash(); }
};

// The most recently used first.
std::vector<Inspected> inspect_all(const cache::DiskStore& store) {
  std::vector<Inspected> entries;
  for (const cache::EntryFile& file : store.list()) {
    try {
      entries.push_back({file, read_metadata(store.inspect(file).metadata), ""});
    } catch (const std::runtime_error& error) {
      // Another process may have evicted it since the listing.
      if (std::filesystem::exists(std::filesystem::symlink_status(file.path)))
        entries.push_back({file, {}, error.what()});
    }
  }
  std::ranges::sort(entries, std::greater(), [](const Inspected& entry) { return entry.file.last_use; });
  return entries;
}

// The default cache is empty until it is made, but a directory that is named must be there.
std::unique_ptr<cache::DiskStore> open_existing(const StoreOptions& options) {
  if (!options.directory.empty() && !std::filesystem::is_directory(options.directory))
    fail<std::runtime_error>("{} is not a directory", options.directory);
  return open_store(options.directory);
}

std::string time_text(std::chrono::system_clock::time_point time) {
  const std::time_t seconds = std::chrono::system_clock::to_time_t(time);
  std::tm parts{};
  std::array<char, 32> written{};
  std::strftime(written.data(), written.size(), "%FT%TZ", ::gmtime_r(&seconds, &parts));
  return written.data();
}

void print_table(const std::vector<std::vector<std::string>>& rows) {
  std::vector<std::size_t> widths(rows.front().size(), 0);
  for (const auto& row : rows) {
    for (std::size_t i = 0; i + 1 < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size() + 2);
  }
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i)
      std::cout << row[i] << std::string(widths[i] - std::min(widths[i], row[i].size()), ' ');
    std::cout << '\n';
  }
}

int shrink(const StoreOptions& options, std::uint64_t max_bytes) {
  const auto store = open_existing(options);
  const cache::Removed removed = store->prune(max_bytes);
  if (options.json) {
    print_json({{"removed", removed.entries}, {"bytes", removed.bytes}});
  } else {
    std::cout << text("removed {} ({}) from {}\n", counted(removed.entries, "kernel"), size_text(removed.bytes),
                      store->directory());
  }
  return 0;
}

}  // namespace

int list(const StoreOptions& options) {
  Report report = Report::array();
  std::vector<std::vector<std::string>> rows{{"OP", "DTYPES", "BOUNDS", "ARCH", "SIZE", "LAST USE", "LAYOUT"}};
  for (const Inspected& entry : inspect_all(*open_existing(options))) {
    const Summary& summary = entry.metadata.summary;
    Report item;
    for (const auto& [name, member] : summary_fields) item[std::string(name)] = summary.*member;
    item.update(Report{{"bytes", entry.file.bytes},
                       {"last_use", time_text(entry.file.last_use)},
                       {"compiler", entry.metadata.compiler},
                       {"current", entry.is_current()},
                       {"damaged", !entry.damage.empty()},
                       {"path", entry.file.path.string()}});
    report.push_back(std::move(item));
    const std::string layout =
        text("{} ({}){}", summary.layout, summary.schedule, entry.is_current() ? "" : ", from another kiln");
    rows.push_back({entry.damage.empty() ? summary.op : "(damaged)", summary.dtypes, summary.bounds,
                    summary.architecture, size_text(entry.file.bytes), time_text(entry.file.last_use),
                    entry.damage.empty() ? layout : entry.file.name});
  }
  options.json ? print_json(report) : print_table(rows);
  return 0;
}

int stats(const StoreOptions& options) {
  const auto store = open_existing(options);
  const std::vector<Inspected> entries = inspect_all(*store);
  std::uint64_t bytes = 0;
  std::size_t damaged = 0;
  std::size_t outdated = 0;
  std::map<std::string, int> by_architecture;
  for (const Inspected& entry : entries) {
    bytes += entry.file.bytes;
    damaged += entry.damage.empty() ? 0 : 1;
    outdated += entry.damage.empty() && !entry.is_current() ? 1 : 0;
    if (entry.damage.empty()) ++by_architecture[entry.metadata.summary.architecture];
  }
  const bool bounded = !is_bundle(store->directory());
  if (options.json) {
    print_json({{"directory", store->directory().string()},
                {"entries", entries.size()},
                {"bytes", bytes},
                {"max_bytes", bounded ? Report(settings().cache_max) : Report()},
                {"damaged", damaged},
                {"from_another_kiln", outdated},
                {"architectures", by_architecture}});
    return 0;
  }
  std::vector<std::vector<std::string>> rows{
      {bounded ? "cache" : "bundle", store->directory().string()},
      {"entries", std::to_string(entries.size())},
      {"size", size_text(bytes) + (bounded ? " of " + size_text(settings().cache_max) : "")},
      {"damaged", std::to_string(damaged)},
      {"from another kiln", std::to_string(outdated)}};
  for (const auto& [architecture, count] : by_architecture) rows.push_back({architecture, std::to_string(count)});
  print_table(rows);
  return 0;
}

int verify(const StoreOptions& options) {
  const auto store = open_existing(options);
  const std::vector<Inspected> entries = inspect_all(*store);
  const std::optional<std::string> problem = store_problem(*store);
  Report damaged = Report::array();
  for (const Inspected& entry : entries) {
    if (entry.damage.empty()) continue;
    damaged.push_back({{"path", entry.file.path.string()}, {"cause", entry.damage}});
    if (!options.json) std::cout << text("{}: {}\n", entry.file.path, entry.damage);
  }
  if (options.json) {
    print_json({{"entries", entries.size()}, {"damaged", damaged}, {"problem", problem ? Report(*problem) : Report()}});
  } else {
    std::cout << (problem ? *problem + "\n" : "")
              << text("{}, {} damaged\n", counted(entries.size(), "kernel"), damaged.size());
  }
  return damaged.empty() && !problem ? 0 : 1;
}

int prune(const StoreOptions& options) {
  return shrink(options, options.max_size.empty() ? settings().cache_max
                                                  : parse_argument([&] { return parse_size(options.max_size); }));
}

int clear(const StoreOptions& options) { return shrink(options, 0); }

}  // namespace kiln::tools
