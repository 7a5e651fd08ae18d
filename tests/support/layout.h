// Where a tensor's elements lie in a buffer, by stride arithmetic that is not the library's.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <numeric>
#include <ostream>
#include <vector>

#include <kiln/kiln.h>

#include "tests/support/reference.h"

namespace kiln::testing {

using Shape = std::vector<std::int64_t>;

inline Shape iota(std::size_t count) {
  Shape items(count);
  std::iota(items.begin(), items.end(), 0);
  return items;
}

/// Strides and offset are in elements.
struct Layout {
  DType dtype = DType::f32;
  Shape shape;
  Shape strides;
  std::int64_t offset = 0;

  [[nodiscard]] std::int64_t numel() const {
    return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies<>());
  }

  /// The length of the shortest buffer that holds it.
  [[nodiscard]] std::int64_t span() const {
    if (numel() == 0) return 0;
    std::int64_t last = offset;
    for (std::size_t d = 0; d < shape.size(); ++d) last += std::max<std::int64_t>(0, (shape[d] - 1) * strides[d]);
    return last + 1;
  }

  /// The place of each element, in row-major order, once broadcast to `target`.
  [[nodiscard]] Shape places(const Shape& target) const {
    Shape result = {offset};
    const std::size_t added = target.size() - shape.size();
    for (std::size_t d = 0; d < target.size(); ++d) {
      const std::int64_t stride = d < added || shape[d - added] == 1 ? 0 : strides[d - added];
      Shape longer;
      longer.reserve(result.size() * target[d]);
      for (const std::int64_t place : result) {
        for (std::int64_t i = 0; i < target[d]; ++i) longer.push_back(place + i * stride);
      }
      result = std::move(longer);
    }
    return result;
  }
  [[nodiscard]] Shape places() const { return places(shape); }

  /// The same shape, stored with `order` from the outermost dimension in, and gaps[d] unused steps after dimension d.
  [[nodiscard]] Layout stored(const Shape& order, const Shape& gaps = {}) const {
    Layout result{dtype, shape, Shape(shape.size())};
    std::int64_t stride = 1;
    for (auto d = order.rbegin(); d != order.rend(); ++d) {
      result.strides[*d] = stride;
      stride *= std::max<std::int64_t>(shape[*d], 1) + (gaps.empty() ? 0 : gaps[*d]);
    }
    return result;
  }

  /// Stored with the last two dimensions swapped.
  [[nodiscard]] Layout transposed() const {
    Shape order = iota(shape.size());
    std::swap(order.back(), order[order.size() - 2]);
    return stored(order);
  }

  /// Row-major, with a gap after each innermost row.
  [[nodiscard]] Layout padded(std::int64_t gap) const {
    Shape gaps(shape.size());
    gaps.back() = gap;
    return stored(iota(shape.size()), gaps);
  }

  /// Row-major, with a gap after every dimension, so that no two can be merged.
  [[nodiscard]] Layout unmergeable() const { return stored(iota(shape.size()), Shape(shape.size(), 1)); }

  [[nodiscard]] Layout stepped(std::int64_t step) const {
    Layout result = *this;
    for (std::int64_t& stride : result.strides) stride *= step;
    result.offset *= step;
    return result;
  }

  [[nodiscard]] Layout flipped(std::size_t dim) const {
    Layout result = shifted((shape[dim] - 1) * strides[dim]);
    result.strides[dim] = -strides[dim];
    return result;
  }

  [[nodiscard]] Layout shifted(std::int64_t elements) const {
    return {dtype, shape, strides, numel() == 0 ? 0 : offset + elements};
  }

  /// The layout over memory that starts at `base`.
  [[nodiscard]] Tensor at(void* base, Device device) const {
    return Tensor::wrap(static_cast<char*>(base) + offset * bytes_of(dtype), dtype, shape, strides, device);
  }

  /// For dry contexts: the layout at an address with no memory behind it. Different slots don't overlap.
  [[nodiscard]] Tensor imagined(std::size_t slot) const { return at(reinterpret_cast<void*>((slot + 1) << 40), "cpu"); }

  /// As the kernel-cache tool reads it: DTYPE:SHAPE:STRIDES:OFFSET.
  friend std::ostream& operator<<(std::ostream& out, const Layout& layout) {
    out << name_of(layout.dtype) << ':';
    for (std::size_t d = 0; d < layout.shape.size(); ++d) out << (d == 0 ? "" : "x") << layout.shape[d];
    out << ':';
    for (std::size_t d = 0; d < layout.shape.size(); ++d) out << (d == 0 ? "" : ",") << layout.strides[d];
    return out << ':' << layout.offset;
  }
};

inline Layout dense(DType dtype, const Shape& shape) { return Layout{dtype, shape, {}}.stored(iota(shape.size())); }

}  // namespace kiln::testing
