// The program whose calls the first release recorded and bundled. It exits with 1 if a result is wrong.
#include <kiln/kiln.h>

#include <vector>

int main() {
  const kiln::Context ctx("cpu");
  const kiln::Tensor x = ctx.upload(std::vector<float>{1, 2, 3, 4, 5, 6}, {2, 3});
  const kiln::Kernel centre =
      kiln::rowwise("centre", "float k -> inout T y", "y = twice(y - mean(y)) + k;",
                    {.preamble = "template <class V> __device__ V twice(V v) { return 2 * v; }"});
  centre(ctx, 1, x);
  const kiln::Expr squared = x * x;
  ctx.assign(x, squared + squared);
  kiln::index_fill_(ctx, x, 1, ctx.upload(std::vector<int>{4}, {1}), 7, kiln::Bounds::wrap);
  return ctx.download<float>(x) == std::vector<float>{2, 7, 18, 2, 7, 18} ? 0 : 1;
}
