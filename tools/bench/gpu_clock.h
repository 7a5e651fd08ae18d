// Times work on a GPU, and measures what it is compared with.
#pragma once

#include <functional>
#include <vector>

#include "kiln/context.h"

namespace kiln::bench {

double median(std::vector<double> values);

// A context on a stream of its own, whose CUDA context is current on this thread.
class GpuClock {
 public:
  GpuClock();

  [[nodiscard]] const Context& context() const { return context_; }

  // Microseconds for one call: the median of 7 batches of 20, each between two events.
  [[nodiscard]] double time(const std::function<void()>& call, bool in_graph = false) const;

  // Of a 512 MiB device-to-device copy, counting bytes read and written.
  [[nodiscard]] double copy_gigabytes_per_second() const;

  // Launches an empty kernel through the driver alone.
  [[nodiscard]] std::function<void()> bare_launch() const;

 private:
  Context context_;
};

}  // namespace kiln::bench
