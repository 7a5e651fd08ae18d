#pragma once

// Pointwise ops, with PyTorch's names, broadcasting and promotion. They build an Expr and run nothing.
//
// Each throws ShapeError for operands that don't broadcast, TypeError for a dtype that it doesn't have, and ValueError
// for a number that must fit the dtype and doesn't.

#include <concepts>
#include <string_view>

#include "kiln/api.h"
#include "kiln/context.h"
#include "kiln/expr.h"

namespace kiln {

/// Signs and rounding. Integers stay as they are; round() goes to the nearest even.
KILN_API Expr abs(const Expr& input);
KILN_API Expr neg(const Expr& input);
KILN_API Expr sign(const Expr& input);
KILN_API Expr square(const Expr& input);
KILN_API Expr floor(const Expr& input);
KILN_API Expr ceil(const Expr& input);
KILN_API Expr round(const Expr& input);
KILN_API Expr trunc(const Expr& input);
KILN_API Expr frac(const Expr& input);

/// Powers and logarithms. Integers become f32.
KILN_API Expr reciprocal(const Expr& input);
KILN_API Expr sqrt(const Expr& input);
KILN_API Expr rsqrt(const Expr& input);
KILN_API Expr exp(const Expr& input);
KILN_API Expr exp2(const Expr& input);
KILN_API Expr expm1(const Expr& input);
KILN_API Expr log(const Expr& input);
KILN_API Expr log2(const Expr& input);
KILN_API Expr log10(const Expr& input);
KILN_API Expr log1p(const Expr& input);

/// Trigonometry and special functions. Integers become f32.
KILN_API Expr sin(const Expr& input);
KILN_API Expr cos(const Expr& input);
KILN_API Expr tan(const Expr& input);
KILN_API Expr asin(const Expr& input);
KILN_API Expr acos(const Expr& input);
KILN_API Expr atan(const Expr& input);
KILN_API Expr sinh(const Expr& input);
KILN_API Expr cosh(const Expr& input);
KILN_API Expr tanh(const Expr& input);
KILN_API Expr asinh(const Expr& input);
KILN_API Expr acosh(const Expr& input);
KILN_API Expr atanh(const Expr& input);
KILN_API Expr erf(const Expr& input);
KILN_API Expr erfc(const Expr& input);
KILN_API Expr erfinv(const Expr& input);
KILN_API Expr lgamma(const Expr& input);

/// Tests, which give bool.
KILN_API Expr isnan(const Expr& input);
KILN_API Expr isinf(const Expr& input);
KILN_API Expr isfinite(const Expr& input);
KILN_API Expr signbit(const Expr& input);
KILN_API Expr logical_not(const Expr& input);

/// Parts of complex numbers.
KILN_API Expr real(const Expr& input);
KILN_API Expr imag(const Expr& input);
KILN_API Expr conj(const Expr& input);
KILN_API Expr angle(const Expr& input);

/// Activations.
KILN_API Expr sigmoid(const Expr& input);
KILN_API Expr relu(const Expr& input);
KILN_API Expr silu(const Expr& input);
/// `approximate` is "none" or "tanh"; anything else is a ValueError.
KILN_API Expr gelu(const Expr& input, std::string_view approximate = "none");
KILN_API Expr softplus(const Expr& input, double beta = 1, double threshold = 20);

/// Arithmetic. Integers wrap, div() is true division, and an integer divided by zero gives 0.
KILN_API Expr add(const Expr& input, const Expr& other);
KILN_API Expr sub(const Expr& input, const Expr& other);
KILN_API Expr mul(const Expr& input, const Expr& other);
KILN_API Expr div(const Expr& input, const Expr& other);
KILN_API Expr floor_divide(const Expr& input, const Expr& other);
KILN_API Expr remainder(const Expr& input, const Expr& other);
KILN_API Expr fmod(const Expr& input, const Expr& other);
KILN_API Expr pow(const Expr& input, const Expr& other);
KILN_API Expr atan2(const Expr& input, const Expr& other);
KILN_API Expr hypot(const Expr& input, const Expr& other);
KILN_API Expr copysign(const Expr& input, const Expr& other);
KILN_API Expr logaddexp(const Expr& input, const Expr& other);

/// maximum() and minimum() pass NaN on; fmax() and fmin() take the other value.
KILN_API Expr maximum(const Expr& input, const Expr& other);
KILN_API Expr minimum(const Expr& input, const Expr& other);
KILN_API Expr fmax(const Expr& input, const Expr& other);
KILN_API Expr fmin(const Expr& input, const Expr& other);

/// Comparisons and logic, which give bool. An integer tensor is compared with a number exactly.
KILN_API Expr eq(const Expr& input, const Expr& other);
KILN_API Expr ne(const Expr& input, const Expr& other);
KILN_API Expr lt(const Expr& input, const Expr& other);
KILN_API Expr le(const Expr& input, const Expr& other);
KILN_API Expr gt(const Expr& input, const Expr& other);
KILN_API Expr ge(const Expr& input, const Expr& other);
KILN_API Expr logical_and(const Expr& input, const Expr& other);
KILN_API Expr logical_or(const Expr& input, const Expr& other);
KILN_API Expr logical_xor(const Expr& input, const Expr& other);

/// Bits. A shift by the width or more, or by a negative count, gives 0 or the sign.
KILN_API Expr bitwise_and(const Expr& input, const Expr& other);
KILN_API Expr bitwise_or(const Expr& input, const Expr& other);
KILN_API Expr bitwise_xor(const Expr& input, const Expr& other);
KILN_API Expr bitwise_left_shift(const Expr& input, const Expr& other);
KILN_API Expr bitwise_right_shift(const Expr& input, const Expr& other);
KILN_API Expr bitwise_not(const Expr& input);

/// `input` where the bool `condition` is true, else `other`.
KILN_API Expr where(const Expr& condition, const Expr& input, const Expr& other);

/// start + weight * (end - start): exactly `start` at weight 0, and exactly `end` at 1.
KILN_API Expr lerp(const Expr& start, const Expr& end, const Expr& weight);

/// Either bound may be kiln::none; leaving out both is a ValueError.
KILN_API Expr clamp(const Expr& input, const OptionalExpr& min, const OptionalExpr& max = none);

// More specialised than std::clamp, so that one is never chosen.
template <class T>
requires std::same_as<T, Tensor> || std::same_as<T, Expr> Expr clamp(const T& input, const T& min, const T& max) {
  return clamp(Expr(input), OptionalExpr(min), OptionalExpr(max));
}

/// Replaces NaN and the infinities; by default with 0 and the dtype's largest values.
KILN_API Expr nan_to_num(const Expr& input, const OptionalExpr& nan = none, const OptionalExpr& posinf = none,
                         const OptionalExpr& neginf = none);

/// Rounds once, to nearest even. fp8 saturates. A float saturates to an integer, with NaN giving 0.
KILN_API Expr cast(const Expr& input, DType dtype);

/// Sets `self` to `value` where the bool `mask`, which broadcasts to it, is true. Also throws as Context::assign does.
KILN_API void masked_fill_(const Context& context, const Tensor& self, const Expr& mask, const Expr& value);

inline Expr operator-(const Expr& a) { return neg(a); }
inline Expr operator~(const Expr& a) { return bitwise_not(a); }
inline Expr operator!(const Expr& a) { return logical_not(a); }
inline Expr operator+(const Expr& a, const Expr& b) { return add(a, b); }
inline Expr operator-(const Expr& a, const Expr& b) { return sub(a, b); }
inline Expr operator*(const Expr& a, const Expr& b) { return mul(a, b); }
inline Expr operator/(const Expr& a, const Expr& b) { return div(a, b); }
inline Expr operator%(const Expr& a, const Expr& b) { return remainder(a, b); }
inline Expr operator==(const Expr& a, const Expr& b) { return eq(a, b); }
inline Expr operator!=(const Expr& a, const Expr& b) { return ne(a, b); }
inline Expr operator<(const Expr& a, const Expr& b) { return lt(a, b); }
inline Expr operator<=(const Expr& a, const Expr& b) { return le(a, b); }
inline Expr operator>(const Expr& a, const Expr& b) { return gt(a, b); }
inline Expr operator>=(const Expr& a, const Expr& b) { return ge(a, b); }
inline Expr operator&(const Expr& a, const Expr& b) { return bitwise_and(a, b); }
inline Expr operator|(const Expr& a, const Expr& b) { return bitwise_or(a, b); }
inline Expr operator^(const Expr& a, const Expr& b) { return bitwise_xor(a, b); }
inline Expr operator<<(const Expr& a, const Expr& b) { return bitwise_left_shift(a, b); }
inline Expr operator>>(const Expr& a, const Expr& b) { return bitwise_right_shift(a, b); }
inline Expr operator&&(const Expr& a, const Expr& b) { return logical_and(a, b); }
inline Expr operator||(const Expr& a, const Expr& b) { return logical_or(a, b); }

}  // namespace kiln
