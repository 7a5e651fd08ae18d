// Seeded random cases. $KILN_TEST_SEED changes them, and $KILN_TEST_SCALE multiplies their number.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <initializer_list>
#include <iterator>
#include <random>
#include <string>

#include "tests/support/layout.h"
#include "tests/support/reference.h"

namespace kiln::testing {

inline std::uint64_t seed() {
  const char* const text = std::getenv("KILN_TEST_SEED");
  return text == nullptr || *text == '\0' ? 1 : std::stoull(text);
}

inline int scaled(int cases) {
  const char* const text = std::getenv("KILN_TEST_SCALE");
  const double scale = text == nullptr || *text == '\0' ? 1 : std::stod(text);
  return std::max(1, static_cast<int>(std::ceil(cases * scale)));
}

/// What a failing case prints, to be run again.
inline std::string seed_note() { return "KILN_TEST_SEED=" + std::to_string(seed()); }

/// Draws depend on the seed, a label and a round alone, so a case is the same whichever tests ran before it.
class Random {
 public:
  explicit Random(const std::string& label, int round = 0) {
    const std::string text = label + "/" + std::to_string(round) + "/" + std::to_string(seed());
    std::seed_seq sequence(text.begin(), text.end());
    engine_.seed(sequence);
  }

  /// Both ends included. The standard's distributions differ between libraries.
  std::int64_t between(std::int64_t low, std::int64_t high) {
    return low + static_cast<std::int64_t>(engine_() % static_cast<std::uint64_t>(high - low + 1));
  }

  bool one_in(int cases) { return between(1, cases) == 1; }

  template <class Range>
  auto pick(const Range& items) {
    return *(std::begin(items) + between(0, std::ssize(items) - 1));
  }
  template <class T>
  T pick(std::initializer_list<T> items) {
    return pick<std::initializer_list<T>>(items);
  }

  /// Any order of dimensions, with gaps, steps, flips and an offset. No two elements share a place.
  Layout layout(DType dtype, const Shape& shape) {
    Shape order = iota(shape.size());
    if (one_in(2)) {
      for (std::int64_t d = std::ssize(order) - 1; d > 0; --d) std::swap(order[d], order[between(0, d)]);
    }
    Shape gaps(shape.size());
    for (std::int64_t& gap : gaps) gap = one_in(4) ? between(1, 3) : 0;
    Layout result = dense(dtype, shape).stored(order, gaps);
    if (one_in(5)) result = result.stepped(between(2, 3));
    for (std::size_t d = 0; d < shape.size(); ++d) {
      if (one_in(6)) result = result.flipped(d);
    }
    return one_in(3) ? result.shifted(between(1, 17)) : result;
  }

  /// The same, but dimensions may be missing, of size 1 or of stride 0.
  Layout broadcasting_layout(DType dtype, Shape shape) {
    if (one_in(5)) shape.erase(shape.begin(), shape.begin() + between(0, std::ssize(shape)));
    Shape distinct = shape;
    for (std::int64_t& size : distinct) size = one_in(6) ? 1 : size;
    Layout result = layout(dtype, distinct);
    for (std::size_t d = 0; d < shape.size(); ++d) {
      if (distinct[d] == shape[d] || one_in(2)) continue;
      result.shape[d] = shape[d];
      result.strides[d] = 0;
    }
    return result.shifted(0);
  }

  /// Finite values from the dtype's whole range.
  Values any_values(const Layout& layout) {
    Values values(layout.numel());
    for (Value& value : values) {
      do {
        const std::array<std::uint64_t, 2> bits = {engine_(), engine_()};
        value = layout.dtype == DType::boolean ? Value(bits[0] & 1)
                                               : decode(layout.dtype, reinterpret_cast<const std::uint8_t*>(&bits));
      } while (!std::isfinite(value.real()) || !std::isfinite(value.imag()));
    }
    return values;
  }

  /// Values whose sums are exact in every compute type, before any wrapping.
  Values modest_values(const Layout& layout) {
    const Kind kind = kind_of(layout.dtype);
    const auto eighths = [&] { return static_cast<Real>(between(-800, 800)) / 8; };
    Values values(layout.numel());
    for (Value& value : values) {
      if (kind == Kind::boolean) value = between(0, 1);
      if (kind == Kind::integer) value = between(lowest(layout.dtype) < 0 ? -100 : 0, 100);
      if (kind >= Kind::floating) value = eighths();
      if (kind == Kind::complex) value.imag(eighths());
    }
    return values;
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace kiln::testing
