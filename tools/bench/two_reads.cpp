#include "tools/bench/two_reads.h"

#include <stdexcept>

#include "core/text.h"
#include "kiln/kiln.h"
#include "tools/bench/trial.h"

namespace kiln::bench {
namespace {

constexpr const char* reading = R"(
  unsigned bits = 0;
  for (long i = blockIdx.x * 1024L + threadIdx.x; i < count; i += gridDim.x * 1024L) {
    for (int n = 0; n < 4; ++n) {
      const uint4 words = from[i + n * 256];
      bits ^= words.x ^ words.y ^ words.z ^ words.w;
    }
  }
  if (bits == 1) to->x = 0;  // Keeps the loads.
)";

constexpr const char* copying = R"(
  const long i = (gridDim.x - 1L - blockIdx.x) * 256 + threadIdx.x;
  to[i] = from[i];
)";

std::string source_of(const char* body) {
  return detail::text(R"(extern "C" __global__ void bare(const uint4* from, uint4* to, long count, long) {{
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
{}}})",
                      body);
}

}  // namespace

double time_two_reads(const GpuClock& clock, std::int64_t bytes) {
  const Context& context = clock.context();
  const Tensor from = random_tensor(context, DType::f32, bytes / 4, {});
  const Tensor to = context.empty(from.shape(), from.dtype());
  const std::uint64_t count = bytes / 16;
  const GpuClock::Arguments arguments{reinterpret_cast<std::uint64_t>(from.data()),
                                      reinterpret_cast<std::uint64_t>(to.data()), count};
  const std::function<void()> read = clock.bare_launch(source_of(reading), 1024, arguments, true);
  const std::function<void()> copy = clock.bare_launch(source_of(copying), count / 256, arguments, true);
  const double time = clock.time([&] {
    read();
    copy();
  });
  if (!context.download<bool>(context.eval(all(eq(from, to)))).at(0))
    throw std::runtime_error("the bare copy is wrong");
  return time;
}

}  // namespace kiln::bench
