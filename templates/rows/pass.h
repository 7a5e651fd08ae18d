// What the reductions of a row body do in one run of it. In the run for number k, those of earlier passes return their
// results, number k hands its reducer and its argument to the schedule, and the body ends.
#pragma once

#include "templates/body_scope.h"
#include "templates/ops/elementary.h"
#include "templates/rows/batch.h"
#include "templates/rows/reducers.h"
#include "templates/rows/row_copy.h"
#include "templates/rows/selection.h"
#include "templates/rows/spread.h"

#define KILN_STOP_AFTER(k) \
  if constexpr (KilnPass::number <= (k)) return;
#define KILN_STOP_IF_DONE \
  if (kiln_pass.is_done) return;
// Compilers differ in how they qualify __func__, but that of a lambda ends in "operator()".
#define KILN_IS_IN_BODY (__func__[sizeof(__func__) - 2] != ')')
#define KILN_REACH(k, statement) kiln_pass.template reach<k, statement, KILN_IS_IN_BODY>()

// On a GPU the rest of the statement is dead code. A CPU would run it, and might divide by a result that isn't there.
#ifdef __CUDACC__
#define KILN_REDUCE(k, statement, name, ...) (KILN_REACH(k, statement).template name<k>(__VA_ARGS__))
#else
#define KILN_REDUCE(k, statement, name, ...)                                   \
  ({                                                                           \
    auto kiln_result = KILN_REACH(k, statement).template name<k>(__VA_ARGS__); \
    if (KilnPass::number == (k)) return;                                       \
    kiln_result;                                                               \
  })
#endif

namespace kiln::device {

// Starts has a bit for each reduction that is the first of a pass. The others need no result of their own pass.
template <int Count, u32 Starts>
struct Reductions {
  static KILN_FN constexpr bool is_scan(int /*k*/) { return false; }
  static KILN_FN constexpr int scans_before(int /*k*/) { return 0; }
  static KILN_FN constexpr int group_of(int /*k*/) { return 0; }
  static KILN_FN constexpr bool starts_pass(int k) { return k >= Count || (Starts >> k & 1) != 0; }
  static KILN_FN constexpr int pass_of(int k) { return k == 0 ? 0 : pass_of(k - 1) + starts_pass(k); }
  static KILN_FN constexpr int first_in_pass_of(int k) { return starts_pass(k) ? k : first_in_pass_of(k - 1); }
  enum : int { count = Count };
};

// @when WithScans
// Scans has a bit for each reduction that gives every element a result of its own.
template <class Reductions, u32 Scans>
struct WithScans : Reductions {
  static KILN_FN constexpr bool is_scan(int k) { return (Scans >> k & 1) != 0; }
  static KILN_FN constexpr int scans_before(int k) { return k == 0 ? 0 : scans_before(k - 1) + is_scan(k - 1); }
};
// @when InGroups
// Of those, one with a size covers the element's group, and any other the columns up to its own.
template <class Reductions, int... Sizes>
struct InGroups : Reductions {
  static KILN_FN constexpr int group_of(int k) {
    int size = 0;
    ((size = k-- == 0 ? Sizes : size), ...);
    return size;
  }
};
// @end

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

// `use` meets reduction Number, or in a run past the last, each of them. The first Known have their results. With a
// Trace, the run is noted for an audit. Reduced has room for any of the results.
template <class R, int Number, class Index, class Reduced, class Use, int Known = R::first_in_pass_of(Number),
          bool IsWhole = Number == R::count>
struct Pass {
  enum : int { number = Number };
  const Reduced* reduced;
  i64 length;
  Effects effects;
  Use use;
  Trace* trace = nullptr;
  mutable bool is_done = false;
  mutable u32 reached = 0;
  // @when own_column
  Index column = 0;

  KILN_FN Index own_column() const { return trace != nullptr ? trace->watch.mark(column) : column; }
  // @when WithScans
  const Reduced* running_totals = nullptr;
  // @when kept_value
  KeptValue* kept_values = nullptr;

  // Only an element's first run finds it. A compiler doesn't carry what comes from a table across a barrier by itself.
  template <int N, class Find>
  KILN_FN auto kept_value(const Find& find) const {
    KeptValue& kept = kept_values[N];
    if (!kept.is_set) kept.words.set(find());
    kept.is_set = true;
    return kept.words.as(decltype(find()){});
  }
  // @end

  template <int K, int Statement, bool IsInBody>
  KILN_FN const auto& reach() const {
    static_assert(IsInBody, "a reduction can't be in a lambda: compute it in the body itself, and pass its result");
    // @when Audited
    if (IsWhole && trace != nullptr) trace->reach(K, Statement);
    // @end
    return *this;
  }

