#include <kiln/dlpack.h>
#include <kiln/kiln.h>

#include <vector>

int main() {
  const kiln::Context ctx;
  const kiln::Tensor x = kiln::from_dlpack(kiln::to_dlpack(ctx.upload(std::vector<int>{1, 2, 3}, {3})));
  kiln::elementwise("square", "-> inout T x", "x *= x;")(ctx, x);
  kiln::index_fill_(ctx, x, 0, x, 0);
  try {
    ctx.synchronize();
  } catch (const kiln::IndexError&) {
    return ctx.download<int>(x) == std::vector<int>{1, 4, 9} ? 0 : 1;
  }
  return 1;
}
