// Arithmetic on shapes and strides.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "kiln/dims.h"

namespace kiln::detail {

using Ints = std::span<const std::int64_t>;

// Throws ShapeError for a negative size, or for sizes whose product overflows.
std::int64_t count_elements(Ints shape, std::string_view op);

Dims row_major_strides(Ints shape);

// Makes a negative dim count from the end. Throws ShapeError.
std::size_t resolve_dim(std::int64_t dim, std::size_t rank, std::string_view op);

// Widens `shape` to its broadcast with `other`. Returns false, leaving it as it was, if there is none.
bool broadcast_into(Dims& shape, Ints other);

bool broadcasts_to(Ints shape, Ints target);

constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return a / b + (a % b > 0 ? 1 : 0); }
constexpr std::int64_t round_up(std::int64_t a, std::int64_t b) { return ceil_div(a, b) * b; }

// The offsets of the first and last element in memory, in elements.
struct Reach {
  std::int64_t lowest = 0;
  std::int64_t highest = 0;
};

// Nothing if the bytes between them can't be counted in 63 bits. The shape must have elements.
std::optional<Reach> reach_of(Ints shape, Ints strides, int element_bytes);

}  // namespace kiln::detail
