// What a body sees of its own stores to a table, and of coordinates that the loops don't count.

#include <gmock/gmock.h>

#include <numeric>
#include <vector>

#include <kiln/kiln.h>

#include "tests/support/bodies.h"

namespace kiln::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

TEST(HeldStores, AreSeenByTheirElementAndKeepTheirOrder) {
  const Context ctx = context();
  const Tensor table = ctx.upload(std::vector<float>(4UL * 64, 7), {4, 64}, DType::f16),
               y = ctx.empty({64}, DType::f32);
  const Kernel kernel = elementwise("own", "-> float y, inout float t[]", R"(
    t(0, coord(0)) = 2049; y = t(0, coord(0));
    for (int i = 1; i < 4; ++i) t(i, coord(0)) = t(i - 1, coord(0)) / 2 + t(i, coord(0));
    t(1, coord(0)) = 3; t(1, coord(0)) += t(0, coord(0)) > 0;)");
  run_and_compile(ctx, [&](const Context& on) { kernel(on, y, table); });
  EXPECT_THAT(ctx.download<float>(y), Each(2048));
  EXPECT_THAT(ctx.download<float>(table.select(1, 37)), ElementsAre(2048, 4, 522.5, 268.25));
}

TEST(Tables, ReportAnUnsignedIndexAlongTheColumnByItsValue) {
  const Context ctx = context();
  const Tensor table = ctx.upload(std::vector<float>(64, 1), {64}), y = ctx.empty({64}, DType::f32);
  elementwise("before", "T t[] -> T y", "y = t(uint64_t(coord(0)) - 1);")(ctx, table, y);
  const std::optional<IndexError> fault = fault_of(ctx);
  ASSERT_TRUE(fault);
  EXPECT_THAT(fault->what(), ::testing::HasSubstr("18446744073709551615"));

  std::vector<float> places(64);
  std::iota(places.begin(), places.end(), 0);
  elementwise("before", "T t[clamp] -> T y", "y = t(uint64_t(coord(0)) - 1);")(ctx, tensor_of(ctx, places), y);
  EXPECT_THAT(ctx.download<float>(y.slice(0, 0, 3)), ElementsAre(63, 0, 1));
  elementwise("before", "T t[wrap] -> T y", "y = t(uint64_t(coord(0)) - 1);")(
      ctx, tensor_of(ctx, places).slice(0, 0, 12), y.slice(0, 0, 12));
  EXPECT_THAT(ctx.download<float>(y.slice(0, 0, 3)), ElementsAre(UINT64_MAX % 12, 0, 1));
}

TEST(Tables, LetARowBodyLoopUntilItsCompareAndSwapSucceeds) {
  const Context ctx = context();
  const Tensor total = tensor_of<int>(ctx, {5});
  rowwise("swap", "int x -> inout int t[]", R"(
    int add = x + amax(x), old = t(0);
    for (int seen; (seen = atomic_cas(t(0), old, old + add)) != old;) old = seen;)")(
      ctx, tensor_of<int>(ctx, {1, 2, 3}), total);
  rowwise("swap", "int x -> inout int t[]", R"(
    int add = amax(x), old;
    do old = t(0); while (atomic_cas(t(0), old, old + add) != old);)")(ctx, tensor_of<int>(ctx, {100}), total);
  EXPECT_THAT(ctx.download<int>(total), ElementsAre(120));
}

TEST(Tables, LeaveABodyItsOwnNames) {
  const Context ctx = context();
  const Tensor y = ctx.empty({4}, DType::f32);
  const Kernel kernel = elementwise(
      "names", "T t[] -> T y", "y = t(coord(0)) * Count + State + fault + TableLayout{}.n;",
      {.preamble = "#define Count 2\n#define State 10\n#define fault 100\nstruct TableLayout { int n = 1000; };"});
  run_and_compile(ctx, [&](const Context& on) { kernel(on, tensor_of<float>(ctx, {0, 1, 2, 3}), y); });
  EXPECT_THAT(ctx.download<float>(y), ElementsAre(1110, 1112, 1114, 1116));
}

// A thread takes four pixels, and those that are left over or have a fault go one element at a time.
TEST(Coordinates, AreRightInShortRowsThatAreTakenSingly) {
  const Context ctx = context();
  const Shape places = iota(7UL * 3);
  const Tensor image = ctx.upload(places, {7, 3}, DType::f32), y = ctx.empty({7, 3}, DType::f32);
  const Kernel kernel =
      elementwise("pixels", "T t[], int bad -> T y", "y = t(coord(0), coord(1) + (flat_index() == bad));");
  kernel(ctx, image, -1, y);
  EXPECT_EQ(ctx.download<std::int64_t>(y), places);
  kernel(ctx, image, 5, y);
  const std::optional<IndexError> fault = fault_of(ctx);
  ASSERT_TRUE(fault);
  EXPECT_THAT(std::vector({fault->position(), fault->index()}), ElementsAre(5, 3));
}

TEST(Coordinates, OfAnEmptyRowAreItsOwn) {
  const Context ctx = context();
  const Tensor x = ctx.empty({2, 3, 0}, DType::f32), y = ctx.empty({2, 3}, DType::i64);
  for (const char* body :
       {"y = sum(x) + t(coord(0)) + coord(1) + coord(2);", "y = t(coord(d)) + coord(d + 1) + coord(d + 2);"}) {
    rowwise("empty", "float x, int t[], int d -> row int64_t y", body)(ctx, x, tensor_of<int>(ctx, {10, 20}), -3, y);
    EXPECT_THAT(ctx.download<int>(y), ElementsAre(10, 11, 12, 20, 21, 22));
  }
}

TEST(Coordinates, AreRightWhateverNamesTheDimension) {
  const Context ctx = context();
  const Layout layout = dense(DType::i64, {2, 3, 2, 2, 5, 4});
  const Kernel kernel = elementwise("place", "int first -> int64_t y", R"(
    for (int d = first; d < 7; ++d) y = y * size(d) + coord(d);
    y += coord(-1) - coord(5) + coord(9) + coord(-9);)");
  const Shape places = iota(layout.numel());
  for (const Layout& output : {layout, layout.stored({5, 1, 0, 4, 2, 3}).flipped(4)}) {
    const Buffer y(ctx, output);
    kernel(ctx, 0, y.tensor());
    EXPECT_TRUE(y.holds(Values(places.begin(), places.end())));
  }
}

}  // namespace
}  // namespace kiln::testing
