// Runs short bodies, and compiles them for a GPU too where the tests run on cpu.
#pragma once

#include <functional>
#include <string>

#include <kiln/kiln.h>

#include "tests/support/buffer.h"

namespace kiln::testing {

/// Makes the calls on `ctx`, and on cpu also compiles them for a GPU.
inline void run_and_compile(const Context& ctx, const std::function<void(const Context&)>& calls) {
  calls(ctx);
  if (!on_gpu()) precompile("sm_90", calls);
}

/// What the body leaves in `double y`, given `float x`, `double d` and `int n`, which are 2.5, 0.5 and 10.
inline double value_of_body(const std::string& body, const std::string& preamble = "") {
  const Context ctx = context();
  const Tensor y = ctx.empty({}, DType::f64);
  const Kernel kernel = elementwise("probe", "float x, double d, int n -> double y", body, {.preamble = preamble});
  run_and_compile(ctx, [&](const Context& on) { kernel(on, 2.5, 0.5, 10, y); });
  return ctx.download<double>(y).at(0);
}

}  // namespace kiln::testing
