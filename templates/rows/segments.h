// One team takes a row's segments in turn, and merges them as the blocks and launches of a split row would.
#pragma once

#include "templates/rows/team.h"

// @when InSegments
namespace kiln::device {

template <class S, int Size>
struct InSegments : S {
  enum : int { segment_in_turn = Size };
};

// The work of a reduction, with this lane's merge of the segments that fall to it.
template <class Work, class State>
struct WithShares : Work {
  mutable State of_segments;

  template <class S>
  KILN_FN void end_segment(Team<S>& team, u32 number, bool is_last) const {
    const State share = team.merge(this->reducer, this->states[0]);
    const State merged = this->reducer.merge(of_segments, share);
    if (number % S::lanes == team.lane()) of_segments = merged;
    this->states[0] = is_last ? of_segments : this->reducer.identity();
  }
};

// A team is a whole block here. sweep() gives the work each batch of the place.
template <class S, class Place, class Work, class Sweep>
KILN_FN void sweep_segments(Place& place, Team<S>& team, const Work& work, const Sweep& sweep) {
  const auto end = place.end;
  KILN_NO_UNROLL
  for (u32 number = 0;; ++number, place.begin = place.end) {
    const bool is_last = end - place.begin <= S::segment_in_turn;
    place.end = is_last ? end : place.begin + S::segment_in_turn;
    sweep();
    if (S::has_edges && number == 0) work.add_edge();
    if (number > 0 || !is_last) work.end_segment(team, number, is_last);
    if (is_last) break;
  }
  place.begin = 0;
}

}  // namespace kiln::device
// @end
