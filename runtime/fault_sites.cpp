#include "runtime/fault_sites.h"

#include <atomic>
#include <map>
#include <mutex>
#include <vector>

#include "core/access.h"
#include "core/fork_gate.h"
#include "core/index_fault.h"

namespace kiln::detail {
namespace {

struct Sites {
  Mutex mutex;
  std::map<FaultSite, std::uint32_t> numbers;
  std::vector<const FaultSite*> by_number;
};

Sites& the_sites() {
  static auto& sites = *new Sites;
  return sites;
}

}  // namespace

std::uint32_t number_of_site(const FaultSite& site) {
  Sites& sites = the_sites();
  const std::lock_guard lock(sites.mutex);
  const auto [entry, is_new] = sites.numbers.try_emplace(site, sites.by_number.size());
  if (is_new) sites.by_number.push_back(&entry->first);
  return entry->second;
}

std::optional<IndexError> take_fault(device::FaultRecord& record) {
  const std::uint32_t reported = std::atomic_ref(record.reported).load(std::memory_order_acquire);
  if (reported == record.acknowledged) return std::nullopt;
  Sites& sites = the_sites();
  const std::lock_guard lock(sites.mutex);
  const FaultSite& site = *sites.by_number.at(record.site);
  const IndexFault fault{site.op,
                         site.arguments.at(record.argument),
                         static_cast<std::int64_t>(record.index),
                         record.index_is_signed != 0,
                         record.dim,
                         record.size,
                         record.position};
  std::atomic_ref(record.acknowledged).store(reported, std::memory_order_release);
  return Access::index_error(fault);
}

}  // namespace kiln::detail
