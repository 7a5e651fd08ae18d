#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <limits>
#include <type_traits>

#include "kiln/api.h"

namespace kiln {

/// A shape, strides, or a list of dimensions: up to 32 integers, from a braced list or a range of any integer type.
/// Throws ShapeError for more than that, or for a value that int64_t can't hold.
class KILN_API Dims {
 public:
  static constexpr std::size_t max_size = 32;
  using value_type = std::int64_t;
  using const_iterator = const std::int64_t*;
  using iterator = const_iterator;

  /// One item of a braced list, so that `{rows, 3}` may mix integer types.
  struct Item {
    template <std::integral T>
    Item(T item) : value(static_cast<std::int64_t>(item)) {
      if constexpr (std::is_unsigned_v<T> && sizeof(T) >= sizeof(std::int64_t)) {
        if (item > static_cast<T>(std::numeric_limits<std::int64_t>::max())) refuse_value(item);
      }
    }
    std::int64_t value;
  };

  // Dims are made on every call, so only the items in use are ever written.
  // NOLINTBEGIN(cppcoreguidelines-pro-type-member-init, modernize-use-equals-default)
  Dims() noexcept {}
  Dims(const Dims& other) noexcept : size_(other.size_) { std::copy(other.begin(), other.end(), items_.begin()); }
  Dims(std::initializer_list<Item> items) {
    for (const Item item : items) push_back(item);
  }
  template <class Range>
  requires std::integral<std::iter_value_t<decltype(std::begin(std::declval<const Range&>()))>> Dims(
      const Range& items) {
    for (const auto item : items) push_back(item);
  }
  // NOLINTEND(cppcoreguidelines-pro-type-member-init, modernize-use-equals-default)
  ~Dims() = default;

  Dims& operator=(const Dims& other) & noexcept {
    if (this != &other) std::copy(other.begin(), other.end(), items_.begin());
    size_ = other.size_;
    return *this;
  }

  void push_back(Item item) {
    if (size_ == max_size) refuse_size();
    items_[size_++] = item.value;
  }

  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] bool empty() const noexcept { return size_ == 0; }
  [[nodiscard]] const std::int64_t* data() const noexcept { return items_.data(); }
  [[nodiscard]] const_iterator begin() const noexcept { return data(); }
  [[nodiscard]] const_iterator end() const noexcept { return data() + size_; }
  std::int64_t operator[](std::size_t i) const noexcept { return items_[i]; }
  std::int64_t& operator[](std::size_t i) noexcept { return items_[i]; }

  friend bool operator==(const Dims& a, const Dims& b) noexcept {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  [[noreturn]] static void refuse_size();
  [[noreturn]] static void refuse_value(std::uint64_t value);

  std::size_t size_ = 0;
  std::array<std::int64_t, max_size> items_;
};

}  // namespace kiln
