// Each limit allows what is at it, and refuses what is past it with a message that gives the figure.
// On the way there, time grows about linearly.
#include <gmock/gmock.h>

#include <algorithm>
#include <cstdint>
#include <ctime>
#include <functional>
#include <limits>
#include <string>
#include <vector>

#include <kiln/kiln.h>

namespace kiln {
namespace {

using namespace ::testing;

// The least CPU time of a few runs, which other processes hardly change.
std::clock_t time_of(const std::function<void()>& work) {
  std::clock_t least = std::numeric_limits<std::clock_t>::max();
  for (int run = 0; run < 3; ++run) {
    const std::clock_t start = std::clock();
    work();
    least = std::min(least, std::clock() - start);
  }
  return least;
}

template <class ErrorType>
void expect_limit(int limit, const char* figure, const std::function<void(Context&, int)>& call) {
  const auto plan = [&](int size) { return explain("sm_90", [&](Context& dry) { call(dry, size); }); };
  EXPECT_THAT(plan(limit), Not(IsEmpty()));
  // Linear growth would be 10 times, and quadratic 100. The last term is a tick of a coarse clock.
  EXPECT_LT(time_of([&] { plan(limit); }), 35 * time_of([&] { plan(limit / 10); }) + CLOCKS_PER_SEC / 100);
  for (const int size : {limit + 1, 4 * limit})
    EXPECT_THAT([&] { return plan(size); }, ThrowsMessage<ErrorType>(HasSubstr(figure))) << size;
}

TEST(Limit, OfDimensionsIs32) {
  expect_limit<Error>(32, "32", [](Context& dry, int rank) {
    const Tensor x = dry.empty(std::vector<int>(rank, 2), DType::u8);
    dry.assign(x, x.transpose(0, -1));
  });
}

TEST(Limit, OfParametersIs64) {
  expect_limit<ValueError>(64, "64", [](Context& dry, int count) {
    std::string signature = "T x0";
    for (int i = 1; i < count - 1; ++i) signature += ", T x" + std::to_string(i);
    std::vector<OptionalExpr> arguments(count, none);
    for (OptionalExpr& argument : arguments) argument = OptionalExpr(dry.empty({8}, DType::f32));
    elementwise("wide", signature + " -> T y", "y = x0;").call(dry, arguments);
  });
}

// Walked as a tree, this would have 2^2000 nodes.
TEST(Limit, OfOpsCountsASharedNodeOnce) {
  expect_limit<ValueError>(2000, "2000", [](Context& dry, int ops) {
    Expr x = dry.empty({8}, DType::f32);
    for (int i = 0; i < ops; ++i) x = x + x;
    (void)dry.eval(x);
  });
}

TEST(Limit, OfOpsHoldsForAShallowExpressionToo) {
  expect_limit<ValueError>(2000, "2000", [](Context& dry, int ops) {
    const Tensor x = dry.empty({8}, DType::f32);
    const std::function<Expr(int)> tree = [&](int size) {
      return size == 0 ? Expr(x) : tree(size / 2) + tree((size - 1) / 2);
    };
    (void)dry.eval(tree(ops));
  });
}

TEST(Limit, OfKernelTextIsAMebibyteHoweverDeepItNests) {
  expect_limit<ValueError>(1 << 20, "1 MiB", [](Context& dry, int bytes) {
    const std::string name = "deep", signature = "T x -> T y";
    const std::size_t room = bytes - name.size() - signature.size() - 4;
    const std::string body =
        "y=" + std::string(room / 2, '(') + "x" + std::string(room / 2, ')') + std::string(room % 2, ' ') + ";";
    elementwise(name, signature, body)(dry, 1.0, dry.empty({8}, DType::f32));
  });
}

TEST(Limit, OfKernelTextHoldsForARowBodyWithManyNames) {
  expect_limit<ValueError>(1 << 20, "1 MiB", [](Context& dry, std::size_t bytes) {
    const std::string name = "long", signature = "T x -> row T y";
    const std::size_t room = bytes - name.size() - signature.size();
    std::string body = "T v0 = sum(x);";
    for (int i = 0; body.size() + 100 < room; ++i) {
      const std::string last = "v" + std::to_string(i);
      body.append("T& v").append(std::to_string(i + 1)).append(" = ").append(last);
      body.append("; if (y > 0) { y += abs(").append(last).append("); }\n");
    }
    body.resize(room, ' ');
    rowwise(name, signature, body)(dry, dry.empty({8}, DType::f32), dry.empty({}, DType::f32));
  });
}

TEST(Wrap, RefusesWhatCannotBeAddressed) {
  alignas(16) static char memory[16];
  const auto wrap = [](void* data, const Dims& shape, const Dims& strides) {
    return [=] { return Tensor::wrap(data, DType::f64, shape, strides, "cuda:0"); };
  };
  constexpr std::int64_t huge = std::int64_t{1} << 60;
  EXPECT_THAT(wrap(nullptr, {1}, {1}), ThrowsMessage<ValueError>(HasSubstr("null")));
  EXPECT_THAT(wrap(memory + 4, {1}, {1}), ThrowsMessage<ValueError>(HasSubstr("multiple of 8")));
  EXPECT_THAT(wrap(memory, {huge, 8}, {0, 0}), ThrowsMessage<ShapeError>(HasSubstr("2^63")));
  EXPECT_THAT(wrap(memory, {2}, {huge}), ThrowsMessage<ShapeError>(HasSubstr("2^63")));
  EXPECT_THAT(wrap(memory, {2}, {INT64_MIN}), ThrowsMessage<ShapeError>(HasSubstr("2^63")));
  EXPECT_THAT(wrap(memory, {2}, {-huge / 2}), ThrowsMessage<ValueError>(HasSubstr("address space")));
  EXPECT_EQ(wrap(nullptr, {0, huge}, {1, 1})().numel(), 0);
}

}  // namespace
}  // namespace kiln
