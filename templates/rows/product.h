// A product whose exponent is kept apart. The product of some factors may leave the range where that of all does not.
#pragma once

#include "templates/complex.h"

// @when Product
namespace kiln::device {

template <class T>
struct Product {
  T fraction;
  int exponent;

  Product() = default;
  KILN_FN Product(T value, int power = 0) : fraction(value), exponent(power) {
    const auto size = size_of(value);
    if ((size > 0x1p-40F && size < 0x1p40F) || size == 0 || size - size != 0) return;
    int shift;
    ::frexp(size, &shift);
    fraction = shifted(value, -shift);
    exponent += shift;
  }

  friend KILN_FN Product operator*(Product a, Product b) {
    constexpr int farthest = 1 << 29;
    return {a.fraction * b.fraction, ::max(-farthest, ::min(a.exponent + b.exponent, farthest))};
  }
  KILN_FN T widen() const { return exponent == 0 ? fraction : shifted(fraction, exponent); }

 private:
  static KILN_FN auto size_of(T value) {
    if constexpr (is_complex<T>) {
      return ::fmax(::fabs(value.re), ::fabs(value.im));
    } else {
      return ::fabs(value);
    }
  }
  static KILN_FN T shifted(T value, int power) {
    if constexpr (is_complex<T>) {
      return {::ldexp(value.re, power), ::ldexp(value.im, power)};
    } else {
      return ::ldexp(value, power);
    }
  }
};

template <class T>
constexpr Kind kind_of<Product<T>> = Kind::encoded;

}  // namespace kiln::device
// @end