  template <int K, class Reducer>
  KILN_FN auto take(const Reducer& reducer, const typename Reducer::Value& value) const {
    if constexpr (K == Number || IsWhole) use.template meet<K>(reducer, value);
    is_done |= K == Number || (reached >> K & 1) != 0;
    reached |= 1U << K;
    auto pending = reducer.result(reducer.identity(), length);
    // @when WithScans
    if constexpr (R::is_scan(K))
      return knows<K>() ? running_totals[R::scans_before(K)].as(pending) : in_place_of<K>(pending);
    // @end
    return K < Known ? reduced[K].as(pending) : pending;
  }

  template <int K>
  KILN_FN bool knows() const {
    // @when WithScans
    if constexpr (R::is_scan(K)) return K < Known && running_totals != nullptr;
    // @end
    return K < Known;
  }

  // An element that is looked at by itself has no scan's result. An audit sees whether what stands for it is needed.
  template <int K, class T>
  KILN_FN T in_place_of(T value) const {
    // @when WithScans+Audited
    if (R::is_scan(K) && trace != nullptr) {
      Words<sizeof(T)> words;
      words.set(value);
      KILN_UNROLL
      for (u32& word : words.word) word = trace->watch.mark(word);
      return words.as(value);
    }
    // @end
    return value;
  }

  // A result that isn't there yet is 1, which is safe to divide by.
  template <int K, class Reducer, class T>
  KILN_FN auto take_number(const Reducer& reducer, const T& value) const {
    static_assert(is_number<Plain<T>>, "this reduction takes a number: for a struct, use reduce()");
    const auto result = take<K>(reducer, convert<typename Reducer::Value>(Plain<T>(value)));
    return knows<K>() ? result : in_place_of<K>(decltype(result)(1));
  }

  // Each returns auto, or the survey would not compile it in time.
  // @when sum
  template <int K, class T>
  KILN_FN auto sum(const T& value) const {
    return take_number<K>(Fold<Combine::sum, Plain<T>, Summed<Plain<T>>>{}, value);
  }
  // @when prod
  template <int K, class T>
  KILN_FN auto prod(const T& value) const {
    using Factor = Summed<Plain<T>>;
    return take_number<K>(If<is_integer<Factor>, Fold<Combine::prod, Factor>, WideProduct<Factor>>{}, value);
  }
  // @when mean
  template <int K, class T>
  KILN_FN auto mean(const T& value) const {
    return take_number<K>(Mean<Averaged<Plain<T>>>{}, value);
  }
  // @when amax
  template <int K, class T>
  KILN_FN auto amax(const T& value) const {
    static_assert(!is_complex<Plain<T>>, "complex numbers have no order");
    return take_number<K>(Fold<Combine::amax, Plain<T>>{}, value);
  }
  // @when amin
  template <int K, class T>
  KILN_FN auto amin(const T& value) const {
    static_assert(!is_complex<Plain<T>>, "complex numbers have no order");
    return take_number<K>(Fold<Combine::amin, Plain<T>>{}, value);
  }
  // @when any
  template <int K, class T>
  KILN_FN auto any(const T& value) const {
    return take_number<K>(Fold<Combine::amax, bool>{}, value);
  }
  // @when all
  template <int K, class T>
  KILN_FN auto all(const T& value) const {
    return take_number<K>(Fold<Combine::amin, bool>{}, value);
  }
  // @when argmax
  template <int K, class T>
  KILN_FN auto argmax(const T& value) const {
    static_assert(!is_complex<Plain<T>>, "complex numbers have no order");
    return take_number<K>(Extreme<Combine::amax, Plain<T>, Index>{}, value);
  }
  // @when argmin
  template <int K, class T>
  KILN_FN auto argmin(const T& value) const {
    static_assert(!is_complex<Plain<T>>, "complex numbers have no order");
    return take_number<K>(Extreme<Combine::amin, Plain<T>, Index>{}, value);
  }
  // @when var
  template <int K, class T>
  KILN_FN auto var(const T& value, double correction = 1) const {
    static_assert(!is_complex<Plain<T>>, "var() takes real values: add that of real(z) to that of imag(z)");
    using Real = Averaged<Plain<T>>;
    const Real variance = take<K>(Variance<Real>{}, convert<Real>(Plain<T>(value))).variance(correction);
    return knows<K>() ? variance : in_place_of<K>(Real(1));
  }
  // @when logsumexp
  template <int K, class T>
  KILN_FN auto logsumexp(const T& value) const {
    return take_number<K>(LogSumExp<Averaged<Plain<T>>>{}, value);
  }
  // @when cumsum
  template <int K, class T>
  KILN_FN auto cumsum(const T& value) const {
    return take_number<K>(Fold<Combine::sum, Summed<Plain<T>>>{}, value);
  }
  // @when cutoff
  template <int K, class T, class Weight>
  KILN_FN auto cutoff(const T& value, const Weight& weight, double total) const {
    using V = Plain<T>;
    static_assert(!is_complex<V>, "complex numbers have no order");
    using Goal = Cutoff<V, Plain<Weight>>;
    const auto key = take<K>(Selection<Goal>{}, Weighed::of<Goal>(V(value), Plain<Weight>(weight), total));
    return K >= Known ? V(1) : from_order_key<V>(key);
  }
  // @when top_rank
  template <int K, int Count, class T>
  KILN_FN auto top_rank(Constant<Count> /*k*/, const T& value) const {
    static_assert(!is_complex<Plain<T>>, "complex numbers have no order");
    using Goal = TopRank<K, Plain<T>, Index, Count>;
    const auto found = take<K>(Selection<Goal>{}, Weighed::of<Goal>(Plain<T>(value), 1, Count));
    return K < Known ? Goal::rank_of(Plain<T>(value), own_column(), found) : 1;
  }
  // @when top_column
  template <int K, int Count, class T>
  KILN_FN auto top_column(Constant<Count> /*k*/, const T& value) const {
    static_assert(!is_complex<Plain<T>>, "complex numbers have no order");
    using Goal = TopRank<K, Plain<T>, Index, Count>;
    const auto found = take<K>(Selection<Goal>{}, Weighed::of<Goal>(Plain<T>(value), 1, Count));
    return K < Known ? Goal::column_of(own_column(), found) : 0;
  }
  // @when row_at
  BadColumn<Index>* bad_column = nullptr;

