// Lays the buffers out in the one piece of scratch that a call is given.
#include "codegen/passes/passes.h"

namespace kiln::detail {

void place_scratch(Pipeline& pipeline, const PassOptions& /*options*/) {
  for (Buffer& buffer : pipeline.buffers) {
    buffer.offset = pipeline.scratch_bytes;
    pipeline.scratch_bytes = pipeline.offset_after(pipeline.scratch_bytes, buffer.bytes);
  }
}

}  // namespace kiln::detail
