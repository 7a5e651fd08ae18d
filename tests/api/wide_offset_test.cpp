// Offsets and element counts that don't fit 32 bits.

#include <gmock/gmock.h>
#include <sys/mman.h>

#include <cstdint>
#include <vector>

#include <kiln/kiln.h>

#include "tests/support/buffer.h"

namespace kiln::testing {
namespace {

using ::testing::ElementsAre;

constexpr std::int64_t two_to_31 = std::int64_t{1} << 31;
constexpr std::int64_t two_to_32 = std::int64_t{1} << 32;

// Three short rows, the second past 2^31 bytes and the third past 2^32. Nothing between them is touched.
class FarApartRows : public ::testing::Test {
 protected:
  static constexpr std::int64_t pitch = two_to_31 + 16;
  static constexpr std::int64_t bytes = 2 * pitch + 16;

  void SetUp() override {
    if (on_gpu()) {
      whole_ = ctx.empty({bytes}, DType::u8);
    } else {
      mapping_ = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
      ASSERT_NE(mapping_, MAP_FAILED);
      whole_ = Tensor::wrap(mapping_, DType::u8, {bytes}, ctx.device());
    }
    rows = whole_.as_strided({3, 2}, {pitch, 1});
    for (int r = 0; r < 3; ++r) ctx.assign(rows.select(0, r), tensor_of<int>(ctx, {10 * r, 10 * r + 1}, DType::u8));
  }

  void TearDown() override {
    ctx.synchronize();
    if (mapping_ != MAP_FAILED) munmap(mapping_, bytes);
  }

  const Tensor& whole() const { return whole_; }

  // Row by row, so that no kernel computes the far offsets.
  std::vector<int> read_rows() const {
    std::vector<int> values;
    for (int r = 0; r < 3; ++r) {
      for (const int value : ctx.download<std::uint8_t>(rows.select(0, r))) values.push_back(value);
    }
    return values;
  }

  const Context ctx = context();
  Tensor rows;

