// Against DLPack's own header. The Python tests hold the versioned struct to NumPy's reading of it.
#include "kiln/dlpack.h"

#include <dlpack/dlpack.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <cstring>
#include <optional>
#include <vector>

#include "kiln/kiln.h"

namespace {

using kiln::DType;
using kiln::Tensor;
using testing::ElementsAre;

// Another library's f32 tensor of shape [2, 3], which counts the calls of its deleter.
struct Foreign {
  std::vector<float> values{0, 1, 2, 3, 4, 5, 6, 7};
  std::vector<std::int64_t> shape{2, 3};
  std::vector<std::int64_t> strides{1, 2};
  int deletions = 0;
  DLManagedTensor managed{{values.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape.data(), strides.data(), 4},
                          &deletions,
                          [](DLManagedTensor* self) { ++*static_cast<int*>(self->manager_ctx); }};
};

TEST(Dlpack, ImportKeepsStridesAndOffsetAndSharesMemory) {
  const kiln::Context ctx("cpu");
  Foreign foreign;
  const Tensor tensor = kiln::from_dlpack(&foreign.managed);
  EXPECT_THAT(ctx.download<float>(tensor), ElementsAre(1, 3, 5, 2, 4, 6));
  ctx.assign(tensor.select(0, 0), -1);
  EXPECT_THAT(foreign.values, ElementsAre(0, -1, 2, -1, 4, -1, 6, 7));
}

TEST(Dlpack, NullStridesAreRowMajorAndANullDeleterIsNotCalled) {
  Foreign foreign;
  foreign.managed.dl_tensor.strides = nullptr;
  foreign.managed.deleter = nullptr;
  EXPECT_THAT(kiln::from_dlpack(&foreign.managed).strides(), ElementsAre(3, 1));
}

TEST(Dlpack, DeleterRunsOnceWhenTheLastViewIsGone) {
  Foreign foreign;
  std::optional<kiln::Expr> reader = kiln::from_dlpack(&foreign.managed).flip(0) + 1;
  EXPECT_EQ(foreign.deletions, 0);
  reader.reset();
  EXPECT_EQ(foreign.deletions, 1);
}

TEST(Dlpack, ViewsCannotLeaveAnImportedTensor) {
  Foreign foreign;
  const Tensor tensor = kiln::from_dlpack(&foreign.managed);
  EXPECT_EQ(tensor.as_strided({6}, {1}).numel(), 6);
  EXPECT_THROW((void)tensor.as_strided({7}, {1}), kiln::ValueError);
  EXPECT_THROW((void)tensor.as_strided({1}, {1}, -1), kiln::ValueError);
}

template <class Error, class Change>
void expect_refused(const Change& change) {
  Foreign foreign;
  change(foreign.managed.dl_tensor);
  EXPECT_THROW((void)kiln::from_dlpack(&foreign.managed), Error);
  EXPECT_EQ(foreign.deletions, 0);
}

TEST(Dlpack, RefusedTensorStaysTheCallers) {
  expect_refused<kiln::TypeError>([](DLTensor& tensor) { tensor.dtype.lanes = 4; });
  expect_refused<kiln::TypeError>([](DLTensor& tensor) { tensor.dtype = {kDLInt, 2, 1}; });
  expect_refused<kiln::DeviceError>([](DLTensor& tensor) { tensor.device = {kDLROCM, 0}; });
  expect_refused<kiln::DeviceError>([](DLTensor& tensor) { tensor.device = {kDLCUDA, -1}; });
  expect_refused<kiln::ShapeError>([](DLTensor& tensor) { tensor.ndim = -1; });
  expect_refused<kiln::ShapeError>([](DLTensor& tensor) { tensor.shape = nullptr; });
  expect_refused<kiln::ShapeError>([](DLTensor& tensor) { tensor.shape[0] = -2; });
  expect_refused<kiln::ValueError>([](DLTensor& tensor) { tensor.byte_offset = 2; });
  expect_refused<kiln::ValueError>([](DLTensor& tensor) { tensor.data = nullptr; });
  EXPECT_THROW((void)kiln::from_dlpack(static_cast<DLManagedTensor*>(nullptr)), kiln::ValueError);
}

TEST(Dlpack, NegativeStrideThatWasDividedUnsignedIsNegativeAgain) {
  Foreign foreign;
  std::int64_t size = 2;
  auto stride = static_cast<std::int64_t>((0 - std::uint64_t{12}) / 4);
  DLTensor& tensor = foreign.managed.dl_tensor;
  tensor.ndim = 1;
  tensor.dtype = {kDLFloat, 32, 1};
  tensor.shape = &size;
  tensor.strides = &stride;
  EXPECT_EQ(kiln::from_dlpack(&foreign.managed).stride(0), -3);
}

TEST(Dlpack, GpuIndexSurvivesBothWays) {
  Foreign foreign;
  foreign.managed.dl_tensor.device = {kDLCUDA, 3};
  const Tensor tensor = kiln::from_dlpack(&foreign.managed);
  EXPECT_EQ(tensor.device().str(), "cuda:3");
  DLManagedTensor* exported = kiln::to_dlpack_unversioned(tensor);
  EXPECT_EQ(exported->dl_tensor.device.device_type, kDLCUDA);
  EXPECT_EQ(exported->dl_tensor.device.device_id, 3);
  exported->deleter(exported);
}

TEST(Dlpack, ExportOutlivesItsTensorAndContext) {
  DLManagedTensor* exported =
      kiln::to_dlpack_unversioned(kiln::Context("cpu").upload(std::vector<std::int16_t>{1, 2, 3}, {3, 1}).flip(0));
  const DLTensor& tensor = exported->dl_tensor;
  EXPECT_EQ(tensor.device.device_type, kDLCPU);
  EXPECT_EQ(tensor.dtype.code, kDLInt);
  EXPECT_EQ(tensor.dtype.bits, 16);
  ASSERT_EQ(tensor.ndim, 2);
  EXPECT_EQ(tensor.shape[0], 3);
  EXPECT_EQ(static_cast<const std::int16_t*>(tensor.data)[2 * tensor.strides[0]], 1);
  exported->deleter(exported);
}

TEST(Dlpack, EveryDtypeHasItsCodeAndComesBack) {
  // By DType. The numbers are kDLBool, kDLFloat8_e4m3fn and kDLFloat8_e5m2, which older headers lack.
  const std::vector<int> codes{6,  kDLInt, kDLInt,   kDLInt,    kDLInt,   kDLUInt,  kDLUInt,    kDLUInt,   kDLUInt,
                               10, 12,     kDLFloat, kDLBfloat, kDLFloat, kDLFloat, kDLComplex, kDLComplex};
  const kiln::Context ctx("cpu");
  for (std::size_t i = 0; i < codes.size(); ++i) {
    const Tensor tensor = ctx.empty({2}, static_cast<DType>(i));
    DLManagedTensor* exported = kiln::to_dlpack_unversioned(tensor);
    EXPECT_EQ(exported->dl_tensor.dtype.code, codes[i]);
    EXPECT_EQ(exported->dl_tensor.dtype.bits, 8 * kiln::size_of(tensor.dtype()));
    EXPECT_EQ(kiln::from_dlpack(exported).dtype(), tensor.dtype());
    EXPECT_EQ(kiln::from_dlpack(kiln::to_dlpack(tensor)).data(), tensor.data());
  }
}

TEST(Dlpack, NibblesArePackedAndFp4GoesInPairsWhereItCan) {
  const Tensor bytes = kiln::Context("cpu").empty({2, 3}, DType::u8), fp4 = bytes.view(DType::f4e2m1);
  // The code, bits, lanes and last size. 14 is kDLFloat8_e8m0fnu, and 17 is kDLFloat4_e2m1fn.
  const auto expect_sent = [](const Tensor& tensor, const std::vector<std::int64_t>& expected) {
    DLManagedTensor* exported = kiln::to_dlpack_unversioned(tensor);
    const DLTensor sent = exported->dl_tensor;
    EXPECT_EQ((std::vector<std::int64_t>{sent.dtype.code, sent.dtype.bits, sent.dtype.lanes, sent.shape[1]}), expected);
    const Tensor back = kiln::from_dlpack(exported);
    EXPECT_TRUE(back.dtype() == tensor.dtype() && back.data() == tensor.data() && back.shape() == tensor.shape() &&
                back.strides() == tensor.strides());
  };
  expect_sent(bytes.view(DType::f8e8m0), {14, 8, 1, 3});
  expect_sent(bytes.view(DType::i4), {kDLInt, 4, 1, 6});
  expect_sent(bytes.view(DType::u4).transpose(0, 1), {kDLUInt, 4, 1, 2});
  expect_sent(fp4, {17, 4, 2, 3});
  expect_sent(fp4.slice(1, 0, 5), {17, 4, 1, 5});
  EXPECT_THROW(kiln::to_dlpack(fp4.slice(1, 1, 5)), kiln::ValueError);
}

TEST(Dlpack, ReadOnlyTensorStaysReadOnly) {
  const float value = 1;
  const Tensor tensor = Tensor::wrap(&value, DType::f32, {}, "cpu");
  EXPECT_THROW(kiln::Context("cpu").assign(kiln::from_dlpack(kiln::to_dlpack(tensor)), 2), kiln::ValueError);
  EXPECT_THROW(kiln::to_dlpack_unversioned(tensor), kiln::ValueError);
}

TEST(Dlpack, AnotherMajorVersionIsRefused) {
  DLManagedTensorVersioned* exported = kiln::to_dlpack(Tensor());
  const auto set_major = [&](std::uint32_t major) { std::memcpy(static_cast<void*>(exported), &major, sizeof major); };
  set_major(2);
  EXPECT_THROW((void)kiln::from_dlpack(exported), kiln::ValueError);
  set_major(1);
  EXPECT_EQ(kiln::from_dlpack(exported).numel(), 0);
}

TEST(Dlpack, DryTensorIsNotExported) {
  kiln::explain(
      "sm_90", [](kiln::Context& dry) { EXPECT_THROW(kiln::to_dlpack(dry.empty({2}, DType::f32)), kiln::ValueError); });
}

}  // namespace
