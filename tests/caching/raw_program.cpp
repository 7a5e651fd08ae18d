// Prints what a raw kernel and a preamble find in the header value.h, of the folder "headers".
#include <iostream>

#include "kiln/kiln.h"

int main() try {
  const kiln::Context ctx("cpu");
  const kiln::Tensor x = ctx.upload(std::vector<int>{0, 0}, {2});
  kiln::raw("set<int>", "#include <value.h>\ntemplate <class T> __global__ void set(T* x) { *x = VALUE; }",
            {{"headers"}})(ctx, {}, x);
  kiln::elementwise("set", "-> int y", "y = VALUE;", {.preamble = "#include <value.h>", .include_dirs = {"headers"}})(
      ctx, x.slice(0, 1, 2));
  std::cout << x << '\n';
} catch (const kiln::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