 private:
  void* mapping_ = MAP_FAILED;
  Tensor whole_;
};

TEST_F(FarApartRows, AreReadAndWrittenByPointwiseOps) {
  EXPECT_THAT(values_of<int>(ctx, rows.flip(0) + 1), ElementsAre(21, 22, 11, 12, 1, 2));
  ctx.assign(rows, rows + rows.flip(1));
  EXPECT_THAT(read_rows(), ElementsAre(1, 1, 21, 21, 41, 41));
}

TEST_F(FarApartRows, AreReadAndWrittenByIndexOps) {
  const Tensor index = tensor_of<int>(ctx, {2, 1});
  EXPECT_THAT(values_of<int>(ctx, index_select(rows, 0, index)), ElementsAre(20, 21, 10, 11));
  index_add_(ctx, rows, 0, index, 100);
  index_fill_(ctx, rows, 1, index.slice(0, 1, 2), 7);
  EXPECT_THAT(read_rows(), ElementsAre(0, 7, 110, 7, 120, 7));
}

TEST_F(FarApartRows, AreReachedByIndicesThatNeed64Bits) {
  const Tensor index = tensor_of(ctx, Shape{2 * pitch + 1, pitch});
  EXPECT_THAT(values_of<int>(ctx, take(whole(), index)), ElementsAre(21, 10));
  index_fill_(ctx, whole(), 0, index, 99);
  EXPECT_THAT(read_rows(), ElementsAre(0, 1, 99, 11, 20, 99));
}

TEST_F(FarApartRows, AreReachedThroughATable) {
  const Tensor out = ctx.empty({3}, DType::i32);
  elementwise("second_column", "T table[] -> T y", "y = table(int(coord(0)), 1);")(ctx, rows, out);
  EXPECT_THAT(ctx.download<int>(out), ElementsAre(1, 11, 21));
}

using GpuHuge = GpuTest;

// Reads the ends of a flat u8 tensor, and the elements around 2^31 and 2^32.
template <class Expected>
void expect_around_the_edges(const Context& ctx, const Tensor& flat, Expected expected) {
  constexpr std::int64_t window = 1 << 17;
  for (const std::int64_t start :
       {std::int64_t{0}, two_to_31 - window / 2, two_to_32 - window / 2, flat.numel() - window}) {
    const std::vector<std::uint8_t> values = ctx.download<std::uint8_t>(flat.slice(0, start, start + window));
    for (std::int64_t i = 0; i < window; ++i) ASSERT_EQ(values.at(i), expected(start + i)) << "element " << start + i;
  }
}

// 251 is prime, so a place that was cut to 32 bits gives another value.
Tensor numbered(const Context& ctx, std::int64_t size) {
  Tensor flat = ctx.empty({size}, DType::u8);
  elementwise("number", "-> T y", "y = coord(0) % 251;")(ctx, flat);
  return flat;
}

TEST_F(GpuHuge, TablesOfOver2To32ElementsAreReadAndWritten) {
  const Context ctx = context();
  constexpr std::int64_t rows = two_to_32 / 4096 + 40;
  const Tensor flat = numbered(ctx, rows * 4096), table = flat.reshape({rows, 4096});
  const Tensor ids = tensor_of<std::int64_t>(ctx, {rows - 1, rows, 3}).reshape({3, 1});
  const Tensor y = ctx.empty({3, 4096}, DType::u8);
  elementwise("read", "T t[], int64_t id -> T y", "y = t(id, coord(1));")(ctx, table, ids, y);
  const std::optional<IndexError> fault = fault_of(ctx);
  ASSERT_TRUE(fault);
  EXPECT_EQ(fault->index(), rows);
  EXPECT_THAT(ctx.download<int>(y.select(1, 4095)), ElementsAre((rows * 4096 - 1) % 251, 0, (4 * 4096 - 1) % 251));

  const Tensor turned = ctx.empty({rows * 4096}, DType::u8);
  elementwise("turn", "T from[wrap] -> T to[]", "to(coord(0), coord(1)) = from(flat_index() + 5);")
      .over({rows, 4096})(ctx, flat, turned.reshape({rows, 4096}));
  expect_around_the_edges(ctx, turned, [&](std::int64_t i) { return (i + 5) % (rows * 4096) % 251; });
}

TEST_F(GpuHuge, EachOfOver2To32ElementsIsUpdatedOnce) {
  const Context ctx = context();
  const Tensor x = numbered(ctx, two_to_32 + 100003);
  ctx.assign(x, x + 1);
  expect_around_the_edges(ctx, x, [](std::int64_t i) { return i % 251 + 1; });

  const Tensor wrong = tensor_of<std::int64_t>(ctx, {0});
  elementwise("audit", "int x -> inout int64_t wrong[]", "if (x != coord(0) % 251 + 1) atomic_add(wrong(0), 1);")(
      ctx, x, wrong);
  EXPECT_THAT(ctx.download<std::int64_t>(wrong), ElementsAre(0));
}

TEST_F(GpuHuge, Over2To32ElementsAreTransposedAndBroadcastTo) {
  constexpr std::int64_t rows = 65537;
  constexpr std::int64_t columns = 65539;
  const Context ctx = context();
  const Tensor x = numbered(ctx, rows * columns);
  const Tensor out = ctx.empty({rows, columns}, DType::u8);
  ctx.assign(out, x.reshape({columns, rows}).transpose(0, 1));
  expect_around_the_edges(ctx, out.reshape({-1}),
                          [](std::int64_t i) { return (i % columns * rows + i / columns) % 251; });
  ctx.assign(out, x.slice(0, 0, rows).unsqueeze(1) ^ x.slice(0, 0, columns));
  expect_around_the_edges(ctx, out.reshape({-1}),
                          [](std::int64_t i) { return (i / columns % 251) ^ (i % columns % 251); });
}

TEST_F(GpuHuge, IndexSelectWritesOver2To32Elements) {
  constexpr std::int64_t rows = 65539;
  constexpr std::int64_t columns = 65536;
  const Context ctx = context();
  const Tensor table = numbered(ctx, 7 * columns).reshape({7, columns});
  const Tensor out = ctx.eval(index_select(table, 0, tensor_of(ctx, iota(rows)), Bounds::wrap));
  expect_around_the_edges(ctx, out.reshape({-1}), [](std::int64_t i) { return i % (7 * columns) % 251; });
}

}  // namespace
}  // namespace kiln::testing
