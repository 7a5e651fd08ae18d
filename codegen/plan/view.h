// A tensor as a plan sees it: a layout, and a place that each run of the plan turns into an address.
#pragma once

#include <cstdint>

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
};

// Counts the row-major positions of a shape.
inline View counter_view(Ints shape) {
  const Dims strides = row_major_strides(shape);
  return {.shape = IntList(shape.begin(), shape.end()), .strides = IntList(strides.begin(), strides.end())};
}

}  // namespace kiln::detail
