// Tensors and their views, and what the public types must and must not convert from.

#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <complex>
#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include <kiln/kiln.h>

#include "tests/support/buffer.h"

// Outside namespace kiln, so that names are looked up as in a user's code.
namespace {

using kiln::Device;
using kiln::Dims;
using kiln::Expr;
using kiln::Tensor;

static_assert(std::is_convertible_v<std::vector<int>, Dims>);
static_assert(std::is_convertible_v<std::vector<std::size_t>, Dims>);
static_assert(std::is_convertible_v<std::array<std::uint8_t, 3>, Dims>);
static_assert(std::is_convertible_v<std::span<const std::int64_t>, Dims>);
static_assert(!std::is_convertible_v<std::vector<double>, Dims>);
static_assert(!std::is_convertible_v<int, Dims>);

template <class Size>
concept MixesInBracedList = requires(const Tensor& t, Size size) {
  t.reshape({size, 3, -1});
};
static_assert(MixesInBracedList<std::size_t> && MixesInBracedList<short> && !MixesInBracedList<double>);

template <class... Types>
constexpr bool all_are_numbers = (std::is_convertible_v<Types, Expr> && ...);
static_assert(all_are_numbers<bool, char, short, int, unsigned, long, long long, std::uint64_t, float, double,
                              long double, std::complex<float>, std::complex<double>>);
static_assert(!std::is_constructible_v<Expr, float*>);
static_assert(!std::is_constructible_v<Expr, const char*>);
static_assert(!std::is_constructible_v<Expr, std::nullptr_t>);
static_assert(!std::is_constructible_v<Expr, kiln::DType>);
static_assert(!std::is_constructible_v<Expr, kiln::Bounds>);

template <class T>
concept TakesLiteralZero = requires(void (*take)(T)) {
  take(0);
};
static_assert(std::is_convertible_v<const char*, Device>);
static_assert(std::is_convertible_v<std::string, Device>);
static_assert(std::is_convertible_v<std::string_view, Device>);
static_assert(!std::is_constructible_v<Device, int> && !TakesLiteralZero<Device> && TakesLiteralZero<Expr>);
static_assert(!std::is_convertible_v<Device, kiln::Context>);

static_assert(!std::is_constructible_v<bool, Expr>);
static_assert(!std::is_constructible_v<bool, Tensor>);
static_assert(std::is_assignable_v<Tensor&, Tensor>);
static_assert(!std::is_assignable_v<decltype(std::declval<Tensor>().select(0, 0)), Tensor>);
static_assert(!std::is_assignable_v<Tensor&, Expr>);

template <class T>
auto clamp_beside_std(T& t) {
  using std::clamp;
  return clamp(t, t, t);
}
static_assert(std::is_same_v<decltype(clamp_beside_std(std::declval<Tensor&>())), Expr>);
static_assert(std::is_same_v<decltype(clamp_beside_std(std::declval<const Tensor&>())), Expr>);
static_assert(std::is_same_v<decltype(clamp_beside_std(std::declval<Expr&>())), Expr>);

static_assert(std::is_base_of_v<std::runtime_error, kiln::Error>);
template <class... Errors>
constexpr bool all_are_errors = (std::is_base_of_v<kiln::Error, Errors> && ...);
static_assert(all_are_errors<kiln::ShapeError, kiln::TypeError, kiln::ValueError, kiln::IndexError, kiln::CompileError,
                             kiln::DeviceError, kiln::CacheMiss>);

}  // namespace

namespace kiln::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

class Views : public ::testing::Test {
 protected:
  Shape read(const Tensor& view) const { return ctx.download<std::int64_t>(view); }
  std::int64_t offset_of(const Tensor& view) const {
    return static_cast<std::int64_t*>(view.data()) - static_cast<std::int64_t*>(t.data());
  }

  const Context ctx = context();
  const Tensor t = ctx.upload(iota(24), {2, 3, 4});
};

