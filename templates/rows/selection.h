// The reducers of cutoff() and top_rank(). Their own pass only finds where to look: search.h does the rest.
#pragma once

#include "templates/rows/ranking.h"
#include "templates/rows/team.h"

// @when Selection
namespace kiln::device {

// It has no padding, since an audit takes a digest of it.
struct Weighed {
  u64 key;
  double weight, total;
};

// Goal is a Cutoff or a TopRank.
template <class Goal>
struct Selection {
  using Key = typename Goal::Key;
  using Value = Weighed;
  struct State {
    Key largest, least;
    float weight;  // Of the largest.
    u64 least_total, largest_total;
  };
  enum : bool { prefers_groups = false };

  KILN_FN State identity() const { return {0, ~Key(0), 0, ~u64(0), 0}; }
  template <int Count, class At>
  KILN_FN State add(State state, const Value (&values)[Count], const At& /*at*/) const {
    KILN_UNROLL
    for (const Value& value : values) {
      const Key key = Key(value.key);
      const u64 total = order_key(value.total);
      if (Goal::counts && key >= state.largest) state.weight = float(value.weight);
      state.largest = key > state.largest ? key : state.largest;
      state.least = key < state.least ? key : state.least;
      state.least_total = total < state.least_total ? total : state.least_total;
      state.largest_total = total > state.largest_total ? total : state.largest_total;
    }
    return state;
  }
  KILN_FN typename Goal::Result result(State /*state*/, i64 /*length*/) const { return {}; }
};

// @when Cutoff
template <class T, class GivenWeight>
struct Cutoff {
  using Weight = If<is_same<GivenWeight, float>, float, double>;
  using Key = OrderKey<T>;
  using Result = Key;
  enum : bool {
    ranks = false,
    counts = !is_floating<GivenWeight>,
    has_exponent = is_floating<T>,
  };
  enum : u32 { capacity = 32 };
};

// @when TopRank
template <int K, class T, class Index, int Count>
struct TopRank {
  static_assert(Count >= 1 && Count <= most_ranks, "top_rank<k> takes a k from 1 to 1024");
  using Weight = float;
  using Key = OrderKey<T>;
  struct Result {
    Key least;
    u32 count;
  };
  enum : bool {
    ranks = true,
    counts = true,
    has_exponent = false,
  };
  // With room to spare, a search can end before it has told the last few apart.
  enum : u32 {
    wanted = Count,
    capacity = Count <= 20    ? 32
               : Count <= 40  ? 64
               : Count <= 80  ? 128
               : Count <= 160 ? 256
               : Count <= 320 ? 512
                              : 1024,
  };
  using Entry = Ranked<Key, Index>;
  using Leaders = Ranking<K, Entry, capacity>;

  static KILN_FN int rank_of(Key key, Index column, Result found) {
    if (key < found.least) return -1;
    const u32 place = Leaders::place_of({Index(~column), key});
    return place < found.count ? int(place) : -1;
  }
};

// @when Selection
}  // namespace kiln::device
// @end
