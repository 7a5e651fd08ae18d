#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <memory>

#include "kiln/api.h"
#include "kiln/device.h"
#include "kiln/dims.h"
#include "kiln/dtype.h"

namespace kiln {

namespace detail {
struct Access;
struct TensorData;
}  // namespace detail

/// A pointer, dtype, shape, strides and device. It shares ownership of memory that a context allocated.
///
/// Strides are in elements, and may be negative or zero. Views copy nothing. A negative dim counts from the end, and
/// one that isn't there is a ShapeError.
class KILN_API Tensor {
 public:
  /// An f32 tensor of shape [0] on cpu, to be assigned later.
  Tensor();
  Tensor(const Tensor&) = default;
  ~Tensor() = default;
  /// Rebinds the handle; Context::assign writes elements. A temporary view can't be assigned to.
  Tensor& operator=(const Tensor&) & = default;

  /// Describes the caller's memory, which must stay valid while work on it is queued. `data` is element [0, ..., 0].
  /// Throws ShapeError for a bad shape, ValueError for a null or misaligned pointer, and as resolve() does for a device
  /// with no index.
  static Tensor wrap(void* data, DType dtype, const Dims& shape, const Dims& strides, Device device);
  /// The same, row-major.
  static Tensor wrap(void* data, DType dtype, const Dims& shape, Device device);

  /// From a const pointer: the tensor and its views are refused as outputs.
  static Tensor wrap(const void* data, DType dtype, const Dims& shape, const Dims& strides, Device device);
  static Tensor wrap(const void* data, DType dtype, const Dims& shape, Device device);

  /// For a tensor with no elements.
  static Tensor wrap(std::nullptr_t data, DType dtype, const Dims& shape, const Dims& strides, Device device) {
    return wrap(static_cast<void*>(data), dtype, shape, strides, device);
  }
  static Tensor wrap(std::nullptr_t data, DType dtype, const Dims& shape, Device device) {
    return wrap(static_cast<void*>(data), dtype, shape, device);
  }

  /// Of a dtype of four bits, the byte that has the first element in either half.
  [[nodiscard]] void* data() const noexcept;
  [[nodiscard]] DType dtype() const noexcept;
  [[nodiscard]] Device device() const noexcept;
  [[nodiscard]] int rank() const noexcept;
  [[nodiscard]] const Dims& shape() const noexcept;
  [[nodiscard]] const Dims& strides() const noexcept;
  [[nodiscard]] std::int64_t size(std::int64_t dim) const;
  [[nodiscard]] std::int64_t stride(std::int64_t dim) const;
  [[nodiscard]] std::int64_t numel() const noexcept;

  /// Swaps two dimensions.
  [[nodiscard]] Tensor transpose(std::int64_t dim0, std::int64_t dim1) const;
  /// Dimension d of the result is dimension dims[d] of this. Throws ShapeError unless each is named once.
  [[nodiscard]] Tensor permute(const Dims& dims) const;
  /// start and stop are as in Python: negative counts from the end, and both are clamped. Throws ValueError unless
  /// step is positive.
  [[nodiscard]] Tensor slice(std::int64_t dim, std::int64_t start, std::int64_t stop, std::int64_t step = 1) const;
  /// Drops a dimension at one index, which may count from the end. Throws ShapeError if it is out of range.
  [[nodiscard]] Tensor select(std::int64_t dim, std::int64_t index) const;
  /// Reverses a dimension.
  [[nodiscard]] Tensor flip(std::int64_t dim) const;
  /// Inserts a dimension of size 1.
  [[nodiscard]] Tensor unsqueeze(std::int64_t dim) const;
  /// Broadcasts to a shape, in which -1 keeps a size. Throws ShapeError.
  [[nodiscard]] Tensor expand(const Dims& shape) const;
  /// The same elements in row-major order; one size may be -1. Throws ShapeError if that would need a copy.
  [[nodiscard]] Tensor reshape(const Dims& shape) const;
  /// Any layout, starting `offset` elements from data(). Throws ValueError if it leaves a context's allocation.
  [[nodiscard]] Tensor as_strided(const Dims& shape, const Dims& strides, std::int64_t offset = 0) const;
  /// The same bytes as another dtype. If the sizes differ, the last dimension must be contiguous and is rescaled.
  /// Throws ShapeError, or ValueError if data() is misaligned for the dtype.
  [[nodiscard]] Tensor view(DType dtype) const;

 private:
  friend struct detail::Access;

  explicit Tensor(std::shared_ptr<const detail::TensorData> data) : data_(std::move(data)) {}

  std::shared_ptr<const detail::TensorData> data_;
};

/// Prints the values, dtype, shape and device. Of more than 1,000 values, it shows three at each end of each dimension.
/// It waits and throws as download() does: on the context that allocated the tensor, or else on the default stream.
KILN_API std::ostream& operator<<(std::ostream& stream, const Tensor& tensor);

}  // namespace kiln
