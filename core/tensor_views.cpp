#include <algorithm>
#include <bitset>

#include "core/dtypes.h"
#include "core/shapes.h"
#include "core/tensor_data.h"
#include "core/text.h"
#include "kiln/error.h"
#include "kiln/tensor.h"

namespace kiln {
namespace {

using detail::fail;
using detail::make_tensor;
using detail::resolve_dim;
using detail::TensorData;

// The strides of size-1 and empty dimensions may be anything, so their products are left to wrap.
std::int64_t wrapping_product(std::int64_t a, std::int64_t b) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(a) * static_cast<std::uint64_t>(b));
}

void advance(TensorData& view, std::int64_t steps, std::int64_t stride) {
  if (view.numel > 0) view.advance(steps * stride);
}

Dims without(const Dims& items, std::size_t dim) {
  Dims rest;
  for (std::size_t d = 0; d < items.size(); ++d) {
    if (d != dim) rest.push_back(items[d]);
  }
  return rest;
}

Dims with(Dims items, std::size_t dim, std::int64_t item) {
  items.push_back(item);
  for (std::size_t d = items.size() - 1; d > dim; --d) std::swap(items[d], items[d - 1]);
  return items;
}

Dims infer_size(Dims shape, const TensorData& source) {
  if (std::ranges::count(shape, -1) > 1) fail<ShapeError>("reshape: shape {} has more than one -1", shape);
  const auto unknown = static_cast<std::size_t>(std::ranges::find(shape, -1) - shape.begin());
  if (unknown < shape.size()) {
    const std::int64_t others = detail::count_elements(without(shape, unknown), "reshape");
    if (others > 0 && source.numel % others == 0) shape[unknown] = source.numel / others;
  }
  if (std::ranges::count(shape, -1) > 0 || detail::count_elements(shape, "reshape") != source.numel) {
    fail<ShapeError>("reshape: shape {} does not hold the {} elements of {}", shape, source.numel, source.shape);
  }
  return shape;
}

}  // namespace

Tensor Tensor::transpose(std::int64_t dim0, std::int64_t dim1) const {
  TensorData view = *data_;
  const std::size_t a = resolve_dim(dim0, view.shape.size(), "transpose");
  const std::size_t b = resolve_dim(dim1, view.shape.size(), "transpose");
  std::swap(view.shape[a], view.shape[b]);
  std::swap(view.strides[a], view.strides[b]);
  return make_tensor(std::move(view), "transpose");
}

Tensor Tensor::permute(const Dims& dims) const {
  TensorData view = *data_;
  std::bitset<Dims::max_size> seen;
  for (std::size_t d = 0; d < dims.size() && dims.size() == shape().size(); ++d) {
    const std::size_t from = resolve_dim(dims[d], dims.size(), "permute");
    seen.set(from);
    view.shape[d] = shape()[from];
    view.strides[d] = strides()[from];
  }
  if (seen.count() != shape().size() || dims.size() != shape().size()) {
    fail<ShapeError>("permute: dims {} must name each dimension of {} once", dims, shape());
  }
  return make_tensor(std::move(view), "permute");
}

Tensor Tensor::slice(std::int64_t dim, std::int64_t start, std::int64_t stop, std::int64_t step) const {
  TensorData view = *data_;
  const std::size_t d = resolve_dim(dim, view.shape.size(), "slice");
  if (step <= 0) fail<ValueError>("slice: step is {}, but must be positive; flip() reverses a dimension", step);
  const std::int64_t size = view.shape[d];
  const auto inside = [&](std::int64_t i) { return std::clamp<std::int64_t>(i < 0 ? i + size : i, 0, size); };
  const std::int64_t length = inside(stop) - inside(start);
  view.shape[d] = length > 0 ? (length - 1) / step + 1 : 0;
  if (length > 0) advance(view, inside(start), view.strides[d]);
  view.strides[d] = wrapping_product(view.strides[d], step);
  return make_tensor(std::move(view), "slice");
}

Tensor Tensor::select(std::int64_t dim, std::int64_t index) const {
  TensorData view = *data_;
  const std::size_t d = resolve_dim(dim, view.shape.size(), "select");
  const std::int64_t size = view.shape[d];
  if (index < -size || index >= size) {
    fail<ShapeError>("select: index {} is out of range for dimension {} with size {}", index, d, size);
  }
  advance(view, index < 0 ? index + size : index, view.strides[d]);
  view.shape = without(view.shape, d);
  view.strides = without(view.strides, d);
  return make_tensor(std::move(view), "select");
}