  template <int K, int Nth, Bounds Mode, int Argument, class T, class Column>
  KILN_FN auto row_at(RowLookup<Nth, Mode, Argument> lookup, const T& value, const Column& given) const {
    static_assert(is_number<Plain<T>> && is_integer<Plain<Column>>, "row_at() takes a number and an integer");
    const Plain<T>* row = take<K>(RowCopy<Nth, Plain<T>>{}, Plain<T>(value));
    if (K >= Known) return convert<Plain<T>>(1);
    const auto [at, usable, is_bad] =
        check_index<(Mode == Bounds::unchecked ? Bounds::skip : Mode), false>(Plain<Column>(given), length);
    bad_column->note(is_bad & (effects == Effects::real), Argument, Plain<Column>(given), Index(lookup.position));
    const Plain<T> found = row[Index(at)];
    return usable ? found : Plain<T>{};
  }
  // @when cumprod
  template <int K, class T>
  KILN_FN auto cumprod(T value) const {
    return take<K>(If<is_integer<T>, Fold<Combine::prod, T>, WideProduct<T>>{}, value);
  }
  // @end
  // The rest are for built-in ops, and give records. Their values lie within the range of Source.
  // @when powers_of
  template <int K, class Source, class T>
  KILN_FN auto powers_of(T value) const {
    return take<K>(SumOfPowers<T>{}, value);
  }
  // @when powers_below
  template <int K, class Source, class T>
  KILN_FN auto powers_below(T value, T largest) const {
    return Powers<T>{largest, take<K>(Fold<Combine::sum, T>{}, op::exp(value - largest))};
  }
  // @when spread_of
  template <int K, class Source, class T>
  KILN_FN auto spread_of(T value) const {
    return take<K>(Variance<T, squares_stay_in_range<Source>>{}, value);
  }
  // @when squares_of
  template <int K, class Source, class T>
  KILN_FN auto squares_of(T value) const {
    return take<K>(SumOfSquares<T, squares_stay_in_range<Source>>{}, value);
  }
  // @when centre_of
  // The mean of the values' quarters. The smaller factor keeps their sum in range.
  template <int K, class T>
  KILN_FN auto centre_of(T value) const {
    return take<K>(Mean<T>{}, value * T(0x1p-20)) * T(0x1p18);
  }
  // @when spread_about
  template <int K, class Source, class T>
  KILN_FN auto spread_about(T value, T centre) const {
    const Spread<T> rest = take<K>(NearlyCentred<T, squares_stay_in_range<Source>>{}, ::fma(value, T(0.25), -centre));
    return Spread<T>{0.25, centre, rest.count, rest.mean, rest.squares};
  }
  // @when reduce
  template <class T, class Merge>
  static KILN_FN auto merged(T value, Merge merge) {
    return merge(value, value);
  }

  // The values have the type that `merge` returns.
  template <int K, class T, class Merge, class V = decltype(merged(unevaluated<Plain<T>&>(), unevaluated<Merge&>()))>
  KILN_FN auto reduce(const T& value, const Plain<V>& identity, Merge merge) const {
    return take<K>(Custom<V, Merge>{identity, merge}, Custom<V, Merge>::words_of(Plain<T>(value)));
  }
  // @end
};

}  // namespace kiln::device
