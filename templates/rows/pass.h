// What the reductions of a row body do in one run of it. In pass k, the earlier ones return their results, number k
// hands its reducer and its argument to the schedule, and the body ends.
#pragma once

#include "templates/body_scope.h"
#include "templates/rows/reducers.h"

#define KILN_STOP_AFTER(k) \
  if constexpr (KilnPass::number <= (k)) return;

// On a GPU the rest of the statement is dead code. A CPU would run it, and might divide by a result that isn't there.
#ifdef __CUDACC__
#define KILN_REDUCE(k, name, ...) kiln_pass.template name<k>(__VA_ARGS__)
#else
#define KILN_REDUCE(k, name, ...)                               \
  ({                                                            \
    auto kiln_result = kiln_pass.template name<k>(__VA_ARGS__); \
    if (KilnPass::number == (k)) return;                        \
    kiln_result;                                                \
  })
#endif

namespace kiln::device {

using ReducedState = Words<max_state_bytes>;

// @when Printer
// Stands in for printf.
struct Printer {
  Effects effects;

  template <class... Values>
  KILN_FN int operator()(const char* format, Values... values) const {
    return effects == Effects::real ? ::printf(format, values...) : 0;
  }
};
// @end

template <int Number, class Index, class Use>
struct Pass {
  enum : int { number = Number };
  const ReducedState* reduced;
  i64 length;
  Effects effects;
  Use use;

  template <int K, class Reducer>
  KILN_FN auto take(const Reducer& reducer, const typename Reducer::Value& value) const {
    if constexpr (K == Number) use(reducer, value);
    return reducer.result(K < Number ? reduced[K].as(reducer.identity()) : reducer.identity(), length);
  }

  // A result that isn't there yet is 1, which is safe to divide by.
  template <int K, class Reducer, class T>
  KILN_FN auto take_number(const Reducer& reducer, const T& value) const {
    const auto result = take<K>(reducer, convert<typename Reducer::Value>(Plain<T>(value)));
    return K < Number ? result : decltype(result)(1);
  }

  // @when sum
  template <int K, class T>
  KILN_FN auto sum(const T& value) const {
    return take_number<K>(Fold<Combine::sum, Plain<T>, Summed<Plain<T>>>{}, value);
  }
  // @when prod
  template <int K, class T>
  KILN_FN auto prod(const T& value) const {
    return take_number<K>(Fold<Combine::prod, Summed<Plain<T>>>{}, value);
  }
  // @when mean
  template <int K, class T>
  KILN_FN auto mean(const T& value) const {
    return take_number<K>(Mean<Averaged<Plain<T>>>{}, value);
  }
  // @when amax
  template <int K, class T>
  KILN_FN auto amax(const T& value) const {
    return take_number<K>(Fold<Combine::amax, Plain<T>>{}, value);
  }
  // @when amin
  template <int K, class T>
  KILN_FN auto amin(const T& value) const {
    return take_number<K>(Fold<Combine::amin, Plain<T>>{}, value);
  }
  // @when any
  template <int K, class T>
  KILN_FN bool any(const T& value) const {
    return take_number<K>(Fold<Combine::amax, bool>{}, value);
  }
  // @when all
  template <int K, class T>
  KILN_FN bool all(const T& value) const {
    return take_number<K>(Fold<Combine::amin, bool>{}, value);
  }
  // @when argmax
  template <int K, class T>
  KILN_FN i64 argmax(const T& value) const {
    return take_number<K>(Extreme<Combine::amax, Plain<T>, Index>{}, value);
  }
  // @when argmin
  template <int K, class T>
  KILN_FN i64 argmin(const T& value) const {
    return take_number<K>(Extreme<Combine::amin, Plain<T>, Index>{}, value);
  }
  // @when var
  template <int K, class T>
  KILN_FN auto var(const T& value, double correction = 1) const {
    static_assert(!is_complex<Plain<T>>, "var() takes real values: add that of real(z) to that of imag(z)");
    return take_number<K>(Variance<Averaged<Plain<T>>>{correction}, value);
  }
  // @when logsumexp
  template <int K, class T>
  KILN_FN auto logsumexp(const T& value) const {
    return take_number<K>(LogSumExp<Averaged<Plain<T>>>{}, value);
  }
  // @when kiln_powers
  template <int K, class T>
  KILN_FN Powers<T> kiln_powers(const T& value) const {
    return take<K>(SumOfPowers<T>{}, value);
  }
  // @when kiln_moments
  template <int K, class T>
  KILN_FN Moments<T> kiln_moments(const T& value) const {
    return take<K>(MeanAndVariance<T>{}, value);
  }
  // @when reduce
  template <class T, class Merge>
  static KILN_FN auto merged(T value, Merge merge) {
    return merge(value, value);
  }

  // The values have the type that `merge` returns.
  template <int K, class T, class Merge,
            class V = decltype(merged(*static_cast<Plain<T>*>(nullptr), *static_cast<Merge*>(nullptr)))>
  KILN_FN V reduce(const T& value, const Plain<V>& identity, Merge merge) const {
    return take<K>(Custom<V, Merge>{identity, merge}, Custom<V, Merge>::words_of(Plain<T>(value)));
  }
  // @end
};

}  // namespace kiln::device
