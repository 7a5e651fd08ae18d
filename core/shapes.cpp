#include "core/shapes.h"

#include <algorithm>

#include "core/text.h"
#include "kiln/error.h"

namespace kiln {

void Dims::refuse_size() { detail::fail<ShapeError>("more than {} dimensions, which is the limit", max_size); }

void Dims::refuse_value(std::uint64_t value) {
  detail::fail<ShapeError>("{} is too large for a size or stride", value);
}

namespace detail {

std::int64_t count_elements(Ints shape, std::string_view op) {
  std::int64_t product = 1;
  bool empty = false;
  for (const std::int64_t size : shape) {
    if (size < 0) fail<ShapeError>("{}: shape {} has a negative size", op, shape);
    empty |= size == 0;
    // An empty tensor's other sizes are held to the limit too: its strides are their products.
    if (__builtin_mul_overflow(product, std::max<std::int64_t>(size, 1), &product)) {
      fail<ShapeError>("{}: shape {} is too large: its sizes multiply to 2^63 or more", op, shape);
    }
  }
  return empty ? 0 : product;
}

Dims row_major_strides(Ints shape) {
  Dims strides(shape);
  std::uint64_t stride = 1;
  for (std::size_t d = shape.size(); d-- > 0;) {
    strides[d] = static_cast<std::int64_t>(stride);
    stride *= static_cast<std::uint64_t>(std::max<std::int64_t>(shape[d], 1));
  }
  return strides;
}

std::size_t resolve_dim(std::int64_t dim, std::size_t rank, std::string_view op) {
  const auto count = static_cast<std::int64_t>(rank);
  if (rank == 0) fail<ShapeError>("{}: dim is {}, but the tensor has no dimensions", op, dim);
  if (dim < -count || dim >= count)
    fail<ShapeError>("{}: dim is {}, which is not in [{}, {}]", op, dim, -count, count - 1);
  return static_cast<std::size_t>(dim < 0 ? dim + count : dim);
}

bool broadcast_into(Dims& shape, Ints other) {
  const bool grows = other.size() > shape.size();
  Dims result = grows ? Dims(other) : shape;
  const Ints shorter = grows ? Ints(shape) : other;
  for (std::size_t d = 0; d < shorter.size(); ++d) {
    std::int64_t& size = result[result.size() - shorter.size() + d];
    if (size != shorter[d] && size != 1 && shorter[d] != 1) return false;
    if (size == 1) size = shorter[d];
  }
  shape = result;
  return true;
}

bool broadcasts_to(Ints shape, Ints target) {
  return shape.size() <= target.size() &&
         std::equal(shape.rbegin(), shape.rend(), target.rbegin(),
                    [](std::int64_t size, std::int64_t wanted) { return size == wanted || size == 1; });
}

std::optional<Reach> reach_of(Ints shape, Ints strides, int element_bytes) {
  Reach reach;
  for (std::size_t d = 0; d < shape.size(); ++d) {
    std::int64_t span = 0;
    std::int64_t& end = strides[d] < 0 ? reach.lowest : reach.highest;
    if (__builtin_mul_overflow(shape[d] - 1, strides[d], &span) || __builtin_add_overflow(end, span, &end))
      return std::nullopt;
  }
  std::int64_t bytes = 0;
  if (__builtin_sub_overflow(reach.highest, reach.lowest, &bytes) || __builtin_add_overflow(bytes, 1, &bytes) ||
      __builtin_mul_overflow(bytes, element_bytes, &bytes)) {
    return std::nullopt;
  }
  return reach;
}

}  // namespace detail
}  // namespace kiln
