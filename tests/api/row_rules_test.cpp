// A row kernel checks the rules of its body while it runs. Breaking one is an error, and nothing else is.

#include <gmock/gmock.h>

#include <string>
#include <utility>
#include <vector>

#include "tests/support/bodies.h"

namespace kiln::testing {
namespace {

using namespace ::testing;

const KernelOptions helpers{.preamble = R"(
  void put(float& to, const float& from) { to = from; }
  struct Total { float value = 0; void add(float v) { value += v; } };
  #define SQUARE(x) ((x) * (x))
  #define WHEN(c) if (c)
  #define LEAVE if (x > 1) return)"};

// The result for the row 1, 2, 3, 4. `k` is 1, and `w` is left out.
float of_row(const std::string& body) {
  const Context ctx = context();
  const Tensor x = tensor_of<float>(ctx, {1, 2, 3, 4}), table = tensor_of<float>(ctx, {0, 0});
  const Tensor y = ctx.empty({}, DType::f32);
  const Kernel kernel = rowwise("probe", "T x, int k, T w = 1 -> inout T t[], row T y", body, helpers);
  run_and_compile(ctx, [&](const Context& on) { kernel(on, x, 1, none, table, y); });
  return ctx.download<float>(y).at(0);
}

class ValidRowBody : public TestWithParam<std::pair<const char*, float>> {};
TEST_P(ValidRowBody, Runs) { EXPECT_FLOAT_EQ(of_row(GetParam().first), GetParam().second); }
INSTANTIATE_TEST_SUITE_P(
    Each, ValidRowBody,
    ValuesIn(std::vector<std::pair<const char*, float>>{
        {"T v[2] = {x, sum(x)}; y = v[k]", 10},
        {"T n(0), sum(0), prod(2); T mean = mean(x); y = amax(x) + n + sum + prod + mean", 8.5},
        {"struct S { T sum; S() : sum(3) {} }; y = S().sum + ::kiln::sum(x)", 13},
        {"if constexpr (given(w)) y = amax(x * w); else y = sum(x); y += given(w) ? prod(x) : amin(x)", 11},
        {"#if 0\ny = prod(x);\n#else\ny = sum(x);\n#endif", 10},
        {"if (k > 1) return; if (amax(x) > 3) { y = sum(x); } else y = amin(x); do y += 1; while (y < 12)", 12},
        {"for (int i = 0; i < 3; ++i) { if (i == k) y = sum(x * i); } y = y + amax(y - x)", 19},
        {"int n = 0; for (T v = x; v > 1; v /= 2) ++n; T s = sum(n), step = amax(x) - amin(x); while (s > 2) s -= "
         "step; y = s",
         2},
        {"T total = sum(x), v; put(v, total); y = log2(SQUARE(v) - 36); x *= 2; y += sum(x) + coord(-2)", 26},
        {"T m = amax(x); y = reduce(x, 0, [&](T a, T b) { return max(a, b) * (m / 4); })", 4},
        {"T s=sum(x);if(s>0)goto L;s=1;L:y=s;", 10},
        {"atomic_add(t(0), x); t(1) = 5; t(1) = 6; y = sum(x)", 10}}));

class BrokenRule : public TestWithParam<std::pair<const char*, const char*>> {};
TEST_P(BrokenRule, IsAnErrorThatNamesTheKernel) {
  EXPECT_THAT([] { of_row(GetParam().first); },
              ThrowsMessage<CompileError>(AllOf(StartsWith("probe: "), HasSubstr(GetParam().second))));
}
INSTANTIATE_TEST_SUITE_P(Each, BrokenRule,
                         ValuesIn(std::vector<std::pair<const char*, const char*>>{
                             {"\n_Pragma(\"unroll\") for (int i = 1; i <= 3; ++i) y += sum(x * i);",
                              "reaches sum at line 2 of the body twice"},
                             {"y = SQUARE(sum(x))", "twice"},
                             {"while (sum(x) < 100) x *= 2;", "twice"},
                             {"while (x < 100) x *= mean(x);", "twice"},
                             {"do { x /= 2; y = sum(x); } while (y > 0.1f);", "twice"},
                             {"again: x /= 2; if (amax(x) > 0.1f) goto again;", "twice"},
                             {"y = sum(x) + threadIdx.x", "has no threadIdx"},
                             {"again: y += amax(x); if (y < 5) goto again;", "twice"},
                             {"T m = 0; for (; y == 0; y = sum(m)) m = amax(x);",
                              "after a reduction that is written later"},
                             {"T s = x > 1 ? sum(x) : 0;", "only some elements"},
                             {"WHEN(x < 4) t(0) = any(x);", "only some elements"},
                             {"LEAVE; sum(x);", "only some elements"},
                             {"y = sum(atomic_add(t(0), x))", "what an atomic returned"},
                             {"t(0) = 5; y = sum(t(0))", "what the body wrote"},
                             {"y = atomic_add(t(0), 1)", "row y differs"},
                             {"(y) = x", "row y differs"},
                             {"T m = 0; auto keep = [&](T v) { m = v; }; keep(x); y = m + 0 * sum(x)", "row y differs"},
                             {"Total all; all.add(x); y = all.value", "row y differs"},
                             {"T s = sum(x); if (x > 3) return; y = s", "row y differs"},
                             {"y = coord(-1)", "row y differs"},
                             {"y = flat_index()", "row y differs"}}));

// Rows that are short, held, in a cluster and split, in both layouts, with one element that differs.
TEST(RowRules, AreCheckedForEveryElementOfRowsOfAnyLength) {
  const Context ctx = context();
  const Kernel first = rowwise("first", "T x -> row T y", "y = x + sum(0)");
  const Kernel stored = rowwise("stored", "T x -> T z, row T y", "z = x - amin(x); y = z");
  const Kernel branching = rowwise("branching", "T x -> T z", "if (x == 0) z = sum(x); z += amax(x)");
  for (const std::int64_t length : {5, 1001, 40000, on_gpu() ? 3000001 : 70001}) {
    for (const bool across : {false, true}) {
      const Tensor x = across ? ctx.empty({length, 2}, DType::f32).transpose(0, 1) : ctx.empty({2, length}, DType::f32);
      const Tensor z = ctx.empty(x.shape(), DType::f32), y = ctx.empty({2}, DType::f32);
      for (const std::int64_t place : {std::int64_t{0}, length / 2, length - 1}) {
        if (!on_gpu() && (across || length > 5) && place != length - 1) continue;
        ctx.assign(x, 0);
        ctx.assign(x.select(0, 1).select(0, place), 1);
        SCOPED_TRACE(Message() << length << (across ? " across" : " along") << ", at " << place);
        EXPECT_THROW((first(ctx, x, y), ctx.synchronize()), CompileError);
        EXPECT_THROW((stored(ctx, x, z, y), ctx.synchronize()), CompileError);
        EXPECT_THROW((branching(ctx, x, z), ctx.synchronize()), CompileError);
      }
    }
  }
}

TEST(RowRules, LetEachRowTakeItsOwnBranch) {
  const Context ctx = context();
  const Kernel kernel = rowwise("either", "T x, row bool wants_sum -> row T y", "y = wants_sum ? sum(x) : amax(x)");
  for (const std::int64_t length : {3, 100, 3000}) {
    const Tensor y = ctx.empty({3}, DType::f32);
    kernel(ctx, tensor_of<float>(ctx, {2}).expand({3, length}), tensor_of<int>(ctx, {1, 0, 1}, DType::boolean), y);
    EXPECT_THAT(ctx.download<int>(y), ElementsAre(2 * length, 2, 2 * length));
  }
}

TEST(RowRules, NeedNoSpaceAfterALoopsHeadOrAStatement) {
  EXPECT_EQ(of_row("auto m=amax(1);y=0;for(int c=0;c<3;++c)y+=m;int n=0;while(n++<2)y+=m;"), 5);
}

TEST(RowRules, TakeNoNoticeOfComments) {
  const auto schedule = [](const char* body) {
    return explain("sm_90",
                   [&](const Context& dry) {
                     rowwise("k", "T x -> row T y", body)(dry, dry.empty({4, 1 << 22}, DType::f32),
                                                          dry.empty({4}, DType::f32));
                   })
        .back()
        .schedule;
  };
  EXPECT_EQ(schedule("y = sum(x); // no printf, for or var(x) here"), schedule("y = sum(x);"));
}

}  // namespace
}  // namespace kiln::testing
