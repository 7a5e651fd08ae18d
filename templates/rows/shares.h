// How the blocks that take a row come by the results of its reductions. Each way has:
//   sweeps(place, pass)   whether the block adds its own elements to the reductions of that pass
//   merge<K, Pass>(reducer, place, team, states)
//                         leaves reduction K in `states`, in every lane
//   ends_with(place, pass)
//   passes                how many passes it may reach
#pragma once

#include "templates/rows/layout.h"

namespace kiln::device {

// One team takes the whole row.
struct Unshared {
  enum : int { passes = 1 << 20 };

  template <class Place>
  static KILN_FN bool sweeps(const Place& /*place*/, int /*pass*/) {
    return true;
  }
  template <int K, int Pass, class Reducer, class Place, class S, class State>
  static KILN_FN void merge(const Reducer& reducer, const Place& /*place*/, Team<S>& team, State (&states)[S::depth]) {
    team.merge_each(reducer, states);
  }
  template <class Place>
  static KILN_FN bool ends_with(const Place& /*place*/, int /*pass*/) {
    return false;
  }
};

// @when SharedByLaunches AlreadyMerged run_split_scan
// Where a block leaves its share of a reduction for a later launch.
template <class State, class Place>
KILN_FN Words<sizeof(State)>& share_of(const Place& place, int reduction, int d, u32 segment) {
  return place.template slot<Words<sizeof(State)>>(place.args.partials, reduction, d, segment);
}

// Merges into `states` the share at `from`, and then one in every `step` below `count`.
template <class Reducer, class Place, class State, int Depth>
KILN_FN void merge_shares(const Reducer& reducer, const Place& place, int reduction, State (&states)[Depth], u32 from,
                          u32 step, u32 count) {
  constexpr int at_once = Depth > 2 ? 2 : 4;
  KILN_NO_UNROLL
  for (u32 first = from; first < count; first += at_once * step) {
    KILN_UNROLL
    for (int n = 0; n < at_once * Depth; ++n) {
      State& state = states[n % Depth];
      const u32 nth = first + n / Depth * step;
      const State merged =
          reducer.merge(state, share_of<State>(place, reduction, n % Depth, nth < count ? nth : first).as(state));
      if (nth < count) state = merged;
    }
  }
}

template <class S, class Place, class State>
KILN_FN void leave_shares(const Place& place, int reduction, const State (&states)[S::depth]) {
  KILN_UNROLL
  for (int d = 0; d < S::depth; ++d) {
    if (Team<S>::lane() == 0 && place.has_row(d)) share_of<State>(place, reduction, d, place.segment).set(states[d]);
  }
}

// @when SharedByLaunches AlreadyMerged
// Earlier launches have merged all shares into the first.
struct AlreadyMerged : Unshared {
  template <class Place>
  static KILN_FN bool sweeps(const Place& /*place*/, int /*pass*/) {
    return false;
  }
  template <int K, int Pass, class Reducer, class Place, class S, class State>
  static KILN_FN void merge(const Reducer& /*reducer*/, const Place& place, Team<S>& /*team*/,
                            State (&states)[S::depth]) {
    KILN_UNROLL
    for (int d = 0; d < S::depth; ++d) states[d] = share_of<State>(place, K, d, 0).as(states[d]);
  }
};

// @when SharedByLaunches
// A pass's launch leaves each block's share of its reductions, and later launches merge those.
struct SharedByLaunches {
  enum : int { passes = Unshared::passes };

  template <class Place>
  static KILN_FN bool sweeps(const Place& place, int pass) {
    return place.args.share.phase == pass && place.args.share.merges_from == 0;
  }
  template <int K, int Pass, class Reducer, class Place, class S, class State>
  static KILN_FN void merge(const Reducer& reducer, const Place& place, Team<S>& team, State (&states)[S::depth]) {
    const RowShare& share = place.args.share;
    const bool is_earlier = share.phase > Pass;
    if (is_earlier && share.shares == 1) return AlreadyMerged::merge<K, Pass>(reducer, place, team, states);
    if (is_earlier || share.merges_from != 0) {
      const u32 apart = is_earlier ? 1 : share.merges_into;
      merge_shares(reducer, place, K, states, (is_earlier ? 0 : place.segment) + team.lane() * apart, S::lanes * apart,
                   is_earlier ? share.shares : share.merges_from);
    }
    team.merge_each(reducer, states);
    if (!is_earlier) leave_shares<S>(place, K, states);
  }
  template <class Place>
  static KILN_FN bool ends_with(const Place& place, int pass) {
    return place.args.share.phase == pass;
  }
};
// @end

}  // namespace kiln::device