TEST_F(Views, UploadIsRowMajor) {
  EXPECT_EQ(t.dtype(), DType::i64);
  EXPECT_EQ(t.device(), ctx.device());
  EXPECT_EQ(t.rank(), 3);
  EXPECT_EQ(t.numel(), 24);
  EXPECT_THAT(t.strides(), ElementsAre(12, 4, 1));
  EXPECT_EQ(t.size(-1), 4);
  EXPECT_EQ(t.stride(-3), 12);
  EXPECT_EQ(read(t), iota(24));
}

TEST_F(Views, TransposeAndPermuteReorderDimensions) {
  EXPECT_THAT(t.transpose(0, -1).shape(), ElementsAre(4, 3, 2));
  EXPECT_THAT(t.transpose(0, -1).strides(), ElementsAre(1, 4, 12));
  EXPECT_THAT(t.permute({-1, 0, 1}).shape(), ElementsAre(4, 2, 3));
  EXPECT_THAT(t.permute({-1, 0, 1}).strides(), ElementsAre(1, 12, 4));
  EXPECT_THAT(read(t.select(0, 0).transpose(0, 1)), ElementsAre(0, 4, 8, 1, 5, 9, 2, 6, 10, 3, 7, 11));
  EXPECT_THROW((void)t.permute({0, 1}), ShapeError);
  EXPECT_THROW((void)t.permute({0, 1, -2}), ShapeError);
}

TEST_F(Views, SliceCountsAsPythonDoes) {
  constexpr std::int64_t most = std::numeric_limits<std::int64_t>::max();
  const Tensor flat = t.reshape({24});
  EXPECT_THAT(read(flat.slice(0, 1, 8, 3)), ElementsAre(1, 4, 7));
  EXPECT_THAT(read(flat.slice(-1, -3, -1)), ElementsAre(21, 22));
  EXPECT_THAT(read(flat.slice(0, 22, most)), ElementsAre(22, 23));
  EXPECT_THAT(read(flat.slice(0, -100, 2)), ElementsAre(0, 1));
  EXPECT_THAT(read(flat.slice(0, 5, most, most)), ElementsAre(5));
  EXPECT_THAT(read(flat.slice(0, 9, 3)), IsEmpty());
  EXPECT_THROW((void)flat.slice(0, 0, 4, 0), ValueError);
  EXPECT_THROW((void)flat.slice(0, 4, 0, -1), ValueError);
}

TEST_F(Views, SelectDropsADimension) {
  EXPECT_THAT(t.select(1, -1).shape(), ElementsAre(2, 4));
  EXPECT_EQ(offset_of(t.select(1, -1)), 8);
  const Tensor one = t.select(0, 1).select(0, 1).select(0, 1);
  EXPECT_EQ(one.rank(), 0);
  EXPECT_THAT(read(one), ElementsAre(17));
  EXPECT_THROW((void)t.select(1, 3), ShapeError);
  EXPECT_THROW((void)t.select(1, -4), ShapeError);
}

TEST_F(Views, FlipStartsAtTheFarEnd) {
  EXPECT_THAT(t.flip(1).strides(), ElementsAre(12, -4, 1));
  EXPECT_EQ(offset_of(t.flip(1)), 8);
  EXPECT_EQ(offset_of(t.flip(1).flip(-2)), 0);
  EXPECT_THAT(read(t.reshape({-1}).slice(0, 0, 3).flip(0)), ElementsAre(2, 1, 0));
  EXPECT_EQ(t.slice(1, 0, 0).flip(1).numel(), 0);
}

TEST_F(Views, UnsqueezeAndExpandBroadcast) {
  EXPECT_THAT(t.unsqueeze(-1).shape(), ElementsAre(2, 3, 4, 1));
  EXPECT_THAT(t.unsqueeze(3).shape(), ElementsAre(2, 3, 4, 1));
  const Tensor wide = t.unsqueeze(1).expand({7, -1, 5, 3, -1});
  EXPECT_THAT(wide.shape(), ElementsAre(7, 2, 5, 3, 4));
  EXPECT_THAT(wide.strides(), ElementsAre(0, 12, 0, 4, 1));
  EXPECT_THROW((void)t.expand({2, 3, 8}), ShapeError);
  EXPECT_THROW((void)t.expand({3, 4}), ShapeError);
}

