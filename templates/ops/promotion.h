// Lets a body call an op on mixed types, by the rules that tensors follow.
#pragma once

#include "templates/body_scope.h"
#include "templates/ops/complex_math.h"

// @when KILN_ON_MIXED_TYPES KILN_SELECT_ON_MIXED_TYPES KILN_POW KILN_EXTREME KILN_TWO_MEANINGS
namespace kiln::device {

template <int Bytes>
using Signed = If<Bytes == 1, i8, If<Bytes == 2, i16, If<Bytes == 4, i32, i64>>>;

template <class A, class B>
KILN_FN auto promote(A a, B b) {
  if constexpr (is_complex<A> && is_floating<B> && sizeof(A) < 2 * sizeof(B)) {
    return typename A::template With<B>{};
  } else if constexpr (kind_of<A> > kind_of<B>) {
    return a;
  } else if constexpr (kind_of<A> < kind_of<B> || sizeof(A) < sizeof(B)) {
    return promote(b, a);
  } else if constexpr (!is_integer<A>) {
    return a;
  } else if constexpr (is_signed<A> == is_signed<B> || (is_signed<A> && sizeof(A) > sizeof(B))) {
    return If<is_signed<A>, Signed<sizeof(A)>, Unsigned<sizeof(A)>>{};
  } else {
    static_assert(sizeof(A) < 8, "uint64_t and a signed type have no common type: cast one of them");
    return Signed<2 * sizeof(A)>{};
  }
}

template <class First, class... Rest>
struct Promoted {
  using Type = First;
};
template <class First, class Second, class... Rest>
struct Promoted<First, Second, Rest...> : Promoted<decltype(promote(First{}, Second{})), Rest...> {};

template <class... Ts>
using Common = typename Promoted<Plain<Ts>...>::Type;
template <class... Ts>
using Floating = typename Promoted<float, Plain<Ts>...>::Type;
template <class... Ts>
using Logical = bool;

// What C++ computes its math functions in, and abs.
template <class... Ts>
using AsInCpp = If<((kind_of<Plain<Ts>> <= Kind::integer) && ...), double, Floating<Ts...>>;
template <class T>
using AtLeastInt = If<kind_of<Plain<T>> <= Kind::integer && sizeof(Plain<T>) < sizeof(int), int, Plain<T>>;
template <class... Ts>
using Widened = Common<AtLeastInt<Ts>...>;

// Leaves other types to a helper of the same name.
template <class... Ts>
using Numbers = typename If<(is_number<Plain<Ts>> && ...), Unwrapped<void>, List<>>::Type;

#define KILN_ON_MIXED_TYPES(name, Rule)                            \
  template <class... Ts, class = Numbers<Ts...>>                   \
  KILN_FN auto name(const Ts&... operands) {                       \
    return op::name(convert<Rule<Ts...>>(Plain<Ts>(operands))...); \
  }

// @when KILN_SELECT_ON_MIXED_TYPES
#define KILN_SELECT_ON_MIXED_TYPES(name, Rule)                                \
  template <class... Ts, class = Numbers<Ts...>>                              \
  KILN_FN auto name(bool condition, const Ts&... operands) {                  \
    return op::name(condition, convert<Rule<Ts...>>(Plain<Ts>(operands))...); \
  }

// @when KILN_POW
template <class T, class Base, class Exponent>
KILN_FN T power_in(Base base, Exponent exponent) {
  if constexpr (is_floating<T> && is_integer<Base> && is_integer<Exponent>) {
    // CUDA's pow is not exact, and a whole power is often stored as an integer.
    T exact = 1;
    for (Exponent n = 0; n < exponent && n < 64; ++n) exact *= T(base);
    if (!op::signbit(exponent) && exponent <= 64 && op::abs(exact) <= T(0x1p53)) return exact;
  }
  const T result = op::pow(convert<T>(base), convert<T>(exponent));
  if constexpr (is_floating<T> && is_integer<Exponent>) return op::with_odd_sign(result, T(base), (exponent & 1) != 0);
  return result;
}

#define KILN_POW(name, Rule)                              \
  template <class... Ts, class = Numbers<Ts...>>          \
  KILN_FN auto name(const Ts&... operands) {              \
    return power_in<Rule<Ts...>>(Plain<Ts>(operands)...); \
  }

// @when KILN_EXTREME
// CUDA's own min and max have no overloads for a float and an integer, or for integers of two sizes.
#define KILN_EXTREME(name)                                        \
  template <class... Ts, class = Numbers<Ts...>>                  \
  KILN_FN auto name(const Ts&... operands) {                      \
    static_assert(sizeof...(Ts) == 2, #name " takes two values"); \
    using Both = decltype((Plain<Ts>{} + ...));                   \
    return Both(::name(Both(Plain<Ts>(operands))...));            \
  }

// @when KILN_TWO_MEANINGS
#define KILN_TWO_MEANINGS(name, choice)                                                               \
  template <class... Ts, class = Numbers<Ts...>>                                                      \
  KILN_FN Floating<Ts...> name(const Ts&...) {                                                        \
    static_assert(sizeof...(Ts) == 0, #name " means one thing in CUDA and another in kiln: " choice); \
    return {};                                                                                        \
  }

// @when KILN_ON_MIXED_TYPES KILN_SELECT_ON_MIXED_TYPES KILN_POW KILN_EXTREME KILN_TWO_MEANINGS
}  // namespace kiln::device
// @end
