// What a Tensor handle points to.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "kiln/tensor.h"

namespace kiln::detail {

class ContextState;

// A range of addresses, [begin, end).
struct Extent {
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;

  [[nodiscard]] bool intersects(const Extent& other) const { return begin < other.end && other.begin < end; }
};

// Memory that a context allocated. A subclass's destructor frees it.
struct Allocation {
  explicit Allocation(Extent extent = {}) : extent(extent) {}
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  virtual ~Allocation() = default;

  // The context that allocated it, while that lives.
  [[nodiscard]] virtual std::shared_ptr<ContextState> creator() const { return nullptr; }

  Extent extent;
};

struct TensorData {
  std::uintptr_t address = 0;
  DType dtype = DType::f32;
  bool read_only = false;
  bool starts_high = false;  // Its first element is the high half of the byte at `address`.
  Device device{DeviceType::cpu};
  std::int64_t numel = 0;
  Extent extent;  // Empty if there are no elements.
  std::shared_ptr<const Allocation> allocation;
  Dims shape;
  Dims strides;

  // Moves its start by so many elements. Returns false if that leaves the address space.
  bool advance(std::int64_t elements);
  // How many elements it starts after that address.
  [[nodiscard]] std::int64_t elements_after(std::uintptr_t base) const;
};

// Checks the layout, fills in `numel` and `extent`, and makes the handle. Throws ShapeError or ValueError.
Tensor make_tensor(TensorData data, std::string_view op);

// Dry contexts and manifests describe tensors that have no memory. These get addresses that no real one can have.
std::shared_ptr<const Allocation> phantom_allocation(std::uint64_t bytes);
constexpr bool is_phantom(std::uintptr_t address) { return address >> 63 != 0; }

// Throws ShapeError if the shape is negative or too large.
std::uint64_t dense_bytes(const Dims& shape, DType dtype);

// A row-major tensor at the start of an allocation.
Tensor dense_tensor_in(std::shared_ptr<const Allocation> allocation, const Dims& shape, DType dtype, Device device);

}  // namespace kiln::detail
