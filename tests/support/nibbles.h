// Tensors of four bits together with all the half bytes around them, packed by none of the library's code.
#pragma once

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <cstdint>
#include <vector>

#include <kiln/kiln.h>

#include "tests/support/buffer.h"
#include "tests/support/random.h"

namespace kiln::testing {

inline constexpr std::array nibble_dtypes = {DType::f4e2m1, DType::i4, DType::u4};

using Codes = std::vector<std::uint8_t>;

inline double nibble_value(DType dtype, int code) {
  constexpr std::array sizes{0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0};
  if (dtype == DType::f4e2m1) return code < 8 ? sizes.at(code) : -sizes.at(code - 8);
  return dtype == DType::i4 && code >= 8 ? code - 16 : code;
}

/// What a cast of a float should give.
inline std::uint8_t nibble_code(DType dtype, double value) {
  if (std::isnan(value)) return dtype == DType::f4e2m1 && std::signbit(value) ? 8 : 0;
  if (dtype == DType::i4) return static_cast<int>(std::clamp(value, -8.0, 7.0)) & 15;
  if (dtype == DType::u4) return static_cast<int>(std::clamp(value, 0.0, 15.0));
  int code = 0;
  for (; code < 7; ++code) {
    const double halfway = (nibble_value(dtype, code) + nibble_value(dtype, code + 1)) / 2;
    if (std::abs(value) < halfway || (std::abs(value) == halfway && code % 2 == 0)) break;
  }
  return code + (std::signbit(value) ? 8 : 0);
}

/// Every half byte starts as a random code.
class NibbleBuffer {
 public:
  NibbleBuffer(const Memory& memory, const Layout& layout, Random& random)
      : context_(memory.context), layout_(layout.shifted(2 * memory.guard_bytes)) {
    Codes bytes((layout_.span() + 1) / 2 + memory.guard_bytes);
    for (std::uint8_t& byte : bytes) byte = random.between(0, 255);
    uploaded_ = halves_of(bytes);
    raw_ = tensor_of(context_, bytes);
  }

  [[nodiscard]] Tensor tensor() const {
    return raw_.view(layout_.dtype).as_strided(layout_.shape, layout_.strides, layout_.offset);
  }

  [[nodiscard]] std::vector<double> initial(const Shape& shape) const {
    std::vector<double> values;
    for (const std::int64_t place : layout_.places(shape))
      values.push_back(nibble_value(layout_.dtype, uploaded_[place]));
    return values;
  }
  [[nodiscard]] std::vector<double> initial() const { return initial(layout_.shape); }

  /// The elements are casts of `expected`, and every other half byte is as it was uploaded.
  [[nodiscard]] ::testing::AssertionResult holds(const std::vector<double>& expected) const {
    Codes wanted = uploaded_;
    const Shape places = layout_.places();
    for (std::size_t i = 0; i < places.size(); ++i) wanted[places[i]] = nibble_code(layout_.dtype, expected.at(i));
    const Codes found = halves_of(context_.download<std::uint8_t>(raw_));
    const auto [got, want] = std::ranges::mismatch(found, wanted);
    if (got == found.end()) return ::testing::AssertionSuccess();
    return ::testing::AssertionFailure() << "half byte " << got - found.begin() << " around " << layout_ << " is "
                                         << +*got << ", not " << +*want;
  }

 private:
  static Codes halves_of(const Codes& bytes) {
    Codes halves;
    for (const std::uint8_t byte : bytes) halves.push_back(byte % 16), halves.push_back(byte / 16);
    return halves;
  }

  Context context_;
  Layout layout_;
  Codes uploaded_;
  Tensor raw_;
};

/// A random layout that has both halves of each of its bytes. Dimension `paired` has an even size.
inline Layout whole_bytes(Random& random, DType dtype, const Shape& shape, std::size_t paired) {
  Shape order = iota(shape.size()), gaps(shape.size());
  std::swap(order[paired], order.back());
  for (std::int64_t& gap : gaps) gap = random.one_in(3) ? 2 * random.between(1, 3) : 0;
  Layout layout = dense(dtype, shape).stored(order, gaps);
  for (std::size_t d = 0; d < shape.size(); ++d) {
    if (random.one_in(6)) layout = layout.flipped(d);
  }
  return random.one_in(3) ? layout.shifted(2 * random.between(1, 9)) : layout;
}

}  // namespace kiln::testing
