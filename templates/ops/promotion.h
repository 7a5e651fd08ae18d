// Lets a body call an op on mixed types, by the rules that tensors follow.
#pragma once

#include "templates/body_scope.h"

// @when KILN_ON_MIXED_TYPES KILN_SELECT_ON_MIXED_TYPES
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

#define KILN_ON_MIXED_TYPES(name, Rule)                            \
  template <class... Ts>                                           \
  KILN_FN auto name(const Ts&... operands) {                       \
    return op::name(convert<Rule<Ts...>>(Plain<Ts>(operands))...); \
  }

#define KILN_SELECT_ON_MIXED_TYPES(name, Rule)                                \
  template <class... Ts>                                                      \
  KILN_FN auto name(bool condition, const Ts&... operands) {                  \
    return op::name(condition, convert<Rule<Ts...>>(Plain<Ts>(operands))...); \
  }

}  // namespace kiln::device
// @end
