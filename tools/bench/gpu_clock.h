// Times work on a GPU, and measures what it is compared with.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string>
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

  using Arguments = std::array<std::uint64_t, 4>;

  // Launches the kernel called `bare` through the driver alone, in blocks of 256 threads. If it `overlaps`, it may
  // start before the one ahead of it ends, as kiln's do.
  [[nodiscard]] std::function<void()> bare_launch(const std::string& source, std::uint64_t blocks, Arguments arguments,
                                                  bool overlaps) const;

 private:
  Context context_;
};

}  // namespace kiln::bench
