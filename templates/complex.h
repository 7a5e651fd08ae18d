// Complex numbers and their operators.
#pragma once

#include "templates/types.h"

// @when c64 c128 Complex
namespace kiln::device {

template <class T>
struct alignas(2 * sizeof(T)) Complex {
  using Part = T;
  using value_type = T;
  template <class Other>
  using With = Complex<Other>;
  T re, im;

  Complex() = default;
  KILN_FN Complex(T real, T imag = 0) : re(real), im(imag) {}
  template <class Other>
  KILN_FN Complex(const Complex<Other>& z) : re(T(z.re)), im(T(z.im)) {}

  KILN_FN T real() const { return re; }
  KILN_FN T imag() const { return im; }
  KILN_FN void real(T part) & { re = part; }
  KILN_FN void imag(T part) & { im = part; }

  friend KILN_FN Complex operator+(Complex z) { return z; }
  friend KILN_FN Complex operator-(Complex z) { return {-z.re, -z.im}; }
  friend KILN_FN Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
  friend KILN_FN Complex operator-(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }
  friend KILN_FN Complex operator*(Complex a, Complex b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
  }

  // Smith's method: dividing through by the larger part of b keeps its square from overflowing.
  friend KILN_FN Complex operator/(Complex a, Complex b) {
    if (b.re == 0 && b.im == 0) return {a.re / T(0), a.im / T(0)};
    if (magnitude(b.re) < magnitude(b.im)) {
      a = {a.im, -a.re};
      b = {b.im, -b.re};
    }
    // Each sum below can be twice its larger term.
    constexpr T large = sizeof(T) == 4 ? T(0x1p126) : T(0x1p1022);
    const T above = magnitude(a.re) > large || magnitude(a.im) > large ? T(0.5) : T(1);
    const T below = magnitude(b.re) > large ? T(0.5) : T(1);
    const T ratio = b.im / b.re;
    const T divisor = b.re * below + b.im * below * ratio;
    const T re = a.re * above;
    const T im = a.im * above;
    return {(re + im * ratio) / divisor * (below / above), (im - re * ratio) / divisor * (below / above)};
  }

  friend KILN_FN bool operator==(Complex a, Complex b) { return a.re == b.re && a.im == b.im; }
  friend KILN_FN bool operator!=(Complex a, Complex b) { return !(a == b); }
#define KILN_COMPOUND(symbol)                                \
  template <class Other>                                     \
  KILN_FN Complex& operator symbol##=(const Other& other)& { \
    return *this = Complex(*this symbol other);              \
  }
  KILN_COMPOUND(+)
  KILN_COMPOUND(-)
  KILN_COMPOUND(*)
  KILN_COMPOUND(/)
#undef KILN_COMPOUND

 private:
  static KILN_FN T magnitude(T part) { return part < 0 ? -part : part; }
};

using c64 = Complex<float>;
using c128 = Complex<double>;

template <class T>
constexpr Kind kind_of<Complex<T>> = Kind::complex;

// @when c64+KilnElement c128+KilnElement Complex+KilnElement
// In a body, two widths meet in the wider, and a real number scales each part, as in Thrust.
#define KILN_ON_TWO_WIDTHS(symbol)                                         \
  KILN_FN auto operator symbol(c64 a, c128 b) { return c128(a) symbol b; } \
  KILN_FN auto operator symbol(c128 a, c64 b) { return a symbol c128(b); }
KILN_ON_TWO_WIDTHS(+)
KILN_ON_TWO_WIDTHS(-)
KILN_ON_TWO_WIDTHS(*)
KILN_ON_TWO_WIDTHS(/)
KILN_ON_TWO_WIDTHS(==)
KILN_ON_TWO_WIDTHS(!=)

template <class T, class Real>
using BesideReal = Complex<decltype(T() * typename If<__is_class(Real), List<>, Choice<true, Real, void>>::Type())>;
#define KILN_BESIDE_REAL(symbol, result, reflected)             \
  template <class T, class Real, class Z = BesideReal<T, Real>> \
  KILN_FN auto operator symbol(Complex<T> z, Real x) {          \
    return result;                                              \
  }                                                             \
  template <class T, class Real, class Z = BesideReal<T, Real>> \
  KILN_FN auto operator symbol(Real x, Complex<T> z) {          \
    return reflected;                                           \
  }
KILN_BESIDE_REAL(+, Z(z.re + x, z.im), z + x)
KILN_BESIDE_REAL(-, Z(z.re - x, z.im), Z(x - z.re, -z.im))
KILN_BESIDE_REAL(*, Z(z.re* x, z.im* x), z* x)
KILN_BESIDE_REAL(/, Z(z.re / x, z.im / x), Z(x) / Z(z))
KILN_BESIDE_REAL(==, Z(z) == Z(x), z == x)
KILN_BESIDE_REAL(!=, Z(z) != Z(x), z != x)
// @when c64 c128 Complex

}  // namespace kiln::device
// @end
