// The reductions of a row body. A reducer has:
//   Value, State           what it takes from each element, and what it keeps
//   identity()
//   add(state, values, at) takes several values at once; at(n) is the place of value n in the row, and grows with n
//                          prefers_groups if that is much cheaper than taking them one by one
//   merge(a, b)            is_symmetric if swapping a and b changes no bit
//   result(state, length)
#pragma once

#include "templates/arguments.h"
#include "templates/combine.h"
#include "templates/convert.h"
#include "templates/rows/product.h"
#include "templates/rows/team.h"

namespace kiln::device {

// In a tree, which is more accurate than a chain and doesn't wait on itself.
template <Combine How, class Total, int First, int Count, class T, int All>
KILN_FN Total combine_all(const T (&values)[All]) {
  if constexpr (Count == 1) {
    return Total(values[First]);
  } else {
    return combine<How>(combine_all<How, Total, First, Count / 2>(values),
                        combine_all<How, Total, First + Count / 2, Count - Count / 2>(values));
  }
}

template <class T>
using Summed = If<is_integer<T> || is_same<T, bool>, If<sizeof(T) == 8 && !is_same<T, long long>, T, i64>, T>;
template <class T>
using Averaged = If<is_integer<T> || is_same<T, bool>, float, T>;

template <Combine How, class T, class Total = T>
struct Fold {
  using Value = T;
  using State = Total;
  enum : bool {
    prefers_groups = false,
    is_symmetric = true,
  };

  KILN_FN State identity() const { return identity_of<How, State>(); }
  KILN_FN State merge(State a, State b) const { return combine<How>(a, b); }
  template <int Count, class At>
  KILN_FN State add(State state, const T (&values)[Count], const At& /*at*/) const {
    using Enough = If<How == Combine::sum && sizeof(T) < 4 && is_integer<Total>, i32, Total>;
    return merge(state, combine_all<How, Enough, 0, Count>(values));
  }
  KILN_FN State result(State state, i64 /*length*/) const { return state; }
};

// The type by which code outside the body knows a reducer.
template <class Reducer>
struct Outside {
  using Type = Reducer;
};

// @when mean Mean
template <class T>
struct Mean : Fold<Combine::sum, T> {
  KILN_FN T result(T total, i64 length) const {
    if constexpr (is_complex<T>) {
      return {total.re / length, total.im / length};
    } else {
      return total / length;
    }
  }
};

// @when argmax argmin
// The first of equals wins, and a NaN beats any number.
template <Combine How, class T, class Index>
struct Extreme {
  using Value = T;
  struct State {
    T value;
    Index at;
  };
  enum : bool {
    prefers_groups = true,
    is_symmetric = true,
  };
  enum : Index { nowhere = ~Index(0) };

  KILN_FN State identity() const { return {identity_of<How, T>(), nowhere}; }
  KILN_FN State merge(State a, State b) const {
    return beats(b.value, a.value) || (!beats(a.value, b.value) && b.at < a.at) ? b : a;
  }

  template <int Count, class At>
  KILN_FN State add(State state, const T (&values)[Count], const At& at) const {
    const T best = combine_all<How, T, 0, Count>(values);
    if (!beats(best, state.value) && state.at != nowhere) return state;
    int first = Count - 1;
    KILN_UNROLL
    for (int n = Count - 2; n >= 0; --n) first = values[n] == best || values[n] != values[n] ? n : first;
    return {best, at(first)};
  }
  KILN_FN i64 result(State state, i64 length) const { return length > 0 ? i64(state.at) : 0; }

 private:
  static KILN_FN bool beats(T a, T b) { return b == b && !(How == Combine::amax ? a <= b : a >= b); }
};

// @when WideProduct
template <class T>
struct WideProduct : Fold<Combine::prod, T, Product<T>> {
  KILN_FN T result(Product<T> product, i64 /*length*/) const { return product.widen(); }
};

// @when logsumexp total_of
template <class T>
struct Powers {
  T largest, total;
};

// @when total_of
namespace op {
template <class T>
KILN_FN T largest_of(Powers<T> powers) {
  return powers.largest;
}
template <class T>
KILN_FN T total_of(Powers<T> powers) {
  return powers.total;
}
}  // namespace op

// @when logsumexp powers_of
// One pass: the sum is kept relative to the largest value so far.
template <class T>
struct LogSumExp {
  using Value = T;
  using State = Powers<T>;
  enum : bool {
    prefers_groups = true,
    is_symmetric = true,
  };

  KILN_FN State identity() const { return {identity_of<Combine::amax, T>(), 0}; }
  KILN_FN State merge(State a, State b) const {
    const T largest = combine<Combine::amax>(a.largest, b.largest);
    return {largest, a.total * term(a.largest - base(largest)) + b.total * term(b.largest - base(largest))};
  }

  template <int Count, class At>
  KILN_FN State add(State state, const T (&values)[Count], const At& /*at*/) const {
    const T largest = combine<Combine::amax>(state.largest, combine_all<Combine::amax, T, 0, Count>(values));
    T powers[Count];
    KILN_UNROLL
    for (int n = 0; n < Count; ++n) powers[n] = term(values[n] - base(largest));
    return {largest,
            state.total * term(state.largest - base(largest)) + combine_all<Combine::sum, T, 0, Count>(powers)};
  }
  KILN_FN T result(State state, i64 /*length*/) const {
    return is_finite(state.largest) ? state.largest + ::log(state.total) : state.largest;
  }

 private:
  // exp(x), for a sum whose largest term is 1. Scaling x loses no more than subtracting the largest value did.
  static KILN_FN T term(T x) {
#ifdef __CUDA_ARCH__
    if constexpr (is_same<T, float>) {
      float power;
      asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x * 1.44269504F));
      return power;
    }
#endif
    return ::exp(x);
  }
  static KILN_FN bool is_finite(T x) { return x - x == 0; }
  static KILN_FN T base(T largest) { return is_finite(largest) ? largest : T(0); }
};

// @when powers_of
// Both terms of a softmax in one pass. A row with no finite maximum has none.
template <class T>
struct SumOfPowers : LogSumExp<T> {
  KILN_FN Powers<T> result(Powers<T> state, i64 /*length*/) const {
    return {state.largest, state.total + (state.largest - state.largest)};
  }
};

// @when reduce
// The author's own value and merge. It travels as words, since a type that a body defines is another one in each pass.
template <class T, class Merge>
struct Custom {
  static_assert(sizeof(T) <= max_state_bytes, "reduce() takes a value of 64 bytes at most");
  static_assert(__is_trivially_copyable(T), "reduce() takes a value that can be copied byte by byte");
  using Value = Words<sizeof(T)>;
  using State = Value;
  T nothing;
  Merge& merge_values;

  static KILN_FN State words_of(const T& value) {
    State state;
    state.set(value);
    return state;
  }
  KILN_FN State identity() const { return words_of(nothing); }
  KILN_FN State merge(State a, State b) const { return words_of(merge_values(a.as(nothing), b.as(nothing))); }
  KILN_FN T result(State state, i64 /*length*/) const { return state.as(nothing); }
};

// Only its size is known outside: its merge may refer to the body's variables.
template <class T, class Merge>
struct Outside<Custom<T, Merge>> {
  using Type = Words<sizeof(T)>;
};
// @end

}  // namespace kiln::device
