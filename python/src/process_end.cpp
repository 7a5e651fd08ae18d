// A process that ends with an IndexError unreported fails.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <set>

#include "python/src/bindings.h"
#include "python/src/stream_order.h"
#include "runtime/fault_inbox.h"

namespace kiln::python {
namespace {

// Returns whether the process has lost any. It needs no interpreter.
bool report_lost_faults() {
  std::set<int> finished_gpus;
  for (const std::shared_ptr<detail::FaultInbox>& inbox : detail::FaultInbox::all()) {
    try {
      if (inbox->device.type() == DeviceType::cuda && finished_gpus.insert(inbox->device.index()).second)
        wait_for_device(inbox->device);
      inbox->print_unreported("the program ended");
    } catch (const DeviceError&) {
      // The GPU has failed, or is that of the process that this one was forked from.
    }
  }
  return detail::FaultInbox::unreported() > 0;
}

void turn_success_into_failure(int status, void* /*payload*/) {
  if (status != 0) return;
  std::fflush(nullptr);
  ::_exit(1);
}

}  // namespace

void bind_process_end(nb::module_& module) {
  module.def("_report_lost_faults", &report_lost_faults);
  // This comes after the program's own exit handlers and destructors, which may still make calls.
  Py_AtExit([] {
    if (report_lost_faults()) ::on_exit(turn_success_into_failure, nullptr);
  });
}

}  // namespace kiln::python
