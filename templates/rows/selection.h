// The reducers of cutoff(), top_rank() and top_column(). Their own pass only finds where to look: search.h does the
// rest.
#pragma once

#include "templates/rows/ranking.h"
#include "templates/rows/reducers.h"

// @when Selection
namespace kiln::device {

// It has no padding, since an audit takes a digest of it.
struct Weighed {
  Words<8> value, weight;
  double total;

  template <class Goal, class T>
  static KILN_FN Weighed of(T value, typename Goal::Weight weight, double total) {
    Weighed weighed{{}, {}, total};
    weighed.weight.set(weight);
    weighed.value.set(Goal::comparable(value));
    return weighed;
  }
};

// A float is compared as it is where that will do, since making its key takes four instructions.
template <class T>
struct Ordered {
  using Key = OrderKey<T>;
  using Comparable = If<is_floating<T>, T, Key>;
  enum : bool { has_exponent = is_floating<T> };

  static KILN_FN Comparable comparable(T value) {
    return has_exponent ? Comparable(value) : Comparable(order_key(value));
  }
  static KILN_FN Comparable of(const Weighed& weighed) { return weighed.value.as(Comparable{}); }
  static KILN_FN Key key_of(Comparable value) { return order_key(value); }
  static KILN_FN Comparable at_key(Key key) { return from_order_key<Comparable>(key); }
};

// A NaN is the greater.
KILN_FN float lesser(float a, float b) { return ::fminf(a, b); }
template <class T>
KILN_FN T lesser(T a, T b) {
  return a < b || b != b ? a : b;
}

// Calls work(), in a copy of its own if the values of all the warp's lanes lie below `least`. It asks in both ways that
// a body may, and keeps the compiler from joining them, since that takes neither to imply the other.
template <class T, int Count, class Work>
KILN_FN void by_whether_below([[maybe_unused]] const T (&values)[Count], [[maybe_unused]] T least, const Work& work) {
#ifdef __CUDA_ARCH__
  bool are_below = true, none_reaches = true;
  KILN_UNROLL
  for (const T value : values) are_below &= value < least, none_reaches &= !(value >= least);
  if (are_below & bool(__all_sync(__activemask(), are_below))) {
    asm volatile("");
    if (none_reaches) return work();
  }
#endif
  work();
}

// Goal is a Cutoff or a TopRank.
template <class Goal>
struct Selection {
  using Comparable = typename Goal::Comparable;
  using Value = Weighed;
  struct State {
    Comparable largest, least;
    u64 total_ones, total_zeros;  // The bits that any total has set, and has clear.
  };
  enum : bool { prefers_groups = false };

  KILN_FN State identity() const {
    return {identity_of<Combine::amax, Comparable>(), Goal::at_key(~typename Goal::Key(0)), 0, 0};
  }
  template <int Count, class At>
  KILN_FN State add(State state, const Value (&values)[Count], const At& /*at*/) const {
    KILN_UNROLL
    for (const Value& value : values) {
      const Comparable own = Goal::of(value);
      state.largest = combine<Combine::amax>(state.largest, own);
      state.least = lesser(state.least, own);
      state.total_ones |= order_key(value.total);
      state.total_zeros |= ~order_key(value.total);
    }
    return state;
  }
  KILN_FN typename Goal::Result result(State /*state*/, i64 /*length*/) const { return {}; }
};

// @when Cutoff
template <class T, class GivenWeight>
struct Cutoff : Ordered<T> {
  using Weight = If<is_same<GivenWeight, float>, float, double>;
  using Result = OrderKey<T>;
  enum : bool {
    ranks = false,
    counts = !is_floating<GivenWeight>,
  };
  enum : u32 { capacity = 32 };

  static KILN_FN Result least_key(Result found) { return found; }
};

// @when TopRank
template <int K, class T, class Index, int Count>
struct TopRank : Ordered<T> {
  static_assert(Count >= 1 && Count <= most_ranks, "top_rank<k> and top_column<k> take a k from 1 to 1024");
  using Weight = float;
  enum : bool {
    ranks = true,
    counts = true,
  };
  // With room to spare, a search can end before it has told the last few apart.
  enum : u32 {
    wanted = Count,
    capacity = Count <= 16    ? 32
               : Count <= 32  ? 64
               : Count <= 64  ? 128
               : Count <= 128 ? 256
               : Count <= 256 ? 512
                              : 1024,
  };
  using Entry = Ranked<OrderKey<T>, Index>;
  using Leaders = Ranking<K, Entry, capacity>;
  struct Result {
    Entry last;
    u32 count;
    bool is_listed;
  };

  // The whole block calls it, once it has put so many entries among the leaders.
  template <class S>
  static KILN_FN Result sort(u32 count) {
    Leaders::template sort<S::threads>(count);
    count = count < wanted ? count : u32(wanted);
    constexpr bool lists = S::held && S::batch <= most_ranks;
    if constexpr (lists) Leaders::template list_places<S::threads>(count);
    return {Leaders::at(count > 0 ? count - 1 : 0), count, lists};
  }

  static KILN_FN OrderKey<T> least_key(Result found) { return found.last.key(); }

  static KILN_FN int rank_of(T value, Index column, Result found) {
    if (!found.is_listed && TopRank::comparable(value) < TopRank::at_key(found.last.key())) return -1;
    const Entry own = Entry::of(order_key(value), column);
    if (found.last.leads(own) || found.count == 0) return -1;
    return int(found.is_listed ? Leaders::listed_place(column) : Leaders::place_of(own));
  }

  static KILN_FN i64 column_of(Index rank, Result found) {
    return rank < found.count ? i64(Leaders::at(u32(rank)).column()) : -1;
  }
};

// @when Selection
}  // namespace kiln::device
// @end
