// A tensor as a plan sees it: a layout, and a place that each run of the plan turns into an address.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <numeric>

#include "codegen/call/op.h"
#include "core/shapes.h"

namespace kiln::detail {

struct Place {
  static constexpr int scratch = -1;
  // The offset itself: a counter's first value.
  static constexpr int nowhere = -2;

  int source = nowhere;     // Otherwise a slot of Call::tensors().
  std::int64_t offset = 0;  // In bytes.

  friend bool operator==(const Place&, const Place&) = default;
};

struct View {
  Place place;
  std::uintptr_t address = 0;  // In the call that is being planned, for alignment and overlap.
  DType dtype = DType::u8;
  IntList shape;
  IntList strides;

  [[nodiscard]] int bytes() const { return bytes_of(dtype); }
  [[nodiscard]] bool empty() const { return std::ranges::count(shape, 0) > 0; }

  void advance(std::int64_t elements) {
    place.offset += elements * bytes();
    address += static_cast<std::uintptr_t>(elements * bytes());
  }

  // The shape must be one that this broadcasts to. Dimensions of size 1 get stride 0.
  [[nodiscard]] View broadcast_to(Ints target) const {
    View view{place, address, dtype, IntList(target.begin(), target.end()), IntList(target.size(), 0)};
    for (std::size_t d = 0; d < shape.size(); ++d) {
      if (shape[d] > 1) view.strides[target.size() - shape.size() + d] = strides[d];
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

}  // namespace kiln::detail
