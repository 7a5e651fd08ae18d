#include "runtime/kernels/miss_log.h"

#include <algorithm>
#include <mutex>
#include <vector>

#include "codegen/emit/template_library.h"
#include "core/text.h"
#include "runtime/kernels/entry_metadata.h"

namespace kiln::detail {
namespace {

struct Known {
  std::mutex mutex;
  std::vector<EntryMetadata> kernels;
};

Known& the_known() {
  static auto& known = *new Known;
  return known;
}

std::vector<std::string> differences(const Summary& kernel, const EntryMetadata& other) {
  std::vector<std::string> changes;
  for (const auto& [name, member] : summary_fields) {
    if (kernel.*member != other.summary.*member)
      changes.push_back(text("{} ({}, not {})", name, kernel.*member, other.summary.*member));
  }
  if (other.generator != generator_hash()) changes.emplace_back("the version of kiln");
  return changes;
}

std::string comparison(const Summary& kernel, const std::vector<EntryMetadata>& known) {
  std::optional<std::vector<std::string>> nearest;
  for (const EntryMetadata& other : known) {
    if (other.summary.op != kernel.op) continue;
    std::vector<std::string> changes = differences(kernel, other);
    if (!nearest || changes.size() < nearest->size()) nearest = std::move(changes);
  }
  if (!nearest) return "it is the first kernel of this op";
  return nearest->empty() ? "the nearest known kernel has the same ops, dtypes, layout and schedule"
                          : "it differs from the nearest known kernel in " + joined(*nearest, " and ");
}

}  // namespace

void log_miss(const Summary& kernel, std::string_view outcome, std::chrono::steady_clock::duration taken) {
  Known& known = the_known();
  const std::lock_guard lock(known.mutex);
  print_line(text("miss: {} {} [{}] for {}: {} in {:.1f} ms; {}", kernel.op, kernel.dtypes, kernel.schedule,
                  kernel.architecture, outcome, std::chrono::duration<double, std::milli>(taken).count(),
                  comparison(kernel, known.kernels)));
  known.kernels.push_back({kernel, "", std::string(generator_hash())});
}

void learn_kernels(const cache::DiskStore& store) {
  Known& known = the_known();
  const std::lock_guard lock(known.mutex);
  try {
    for (const cache::EntryFile& file : store.list()) {
      try {
        known.kernels.push_back(read_metadata(store.inspect(file).metadata));
      } catch (const std::runtime_error&) {
        continue;  // A damaged entry is no kernel.
      }
    }
  } catch (const std::system_error&) {
    return;  // Nor is what can't be listed.
  }
}

}  // namespace kiln::detail
