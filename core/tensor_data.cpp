#include "core/tensor_data.h"

#include <atomic>

#include "core/access.h"
#include "core/dtypes.h"
#include "core/shapes.h"
#include "core/text.h"
#include "kiln/error.h"

namespace kiln {
namespace detail {

bool TensorData::advance(std::int64_t elements) {
  if (is_nibble(dtype)) {
    const bool is_odd = (elements & 1) != 0;
    elements = (elements >> 1) + (is_odd && starts_high ? 1 : 0);
    starts_high ^= is_odd;
  }
  std::int64_t bytes = 0;
  return !__builtin_mul_overflow(elements, bytes_of(dtype), &bytes) &&
         !__builtin_add_overflow(address, bytes, &address);
}

std::int64_t TensorData::elements_after(std::uintptr_t base) const {
  const auto bytes = static_cast<std::int64_t>(address - base);
  return is_nibble(dtype) ? 2 * bytes + (starts_high ? 1 : 0) : bytes / bytes_of(dtype);
}

Tensor make_tensor(TensorData data, std::string_view op) {
  const auto bytes = static_cast<int>((bits_of(data.dtype) + 7) / 8);
  if (data.shape.size() != data.strides.size()) {
    fail<ShapeError>("{}: shape {} and strides {} differ in length", op, data.shape, data.strides);
  }
  data.numel = count_elements(data.shape, op);
  data.extent = {};
  if (data.numel > 0) {
    std::optional<Reach> reach = reach_of(data.shape, data.strides, bytes);
    if (!reach) fail<ShapeError>("{}: shape {} with strides {} spans 2^63 bytes or more", op, data.shape, data.strides);
    if (data.address == 0) fail<ValueError>("{}: the pointer is null, but shape {} has elements", op, data.shape);
    if (data.address % bytes != 0) {
      fail<ValueError>("{}: address {:#x} is not a multiple of {}, as {} needs", op, data.address, bytes, data.dtype);
    }
    const int start = data.starts_high ? 1 : 0;
    if (is_nibble(data.dtype)) reach = {(reach->lowest + start) >> 1, (reach->highest + start) >> 1};
    data.extent = {data.address + static_cast<std::uintptr_t>(reach->lowest * bytes),
                   data.address + static_cast<std::uintptr_t>((reach->highest + 1) * bytes)};
    const Extent allowed = data.allocation ? data.allocation->extent : Extent{1, UINTPTR_MAX};
    if (data.extent.begin > data.address || data.extent.end <= data.address || data.extent.begin < allowed.begin ||
        data.extent.end > allowed.end) {
      fail<ValueError>(
          "{}: shape {} with strides {} reaches outside {}", op, data.shape, data.strides,
          data.allocation ? text("its allocation of {} bytes", allowed.end - allowed.begin) : "the address space");
    }
  }
  return Access::tensor(std::make_shared<const TensorData>(std::move(data)));
}

std::shared_ptr<const Allocation> phantom_allocation(std::uint64_t bytes) {
  constexpr std::uint64_t base = std::uint64_t{1} << 63;
  constexpr std::uint64_t alignment = 256;
  static std::atomic<std::uint64_t> used = 0;
  const std::uint64_t padded = (bytes + alignment - 1) / alignment * alignment;
  // Addresses come round again after 2^63 bytes.
  std::uint64_t offset = used.fetch_add(padded) % base;
  if (offset + padded >= base) offset = 0;
  return std::make_shared<const Allocation>(Extent{base + offset, base + offset + bytes});
}

std::uint64_t dense_bytes(const Dims& shape, DType dtype) {
  const std::int64_t count = count_elements(shape, "empty");
  std::int64_t bytes = count - count / 2;
  if (bits_of(dtype) >= 8 && __builtin_mul_overflow(count, size_of(dtype), &bytes)) {
    fail<ShapeError>("empty: shape {} of {} takes 2^63 bytes or more", shape, dtype);
  }
  return static_cast<std::uint64_t>(bytes);
}

Tensor dense_tensor_in(std::shared_ptr<const Allocation> allocation, const Dims& shape, DType dtype, Device device) {
  const std::uintptr_t address = allocation->extent.begin;
  return make_tensor({.address = address,
                      .dtype = dtype,
                      .device = device,
                      .allocation = std::move(allocation),
                      .shape = shape,
                      .strides = row_major_strides(shape)},
                     "empty");
}

}  // namespace detail

Tensor::Tensor() : Tensor(detail::make_tensor({.shape = {0}, .strides = {1}}, "Tensor")) {}

void* Tensor::data() const noexcept { return reinterpret_cast<void*>(data_->address); }
DType Tensor::dtype() const noexcept { return data_->dtype; }
Device Tensor::device() const noexcept { return data_->device; }
int Tensor::rank() const noexcept { return static_cast<int>(data_->shape.size()); }
const Dims& Tensor::shape() const noexcept { return data_->shape; }
const Dims& Tensor::strides() const noexcept { return data_->strides; }
std::int64_t Tensor::size(std::int64_t dim) const { return shape()[detail::resolve_dim(dim, shape().size(), "size")]; }
std::int64_t Tensor::stride(std::int64_t dim) const {
  return strides()[detail::resolve_dim(dim, shape().size(), "stride")];
}
std::int64_t Tensor::numel() const noexcept { return data_->numel; }

}  // namespace kiln
