// Three ops and a kernel of our own, a bad index that is survived, the source behind it, and what the cache did.
#include <kiln/kiln.h>

#include <cstdint>
#include <iostream>
#include <string>
#include <vector>

namespace {

using kiln::DType;

void show(const kiln::Context& ctx, const std::string& label, const kiln::Tensor& tensor) {
  std::cout << "  " << label << " =";
  for (const float value : ctx.download<float>(tensor)) std::cout << ' ' << value;
  std::cout << '\n';
}

void demo() {
  const kiln::Context ctx;  // The GPU, or cpu where there is none.
  std::cout << "Running on " << ctx.device().str() << "\n\nOps\n";
  const kiln::Tensor a = ctx.upload(std::vector<float>{0, 1, 2, 3, 4, 5}, {2, 3});
  const kiln::Tensor h = ctx.upload(std::vector<float>{5, 4, 3}, {3}, DType::f16);
  show(ctx, "a", a);
  show(ctx, "h", h);
  show(ctx, "where(a > 2, a * h + 1, 0)", ctx.eval(kiln::where(a > 2, a * h + 1, 0)));

  const kiln::Tensor out = ctx.empty({3, 2}, DType::f32);
  ctx.assign(out.transpose(0, 1), kiln::lerp(a, h, 0.25));
  show(ctx, "lerp(a, h, 0.25), stored transposed", out);

  const kiln::Kernel swiglu = kiln::elementwise("swiglu", "T gate, T up -> T y", "y = silu(gate) * up;");
  const kiln::Tensor y = ctx.empty({2, 3}, DType::f16);
  swiglu(ctx, a, h, y);
  show(ctx, "swiglu(a, h)", y);

  std::cout << "\nA bad index\n";
  kiln::index_fill_(ctx, a, 1, ctx.upload(std::vector<std::int64_t>{0, 100}, {2}), -1);
  try {
    ctx.synchronize();
  } catch (const kiln::IndexError& error) {
    std::cout << "  caught: " << error.what() << '\n';
  }
  show(ctx, "a, untouched", a);
  kiln::index_fill_(ctx, a, 1, ctx.upload(std::vector<std::int64_t>{0, 2}, {2}), -1);
  show(ctx, "a, after a good index", a);

  const kiln::KernelInfo kernel = kiln::explain("sm_90", [&](kiln::Context& dry) { swiglu(dry, a, h, y); }).front();
  std::cout << "\nThe source of swiglu, without the library code ahead of it (KILN_DUMP=DIR writes all of it)\n\n"
            << kernel.source.substr(0, kernel.source.find("\n\n") + 2)
            << kernel.source.substr(kernel.source.find("namespace kiln::device::in_"));

  const kiln::CacheStats stats = kiln::cache_stats(ctx.device());
  std::cout << "\nThe cache: " << stats.compiles << " compiled, " << stats.disk_hits << " read from disk, "
            << stats.loads << " loaded, " << stats.memory_hits << " already loaded. A second run compiles nothing.\n";
}

}  // namespace

int main() {
  try {
    demo();
  } catch (const kiln::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
