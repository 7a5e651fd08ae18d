// Reductions share a pass only where none needs another's result.

#include <gmock/gmock.h>

#include <string>
#include <vector>

#include <kiln/kiln.h>

#include "tests/support/buffer.h"
#include "tests/support/device.h"

namespace kiln::testing {
namespace {

struct Sharing {
  const char* body;
  std::size_t passes;
  double expected;
  const char* preamble = "";
};

// The row is 1, 2, 3, 4 over and over, and long enough for each pass to be a launch.
void check(const Sharing& sharing) {
  SCOPED_TRACE(sharing.body);
  const Context ctx = context();
  std::vector<int> values(20000);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<int>(i % 4) + 1;
  const Tensor x = tensor_of(ctx, values), y = ctx.empty({}, DType::f64);
  const Kernel kernel = rowwise("passes", "int x -> row double y", sharing.body, {.preamble = sharing.preamble});
  EXPECT_EQ(schedules_of([&](Context& dry) { kernel(dry, x, y); }).size(), sharing.passes + 1);
  kernel(ctx, x, y);
  EXPECT_NEAR(ctx.download<double>(y).at(0), sharing.expected, 1e-4);
}

TEST(SharedPasses, TakeReductionsThatAreIndependent) {
  for (const Sharing& sharing : std::vector<Sharing>{
           {"y = amax(x) - amin(x);", 1, 3},
           {"float m = mean(x); float v = var(x, 0); int low = amin(x), high = amax(x); y = m + v + low + high;", 1,
            8.75},
           {"auto a = sum(x) / size(0), b = sum(x * x) / 20000; y = a * 10 + b;", 1, 27},
           {"int d = x - 1, m = amax(d), n = amin(d); y = sum(x == m) + sum(x == n + 1) + argmax(x);", 2, 10003},
           {"int m = amin(x); y = m + reduce(x, 0, [](int a, int b) { return max(a, b); });", 1, 5},
           {"y = amax(x); if constexpr (false) y = sum(x);", 2, 4}})
    check(sharing);
}

TEST(SharedPasses, LeaveOutAReductionThatAResultMayReach) {
  for (const Sharing& sharing : std::vector<Sharing>{
           {"y = amin(x - amax(x));", 2, -3},
           {"int m = amax(x), d = x - m; y = amin(d);", 2, -3},
           {"int a = 0; int& r = a; a = amax(x); y = amin(x - r);", 2, -3},
           {"int a[1]; int* p = a; *p = amax(x); y = amin(x - a[0]);", 2, -3},
           {"int a = 0; Ref r = a; r = amax(x); y = amin(x - a);", 2, -3, "using Ref = int&;"},
           {"int a = 0; set(a, amax(x)); y = amin(x - a);", 2, -3, "void set(int& to, int v) { to = v; }"},
           {"int a = 0; auto exp = [&](int v) { return a = v; }; int m = exp(amax(x)); y = amin(x - a);", 2, -3},
           {"int a = 0; S s{&a}; int m = s + amax(x); y = amin(x - a);", 2, -3,
            "struct S { int* p; int operator+(int v) { return *p = v; } };"},
           {"int m = amax(x); y = amin(x - M);", 2, -3, "#define M m"},
           {"int a = 0, m = amax(x); if (m > 1) a = 4; y = amin(x - a);", 2, -3},
           {"int m = amax(x); y = m > 1 ? amin(x + 1) : 0;", 2, 2},
           {"int m = amax(x); y = amax(m > 1 ? amin(x + 1) : 0);", 3, 2},
           {"y = any(x < 0) or all(x > 0);", 2, 1},
           {"y = amax(x) > 3 and any(x > 3);", 2, 1},
           {"int a = 0, b = a or_eq(amax(x)); y = amin(x - a);", 2, -3},
           {"int a = 64; a >>= amax(x); y = amin(x - a);", 2, -3},
           {"int a<:1:> = <%amax(x)%>; y = amin(x - a<:0:>);", 2, -3},
           {"int ab = amax(x); y = amin(x - a\\\nb);", 2, -3},
           {"int m = amax(x); if (m == 1) return; y = amin(x + 1);", 2, 2},
           {"int m = amax(x), q = 6 / (m - 1); y = q + amin(x);", 2, 3},
           {"int m = amax(x) - 1; int q = 6 / m; y = q + amin(x);", 2, 3}})
    check(sharing);
}

}  // namespace
}  // namespace kiln::testing
