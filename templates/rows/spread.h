// The reducers of variances and norms, whose squares may leave the range where their result does not.
#pragma once

#include "templates/body_scope.h"
#include "templates/rows/reducers.h"
#include "templates/small_floats.h"

namespace kiln::device {

// @when Squares Spread
// As floats, those of a dtype with at most f16's range do.
template <class Source>
constexpr bool squares_stay_in_range = sizeof(Source) == 1;
// @when Squares+f16
template <>
inline constexpr bool squares_stay_in_range<f16> = true;
// @when Squares Spread

// The sum of the squares of some values, each times `scale`. That is 1, but for values near the ends of the range.
template <class T>
struct Squares {
  T sum, scale;

  friend KILN_FN Squares operator+(Squares a, Squares b) {
    if (a.scale == b.scale) return {a.sum + b.sum, a.scale};
    const bool a_leads = b.sum == 0 || (a.sum != 0 && a.scale < b.scale);
    const Squares leading = a_leads ? a : b;
    const Squares other = a_leads ? b : a;
    const T ratio = other.sum == 0 ? T(0) : leading.scale * inverse(other.scale);
    return {leading.sum + other.sum * ratio * ratio, leading.scale};
  }

  template <bool InRange>
  KILN_FN Squares merged(Squares other) const {
    return InRange ? Squares{sum + other.sum, 1} : *this + other;
  }

  // Adds the squares of the values, the first of them `weight` times.
  template <bool InRange, int Count>
  KILN_FN Squares plus(const T (&values)[Count], T weight = 1) const {
    constexpr T least = sizeof(T) == 4 ? T(0x1p-80) : T(0x1p-700);
    const T plain = sum_of(values, weight, 1);
    if (InRange || (scale == 1 && sum + plain > least && sum + plain < 1 / least)) return {sum + plain, 1};
    const T shrink = sizeof(T) == 4 ? T(0x1p-88) : T(0x1p-600);
    const T grow = sizeof(T) == 4 ? T(0x1p86) : T(0x1p600);
    const T chosen = plain <= least ? grow : plain < 1 / least ? T(1) : shrink;
    const T scaled = sum_of(values, weight, chosen);
    return scaled == 0 ? *this : *this + Squares{scaled, chosen};
  }

  // Of a power of two.
  static KILN_FN T inverse(T power) {
    using Bits = Unsigned<sizeof(T)>;
    return bit_cast<T>(2 * bit_cast<Bits>(T(1)) - bit_cast<Bits>(power));
  }

 private:
  template <int Count>
  static KILN_FN T sum_of(const T (&values)[Count], T weight, T factor) {
    T total = values[0] * factor * weight * (values[0] * factor);
    KILN_UNROLL
    for (int n = 1; n < Count; ++n) total = ::fma(values[n] * factor, values[n] * factor, total);
    return total;
  }
};

// Of some values, each times `shrink`. The mean is a distance from the origin: one that is far from zero has no bits
// left for the spread.
template <class T>
struct Spread {
  T shrink, origin, count, mean;
  Squares<T> squares;  // Of the distances from the mean.

  KILN_FN T variance(double correction) const { return scaled_variance(correction) * unit() * unit(); }
  KILN_FN T deviation(double correction) const { return ::sqrt(scaled_variance(correction)) * unit(); }

  // 1 / sqrt(variance + eps) is the product of these two, over `shrink`. With a branch, the compiler would find them
  // again for each element.
  KILN_FN T scale(T eps) const { return drops_squares(eps) ? T(1) : squares.scale; }
  KILN_FN T factor(T eps) const { return ::rsqrt(drops_squares(eps) ? eps * (shrink * shrink) : scaled_with(eps)); }

 private:
  KILN_FN T unit() const { return squares.inverse(squares.scale * shrink); }
  KILN_FN T scaled_with(T eps) const {
    return squares.sum / count + eps * (shrink * shrink) * squares.scale * squares.scale;
  }
  // Beside an eps that overflows, squares that had to be scaled up are nothing.
  KILN_FN bool drops_squares(T eps) const { return (squares.scale > 1) & (scaled_with(eps) == T(INFINITY)); }
  KILN_FN T scaled_variance(double correction) const {
    const T freedom = count - T(correction);
    return squares.sum / (freedom > 0 && count > 0 ? freedom : T(0));
  }
};

// @when spread_of spread_about squares_of
namespace op {
template <class T>
KILN_FN T variance(const Spread<T>& spread, double correction) {
  return spread.variance(correction);
}
template <class T>
KILN_FN T deviation(const Spread<T>& spread, double correction) {
  return spread.deviation(correction);
}
template <class T>
KILN_FN T scale_of(const Spread<T>& spread, T eps) {
  return spread.scale(eps);
}
template <class T>
KILN_FN T factor_of(const Spread<T>& spread, T eps) {
  return spread.factor(eps);
}
template <class T>
KILN_FN T origin_of(const Spread<T>& spread) {
  return spread.origin;
}
template <class T>
KILN_FN T mean_of(const Spread<T>& spread) {
  return spread.mean;
}
}  // namespace op

// @when Variance
// Chan's update, on distances from a value of the row. Values are quartered, so that no distance overflows.
template <class T, bool InRange = false>
struct Variance {
  using Value = T;
  struct State {
    T origin, count, mean;
    Squares<T> squares;
  };
  enum : bool {
    prefers_groups = true,
    is_symmetric = false,
  };

