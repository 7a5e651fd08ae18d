// A tensor as the compiler sees it: a layout, and a place that each run of the plan turns into an address.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <numeric>
#include <optional>

#include "codegen/graph/row_ops.h"
#include "core/shapes.h"

namespace kiln::detail {

struct Place {
  enum class In : std::uint8_t {
    nothing,    // The offset stands for itself: it is a counter's first value.
    tensor,     // Call::tensors()[number].
    buffer,     // Pipeline::buffers[number].
    workspace,  // The scratch that the launches of one kernel share.
  };
  In in = In::nothing;
  std::uint32_t number = 0;
  std::int64_t offset = 0;  // In bytes.
  // Then the offset and the address count half bytes, and each stands for a byte: see templates/nibble_access.h.
  bool in_nibbles = false;

  friend bool operator==(const Place&, const Place&) = default;
};

inline DimSet dims_longer_than_one(Ints shape) {
  DimSet dims;
  for (std::size_t d = 0; d < shape.size(); ++d) dims[d] = shape[d] > 1;
  return dims;
}

// With no dimension in the set, it is `otherwise`.
inline std::size_t first_of(DimSet dims, std::size_t otherwise) {
  return dims.any() ? static_cast<std::size_t>(std::countr_zero(dims.to_ullong())) : otherwise;
}

// The stride that was given for a first dimension of size 1. It is never followed, so it tells no views apart.
struct BatchStride {
  std::optional<std::int32_t> given;

  friend bool operator==(const BatchStride& /*a*/, const BatchStride& /*b*/) { return true; }
};

struct View {
  Place place;
  std::uintptr_t address = 0;  // In the call that is being planned, for alignment and overlap.
  DType dtype = DType::u8;
  IntList shape;
  IntList strides;
  BatchStride batch = {};

  friend bool operator==(const View&, const View&) = default;

  [[nodiscard]] int bytes() const { return bytes_of(dtype); }
  [[nodiscard]] bool is_counter() const { return place.in == Place::In::nothing; }
  [[nodiscard]] bool is_in(std::uint32_t buffer) const {
    return place.in == Place::In::buffer && place.number == buffer;
  }
  [[nodiscard]] bool empty() const { return std::ranges::count(shape, 0) > 0; }

  // How many different elements it has.
  [[nodiscard]] std::int64_t footprint() const {
    std::int64_t elements = 1;
    for (std::size_t d = 0; d < shape.size(); ++d) elements *= strides[d] != 0 ? shape[d] : 1;
    return elements;
  }
  // Of a counter that has elements.
  [[nodiscard]] std::int64_t highest_count() const { return place.offset + reach_of(shape, strides, 1)->highest; }
  [[nodiscard]] bool moves_along(DimSet dims) const {
    for (std::size_t d = 0; d < shape.size(); ++d) {
      if (dims[d] && shape[d] > 1 && strides[d] != 0) return true;
    }
    return false;
  }

  void advance(std::int64_t elements) {
    place.offset += elements * bytes();
    address += static_cast<std::uintptr_t>(elements * bytes());
  }
  void flip(std::size_t dim) {
    advance((shape[dim] - 1) * strides[dim]);
    strides[dim] = -strides[dim];
  }
  // Moves each element on by `stride` times its count, in a counter of this shape.
  void advance_by(const View& counter, std::int64_t stride) {
    advance(counter.place.offset * stride);
    for (std::size_t d = 0; d < shape.size(); ++d) strides[d] += counter.strides[d] * stride;
  }

  // The shape must be one that this broadcasts to. Dimensions of size 1 get stride 0.
  [[nodiscard]] View broadcast_to(Ints target) const {
    View view{place, address, dtype, IntList(target.begin(), target.end()), IntList(target.size(), 0)};
    for (std::size_t d = 0; d < shape.size(); ++d) {
      if (shape[d] > 1) view.strides[target.size() - shape.size() + d] = strides[d];
    }
    return view;
  }

  // With a dimension of size 1 for each of `dims`, and at the front as many more as it takes to have that rank.
  [[nodiscard]] View unsqueezed(std::size_t rank, DimSet dims) const {
    View view = *this;
    if (shape.size() == rank) return view;
    view.shape.insert(view.shape.begin(), rank - dims.count() - shape.size(), 1);
    view.strides.insert(view.strides.begin(), view.shape.size() - shape.size(), 0);
    for (std::size_t d = 0; d < rank; ++d) {
      if (!dims[d]) continue;
      view.shape.insert(view.shape.begin() + d, 1);
      view.strides.insert(view.strides.begin() + d, 0);
    }
    return view;
  }

  // The layout of a dense copy, with its dimensions in the order of those strides. What this broadcasts has size 1.
  [[nodiscard]] View packed(Ints order_of) const {
    llvm::SmallVector<std::size_t, 6> order(shape.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](std::size_t d) { return std::abs(order_of[d]); });
    View view{.dtype = dtype, .shape = shape, .strides = IntList(shape.size(), 0)};
    std::int64_t count = 1;
    for (const std::size_t d : order) {
      if (strides[d] == 0) view.shape[d] = std::min<std::int64_t>(shape[d], 1);
      if (strides[d] != 0) view.strides[d] = count;
      count *= view.shape[d];
    }
    return view;
  }
};

// Counts the row-major positions of a shape.
inline View counter_view(Ints shape) {
  const Dims strides = row_major_strides(shape);
  return {.shape = IntList(shape.begin(), shape.end()), .strides = IntList(strides.begin(), strides.end())};
}

// Counts along one dimension of a shape.
inline View coordinate_view(Ints shape, std::size_t dim) {
  View steps{.shape = IntList(shape.begin(), shape.end()), .strides = IntList(shape.size(), 0)};
  steps.strides[dim] = 1;
  return steps;
}

}  // namespace kiln::detail
