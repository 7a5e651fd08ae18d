// Tensors that kiln allocates for a result, and how they print.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <sstream>

#include "tests/support/device.h"

namespace kiln::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

TEST(KernelEval, AllocatesEachKindOfOutput) {
  const Context ctx = context();
  const Kernel kernel = rowwise("kinds", "T x, T w = 1 -> T y, row int count, row<2> float most",
                                "y = x * w; count = sum(x > 0); most = amax<2>(x);");
  const KernelResults results =
      kernel.along({0}).eval(ctx, ctx.upload(std::vector<float>{1, -2, 3, 4, -5, 6}, {3, 2}, DType::f16));
  ASSERT_EQ(results.size(), 3);
  EXPECT_EQ(results[0].dtype(), DType::f16);
  EXPECT_THAT(ctx.download<float>(results[0]), ElementsAre(1, -2, 3, 4, -5, 6));
  EXPECT_EQ(results[1].dtype(), DType::i32);
  EXPECT_THAT(ctx.download<int>(results[1]), ElementsAre(2, 2));
  EXPECT_EQ(results[2].shape(), (Dims{2, 2}));
  EXPECT_THAT(ctx.download<float>(results[2]), ElementsAre(3, 4, -5, 6));
  EXPECT_THROW(static_cast<void>(ctx.download<float>(results)), TypeError);
}

TEST(KernelEval, TakesItsShapeFromTheOutputsThatAreGivenAndIsAnOperand) {
  const Context ctx = context();
  const Tensor given = ctx.empty({2}, DType::f32);
  const Kernel two = elementwise("two", "float x -> float y, float z", "y = x; z = -x;");
  EXPECT_THAT(ctx.download<float>(ctx.eval(two.eval(ctx, 3, none, given) + given * 2)), ElementsAre(-3, -3));
}

TEST(KernelEval, IsZeroPastALength) {
  const Context ctx = context();
  for (int round = 0; round < 2; ++round) {
    const Tensor y = elementwise("first", "T x, length<0> n -> T y", "y = x;")
                         .eval(ctx, ctx.full({4}, 7, DType::f32), 4 - 3 * round);
    EXPECT_THAT(ctx.download<float>(y), ElementsAre(7, 7 - 7 * round, 7 - 7 * round, 7 - 7 * round));
  }
}

TEST(KernelEval, RefusesWhatItCannotAllocate) {
  const Context ctx = context();
  const Tensor x = ctx.zeros({2}, DType::f32);
  const auto refuses = [&](const char* signature, const char* cause) {
    EXPECT_THAT([&] { elementwise("k", signature, ";").eval(ctx, x); }, ThrowsMessage<TypeError>(HasSubstr(cause)));
  };
  refuses("T x -> inout T y", "y is left out, but it is inout");
  refuses("T x -> T y[]", "y is left out, but it is a table");
  refuses("T x, T w -> T y", "w is left out, but has no default");
}

TEST(Zeros, AndFullTakeEveryKindOfDtype) {
  const Context ctx = context();
  for (const DType dtype : {DType::boolean, DType::u8, DType::i4, DType::bf16, DType::c128}) {
    EXPECT_THAT(ctx.download<std::complex<double>>(ctx.zeros({2, 2}, dtype)), Each(0.0));
    EXPECT_THAT(ctx.download<std::complex<double>>(ctx.full({2}, true, dtype)), Each(1.0));
  }
  EXPECT_THROW(static_cast<void>(ctx.full({2}, 300, DType::u8)), ValueError);
}

std::string printed(const Tensor& tensor) {
  std::ostringstream text;
  text << tensor;
  return text.str().substr(0, text.str().rfind(", " + device().str()));
}

TEST(PrintedTensor, HasItsValuesInColumns) {
  const Context ctx = context();
  EXPECT_EQ(printed(ctx.upload(std::vector<double>{0.1, -20, 3, 1e10}, {2, 2}, DType::f32).transpose(0, 1)),
            "Tensor([[  0.1,     3],\n        [  -20, 1e+10]], f32[2, 2]");
  EXPECT_EQ(printed(ctx.full({}, std::complex(1.0, -0.5), DType::c64)), "Tensor(1-0.5j, c64[]");
  EXPECT_EQ(printed(ctx.full({2}, UINT64_MAX, DType::u64).slice(0, 0, 1)), "Tensor([18446744073709551615], u64[1]");
  EXPECT_EQ(printed(ctx.zeros({1}, DType::boolean)), "Tensor([false], bool[1]");
  EXPECT_EQ(printed(ctx.empty({3, 0}, DType::f16)), "Tensor([], f16[3, 0]");
}

TEST(PrintedTensor, IsShortenedPastAThousandValues) {
  const Context ctx = context();
  EXPECT_THAT(printed(ctx.eval(arange(0, 1000))), HasSubstr("500"));
  EXPECT_EQ(printed(ctx.eval(arange(0, 1002)).reshape({2, 501})),
            "Tensor([[   0,    1,    2, ...,  498,  499,  500],\n        [ 501,  502,  503, ...,  999, 1000, 1001]], "
            "i64[2, 501]");
  EXPECT_EQ(printed(ctx.eval(arange(0, 1001)).reshape({1001, 1})),
            "Tensor([[   0],\n        [   1],\n        [   2],\n        ...,\n        [ 998],\n        [ 999],\n       "
            " [1000]], "
            "i64[1001, 1]");
}

}  // namespace
}  // namespace kiln::testing