Tensor Tensor::flip(std::int64_t dim) const {
  TensorData view = *data_;
  const std::size_t d = resolve_dim(dim, view.shape.size(), "flip");
  advance(view, view.shape[d] - 1, view.strides[d]);
  view.strides[d] = wrapping_product(view.strides[d], -1);
  return make_tensor(std::move(view), "flip");
}

Tensor Tensor::unsqueeze(std::int64_t dim) const {
  TensorData view = *data_;
  const std::size_t d = resolve_dim(dim, view.shape.size() + 1, "unsqueeze");
  view.strides = with(view.strides, d, d < view.shape.size() ? wrapping_product(view.shape[d], view.strides[d]) : 1);
  view.shape = with(view.shape, d, 1);
  return make_tensor(std::move(view), "unsqueeze");
}

Tensor Tensor::expand(const Dims& shape) const {
  TensorData view = *data_;
  while (view.shape.size() < shape.size()) {
    view.shape = with(view.shape, 0, 1);
    view.strides = with(view.strides, 0, 0);
  }
  for (std::size_t d = 0; d < view.shape.size(); ++d) {
    const bool comparable = view.shape.size() == shape.size();
    const bool is_new = d + data_->shape.size() < shape.size();
    if (comparable && (shape[d] == view.shape[d] || (shape[d] == -1 && !is_new))) continue;
    if (!comparable || view.shape[d] != 1)
      fail<ShapeError>("expand: shape {} does not broadcast to {}", data_->shape, shape);
    view.shape[d] = shape[d];
    view.strides[d] = 0;
  }
  return make_tensor(std::move(view), "expand");
}

Tensor Tensor::reshape(const Dims& shape) const {
  TensorData view = *data_;
  view.shape = infer_size(shape, *data_);
  view.strides = detail::row_major_strides(view.shape);
  // From the inside out, each new dimension takes its elements from a run of old ones that step evenly.
  std::size_t next_old = data_->shape.size();
  std::int64_t available = 1;
  std::int64_t stride = 1;
  for (std::size_t d = view.shape.size(); d-- > 0 && view.numel > 0;) {
    while (available % view.shape[d] != 0) {
      const std::int64_t old_size = data_->shape[--next_old];
      if (old_size == 1) continue;
      if (available == 1) stride = strides()[next_old];
      if (strides()[next_old] != wrapping_product(stride, available)) {
        fail<ShapeError>("reshape: shape {} with strides {} can't be viewed as {}; copy it with eval() first",
                         data_->shape, strides(), view.shape);
      }
      available *= old_size;
    }
    view.strides[d] = stride;
    stride = wrapping_product(stride, view.shape[d]);
    available /= view.shape[d];
  }
  return make_tensor(std::move(view), "reshape");
}

Tensor Tensor::as_strided(const Dims& shape, const Dims& strides, std::int64_t offset) const {
  TensorData view = *data_;
  if (!view.advance(offset)) fail<ValueError>("as_strided: offset {} reaches outside the address space", offset);
  view.shape = shape;
  view.strides = strides;
  return make_tensor(std::move(view), "as_strided");
}

Tensor Tensor::view(DType dtype) const {
  TensorData view = *data_;
  view.dtype = dtype;
  const auto from = static_cast<std::int64_t>(bits_of(data_->dtype) / 4);
  const auto to = static_cast<std::int64_t>(bits_of(dtype) / 4);
  if (from != to) {
    if (view.starts_high) fail<ValueError>("view: it starts inside a byte, so it can't be viewed as {}", dtype);
    const std::size_t last = shape().size() - 1;
    bool possible = !shape().empty() && (strides()[last] == 1 || shape()[last] <= 1);
    for (std::size_t d = 0; possible && d < shape().size(); ++d) {
      std::int64_t& scaled = d == last ? view.shape[d] : view.strides[d];
      const bool matters = d == last || shape()[d] > 1;
      possible = (!__builtin_mul_overflow(scaled, from, &scaled) && scaled % to == 0) || !matters;
      scaled /= to;
    }
    if (!possible) {
      fail<ShapeError>(
          "view: {} with shape {} and strides {} can't be viewed as {}: the last dimension must be contiguous, and "
          "rows must be whole elements",
          data_->dtype, shape(), strides(), dtype);
    }
    view.strides[last] = 1;
  }
  return make_tensor(std::move(view), "view");
}

}  // namespace kiln