TEST_F(Views, ReshapeNeverCopies) {
  EXPECT_THAT(t.reshape({-1, 8}).shape(), ElementsAre(3, 8));
  EXPECT_THAT(t.slice(2, 0, 2).reshape({6, 2}).strides(), ElementsAre(4, 1));
  EXPECT_THAT(t.transpose(0, 2).reshape({2, 2, 3, 2}).strides(), ElementsAre(2, 1, 4, 12));
  EXPECT_THAT(t.slice(0, 0, 0).reshape({5, 0}).shape(), ElementsAre(5, 0));
  EXPECT_THROW((void)t.transpose(0, 2).reshape({24}), ShapeError);
  EXPECT_THROW((void)t.reshape({5, 5}), ShapeError);
  EXPECT_THROW((void)t.reshape({5, -1}), ShapeError);
  EXPECT_THROW((void)t.reshape({-1, -1}), ShapeError);
}

TEST_F(Views, AsStridedCountsFromDataAndStaysInTheAllocation) {
  const Tensor second = t.select(0, 1);
  EXPECT_THAT(read(second.as_strided({3}, {-5}, 1)), ElementsAre(13, 8, 3));
  EXPECT_THAT(read(second.as_strided({2}, {23}, -12)), ElementsAre(0, 23));
  EXPECT_THROW((void)second.as_strided({13}, {1}, 0), ValueError);
  EXPECT_THROW((void)second.as_strided({1}, {1}, -13), ValueError);
  EXPECT_THROW((void)t.as_strided({2}, {-1}, 0), ValueError);
  // The byte offset is 2^64, which would wrap to 0.
  EXPECT_THROW((void)t.as_strided({2}, {std::int64_t{1} << 61}, 0), Error);
  EXPECT_THROW((void)t.as_strided({2, 2}, {1}, 0), ShapeError);
}

TEST_F(Views, ViewRescalesTheLastDimension) {
  const Tensor halves = t.view(DType::i32);
  EXPECT_THAT(halves.shape(), ElementsAre(2, 3, 8));
  EXPECT_THAT(halves.strides(), ElementsAre(24, 8, 1));
  EXPECT_EQ(read(halves.view(DType::i64)), iota(24));
  EXPECT_THAT(t.transpose(0, 2).view(DType::f64).strides(), ElementsAre(1, 4, 12));
  EXPECT_THROW((void)t.transpose(0, 2).view(DType::i32), ShapeError);
  EXPECT_THROW((void)halves.slice(2, 0, 3).view(DType::i64), ShapeError);
  EXPECT_THROW((void)halves.slice(2, 1, 3).view(DType::i64), ValueError);
}

TEST_F(Views, ADimensionThatIsNotThereIsAShapeError) {
  for (const std::int64_t dim : {std::int64_t{3}, std::int64_t{-4}, std::int64_t{1} << 32}) {
    SCOPED_TRACE(dim);
    EXPECT_THROW((void)t.size(dim), ShapeError);
    EXPECT_THROW((void)t.stride(dim), ShapeError);
    EXPECT_THROW((void)t.transpose(0, dim), ShapeError);
    EXPECT_THROW((void)t.slice(dim, 0, 1), ShapeError);
    EXPECT_THROW((void)t.select(dim, 0), ShapeError);
    EXPECT_THROW((void)t.flip(dim), ShapeError);
  }
  EXPECT_THROW((void)t.unsqueeze(4), ShapeError);
  EXPECT_THROW((void)t.unsqueeze(-5), ShapeError);
}

