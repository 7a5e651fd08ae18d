// Runs a row body in a relay. Each segment sends its share of a reduction, and the row's last one sends their merge.
#pragma once

#include "templates/rows/relay.h"
#include "templates/schedules/row.h"

namespace kiln::device {

// As in rows/shares.h.
template <int Pass>
struct SharedInRelay {
  enum : int { passes = Pass + 1 };

  template <class Place>
  static KILN_FN bool sweeps(const Place& /*place*/, int pass) {
    return pass == Pass;
  }
  template <int K, int ItsPass, class Reducer, class Place, class S, class State>
  static KILN_FN void merge(const Reducer& reducer, const Place& place, Team<S>& team, State (&states)[S::depth]) {
    const Post<S, State, Place> post{place, K};
    const u32 result = place.args.share.segments;
    if constexpr (ItsPass < Pass) {
      post.receive_in_team(result, team, states);
    } else {
      team.merge_each(reducer, states);
      if (team.lane() == 0) post.send(place.segment, states);
      if (place.segment + 1 != result) return;
      __syncthreads();
      KILN_UNROLL
      for (int d = 0; d < S::depth; ++d) states[d] = reducer.identity();
      post.merge(reducer, states, team.lane(), S::lanes, result);
      team.merge_each(reducer, states);
      if (team.lane() == 0) post.send(result, states);
    }
  }
  template <class Place>
  static KILN_FN bool ends_with(const Place& /*place*/, int pass) {
    return pass == Pass;
  }
};

template <class S, class R, int Pass, class Audit, class Arguments, class... Ops>
KILN_FN void run_pass(const Arguments& args, u32 pass, Piece piece) {
  if constexpr (Pass < R::pass_of(R::count)) {
    if (pass > Pass) return run_pass<S, R, Pass + 1, Audit, Arguments, Ops...>(args, pass, piece);
  }
  RowKernel<S, SharedInRelay<Pass>, R, Audit, Arguments, Ops...> kernel(args, piece);
  kernel.template run<true>();
}

template <class S, class R, class Audit, class Arguments, class... Ops>
KILN_FN void run_relayed_row(const Arguments& args, List<Ops...> /*operands*/, Grid /*grid*/ = {}) {
  u32 pass;
  Piece piece;
  if (find_work<R::pass_of(R::count) + 1>(args.space.share, draw_ticket(args.space.partials), pass, piece))
    run_pass<S, R, 0, Audit, Arguments, Ops...>(args, pass, piece);
}

}  // namespace kiln::device
