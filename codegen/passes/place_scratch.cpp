// Lays the buffers out in the one piece of scratch that a call is given. One that is dead makes room for the next.
#include <algorithm>
#include <map>

#include "codegen/passes/passes.h"

namespace kiln::detail {

void place_scratch(Pipeline& pipeline, const PassOptions& /*options*/) {
  std::vector<std::size_t> last_use(pipeline.buffers.size());
  for (std::size_t k = 0; k < pipeline.kernels.size(); ++k) {
    for (const std::uint32_t buffer : pipeline.kernels[k].buffers_read()) last_use[buffer] = k;
    for (const std::uint32_t buffer : pipeline.kernels[k].buffers_written()) last_use[buffer] = k;
  }
  if (pipeline.flag.in == Place::In::buffer) last_use[pipeline.flag.number] = pipeline.kernels.size();

  std::map<std::int64_t, std::uint32_t> live;  // By offset.
  const auto place = [&](std::uint32_t number) {
    Buffer& buffer = pipeline.buffers[number];
    if (buffer.offset) return;
    std::int64_t offset = 0;
    for (const auto& [start, other] : live) {
      if (buffer.bytes <= start - offset) break;
      offset = pipeline.offset_after(start, pipeline.buffers[other].bytes);
    }
    buffer.offset = offset;
    if (buffer.bytes > 0) live[offset] = number;
    pipeline.scratch_bytes = std::max(pipeline.scratch_bytes, pipeline.offset_after(offset, buffer.bytes));
  };
  for (std::uint32_t number = 0; number < pipeline.buffers.size(); ++number) {
    const bool is_flag = pipeline.flag == Place{Place::In::buffer, number};
    if (is_flag || pipeline.buffers[number].starts_as_zeros) place(number);
  }
  for (std::size_t k = 0; k < pipeline.kernels.size(); ++k) {
    // An empty buffer has no writer.
    for (const std::uint32_t buffer : pipeline.kernels[k].buffers_read()) place(buffer);
    for (const std::uint32_t buffer : pipeline.kernels[k].buffers_written()) place(buffer);
    std::erase_if(live, [&](const auto& entry) { return last_use[entry.second] <= k; });
  }
}

}  // namespace kiln::detail