TEST_F(Views, WrapDescribesTheCallersMemory) {
  const Tensor wrapped = Tensor::wrap(t.data(), DType::i64, {2, 3}, {1, 2}, ctx.device());
  EXPECT_THAT(read(wrapped), ElementsAre(0, 2, 4, 1, 3, 5));
  EXPECT_EQ(Tensor::wrap(nullptr, DType::f32, {0, 3}, ctx.device()).numel(), 0);
  EXPECT_THROW(Tensor::wrap(nullptr, DType::f32, {3}, ctx.device()), ValueError);
  EXPECT_THROW(Tensor::wrap(static_cast<char*>(t.data()) + 2, DType::f32, {3}, ctx.device()), ValueError);
  EXPECT_THROW(Tensor::wrap(t.data(), DType::f32, {-1}, ctx.device()), ShapeError);
  EXPECT_THROW(Tensor::wrap(t.data(), DType::f32, {2, 3}, {1}, ctx.device()), ShapeError);
}

TEST_F(Views, ConstMemoryIsReadButNeverWritten) {
  const Tensor fixed = Tensor::wrap(static_cast<const void*>(t.data()), DType::i64, {24}, ctx.device());
  const Tensor index = tensor_of<int>(ctx, {0});
  EXPECT_THROW(ctx.assign(fixed, 1), ValueError);
  EXPECT_THROW(ctx.assign(fixed.reshape({4, 6}).flip(0).view(DType::u8), 1), ValueError);
  EXPECT_THROW(index_fill_(ctx, fixed, 0, index, 1), ValueError);
  EXPECT_THROW(elementwise("bump", "T x -> inout T y", "y += x;")(ctx, 1, fixed), ValueError);
  EXPECT_EQ(read(fixed), iota(24));
}

TEST(Tensors, HaveAtMost32Dimensions) {
  const Context ctx = context();
  const Tensor deep = ctx.upload(std::vector<float>{3}, Shape(32, 1));
  EXPECT_THAT(values_of<float>(ctx, deep + deep), ElementsAre(6));
  EXPECT_THROW((void)deep.unsqueeze(0), ShapeError);
  EXPECT_THROW((void)ctx.empty(Shape(33, 1), DType::f32), ShapeError);
}

TEST(Tensors, ImpossibleSizesAreRefused) {
  const Context ctx = context();
  constexpr std::int64_t huge = std::int64_t{1} << 32;
  EXPECT_THROW((void)ctx.empty({2, -1}, DType::f32), ShapeError);
  EXPECT_THROW((void)ctx.empty({huge, huge}, DType::u8), ShapeError);
  EXPECT_THROW((void)ctx.empty({huge << 29}, DType::f64), ShapeError);
  EXPECT_THROW((void)ctx.empty({std::numeric_limits<std::size_t>::max()}, DType::u8), ShapeError);
  EXPECT_THROW((void)ctx.upload(std::vector<float>(5), {2, 3}), ShapeError);
}

TEST(Tensors, UploadAndDownloadConvert) {
  const Context ctx = context();
  const Tensor halves = tensor_of<float>(ctx, {0.1F, 2049, -2.5F, 0}, DType::f16);
  EXPECT_EQ(halves.dtype(), DType::f16);
  EXPECT_THAT(ctx.download<double>(halves), ElementsAre(0.0999755859375, 2048, -2.5, 0));
  EXPECT_THAT(ctx.download<std::int8_t>(halves), ElementsAre(0, 127, -2, 0));
  EXPECT_THAT(ctx.download<bool>(halves), ElementsAre(true, true, true, false));
  EXPECT_THAT(ctx.download<bool>(tensor_of<bool>(ctx, {true, false})), ElementsAre(true, false));
}

TEST(Tensors, UploadHasCopiedItsSourceWhenItReturns) {
  const Context ctx = context();
  std::vector<int> source(1 << 20, 7);
  const Tensor uploaded = tensor_of(ctx, source);
  std::fill(source.begin(), source.end(), 0);
  EXPECT_THAT(ctx.download<int>(uploaded), ::testing::Each(7));
}

TEST(DTypes, HaveTheirSizesAndNames) {
  for (const DType dtype : all_dtypes) {
    EXPECT_EQ(size_of(dtype), static_cast<std::size_t>(bytes_of(dtype)));
  }
  EXPECT_EQ(name_of(DType::boolean), "bool");
  EXPECT_THROW(size_of(static_cast<DType>(200)), TypeError);
}

}  // namespace
}  // namespace kiln::testing
