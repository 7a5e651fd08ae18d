#include "runtime/fault_sites.h"

#include <atomic>
#include <map>
#include <mutex>
#include <vector>

#include "core/access.h"
#include "core/fork_gate.h"
#include "core/index_fault.h"
#include "core/text.h"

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

std::string describe(device::Misuse misuse, const FaultSite& site, std::size_t culprit) {
  using device::Misuse;
  if (misuse == Misuse::varying_output) {
    return text("{}; reduce what it is made of, or declare that a row input", site.outputs.at(culprit));
  }
  const std::string& reduction = site.reductions.at(culprit);
  switch (misuse) {
    case Misuse::repeated: return text("an element reaches {} twice; write out each turn of the loop", reduction);
    case Misuse::out_of_order: return text("{} is reached after a reduction that is written later", reduction);
    case Misuse::varying_total: return text("the total of {} differs between the elements of a row", reduction);
    case Misuse::partly_reached:
      return text("only some elements of a row reach {}; move it above the condition, or write sum(keep ? x : 0)",
                  reduction);
    default:
      return text(
          "{}, or a later reduction, takes what an atomic returned or what the body wrote to a table; those "
          "happen only after all reductions",
          reduction);
  }
}

std::exception_ptr error_of(const device::FaultRecord& record, const FaultSite& site) {
  if (record.dim < 0) {
    const std::string cause = describe(static_cast<device::Misuse>(record.dim), site, record.argument);
    return std::make_exception_ptr(CompileError(text("{}: {}", site.op, cause)));
  }
  const std::string& op = site.fused_ops.empty() ? site.op : site.fused_ops.at(record.argument);
  return std::make_exception_ptr(Access::index_error(
      {op, site.arguments.at(record.argument), static_cast<std::int64_t>(record.index), record.index_is_signed != 0,
       record.dim, record.size, record.position, site.lengths.contains(record.argument)}));
}

}  // namespace

std::uint32_t number_of_site(const FaultSite& site) {
  Sites& sites = the_sites();
  const std::lock_guard lock(sites.mutex);
  const auto [entry, is_new] = sites.numbers.try_emplace(site, sites.by_number.size());
  if (is_new) sites.by_number.push_back(&entry->first);
  return entry->second;
}

std::exception_ptr take_fault(device::FaultRecord& record) {
  const std::uint32_t reported = std::atomic_ref(record.reported).load(std::memory_order_acquire);
  if (reported == record.acknowledged) return nullptr;
  Sites& sites = the_sites();
  const std::lock_guard lock(sites.mutex);
  std::exception_ptr error = error_of(record, *sites.by_number.at(record.site));
  std::atomic_ref(record.acknowledged).store(reported, std::memory_order_release);
  return error;
}

}  // namespace kiln::detail