  KILN_FN State identity() const { return {0, 0, 0, {0, 1}}; }
  KILN_FN State merge(State a, State b) const {
    if (a.count == 0 || b.count == 0) return a.count == 0 ? b : a;
    T gap[1] = {b.mean + (b.origin - a.origin) - a.mean};
    a.squares = a.squares.template merged<InRange>(b.squares);
    return joined(a, b.count, gap);
  }

  template <int Count, class At>
  KILN_FN State add(State state, const T (&values)[Count], const At& /*at*/) const {
    if (state.count == 0) state.origin = values[0] * T(0.25);
    T distances[Count];
    T mean = 0;
    KILN_UNROLL
    for (int n = 0; n < Count; ++n) {
      distances[n] = ::fma(values[n], T(0.25), -state.origin);
      mean = ::fma(distances[n], T(1) / Count, mean);
    }
    T gaps[Count > 1 ? Count + 1 : 1] = {mean - state.mean};
    KILN_UNROLL
    for (int n = 0; n < Count && Count > 1; ++n) gaps[n + 1] = distances[n] - mean;
    // An infinity that is alone has no gap to make its variance NaN.
    if constexpr (Count == 1) state.squares.sum += mean - mean;
    return joined(state, Count, gaps);
  }

  KILN_FN Spread<T> result(State state, i64 length) const {
    return {0.25, state.origin, T(length), state.mean, state.squares};
  }

 private:
  // The first gap is from the state's mean to that of the `more` values, and the others from that to each.
  template <int Count>
  static KILN_FN State joined(State state, T more, const T (&gaps)[Count]) {
    const T count = state.count + more;
    const T share = sizeof(T) == 4 ? T(__fdividef(float(more), float(count))) : more / count;
    return {state.origin, count, state.mean + gaps[0] * share,
            state.squares.template plus<InRange>(gaps, state.count * share)};
  }
};

// @when SumOfSquares
template <class T, bool InRange = false>
struct SumOfSquares {
  using Value = T;
  using State = Squares<T>;
  enum : bool {
    prefers_groups = false,
    is_symmetric = true,
  };

  static KILN_FN T& scale_of(State& state) { return state.scale; }
  KILN_FN State identity() const { return {0, 1}; }
  KILN_FN State merge(State a, State b) const { return a.template merged<InRange>(b); }
  template <int Count, class At>
  KILN_FN State add(State state, const T (&values)[Count], const At& /*at*/) const {
    return state.template plus<InRange>(values);
  }
  KILN_FN Spread<T> result(State state, i64 length) const { return {1, 0, T(length), 0, state}; }
};

// @when NearlyCentred
// For values whose mean is only a rounding error, so that taking its square from theirs loses nothing.
template <class T, bool InRange = false>
struct NearlyCentred {
  using Value = T;
  struct State {
    T total;
    Squares<T> squares;
  };
  enum : bool {
    prefers_groups = false,
    is_symmetric = true,
  };

  static KILN_FN T& scale_of(State& state) { return state.squares.scale; }
  KILN_FN State identity() const { return {0, {0, 1}}; }
  KILN_FN State merge(State a, State b) const {
    return {a.total + b.total, a.squares.template merged<InRange>(b.squares)};
  }
  template <int Count, class At>
  KILN_FN State add(State state, const T (&values)[Count], const At& /*at*/) const {
    return {state.total + combine_all<Combine::sum, T, 0, Count>(values), state.squares.template plus<InRange>(values)};
  }
  KILN_FN Spread<T> result(State state, i64 length) const {
    const T mean = state.total / T(length);
    const T scale = state.squares.scale;
    const T left = state.squares.sum - state.total * scale * (mean * scale);
    return {1, 0, T(length), mean, left <= 0 ? Squares<T>{0, 1} : Squares<T>{left, scale}};
  }
};
// @end

}  // namespace kiln::device
