// Runs a scan in a relay. Each segment sends its total, and a window's last one sends each of them what comes before
// it.
#pragma once

#include "templates/rows/relay.h"
#include "templates/schedules/scan.h"

namespace kiln::device {

// A row has a mailbox for each segment's total, then for each segment's start, then for each window's end.
template <class S, Combine How, class T, class Place>
KILN_FN void close_window(const Place& place, Team<S>& team) {
  const RowShare& share = place.args.share;
  const Fold<How, T> fold;
  const Post<S, T, Place> post{place, 0};
  u32 window = place.segment;
  const u32 count = peel(window, share.window) + 1;
  // Each lane takes consecutive segments, since the product of every nth one may overflow.
  const u32 each = (count + S::lanes - 1) / S::lanes;
  const u32 from = place.segment + 1 - count + team.lane() * each;
  const u32 to = from + each <= place.segment ? from + each : place.segment + 1;
  T before[S::depth], totals[S::depth], start[S::depth];
  KILN_UNROLL
  for (int d = 0; d < S::depth; ++d) before[d] = start[d] = fold.identity();
  post.merge(fold, before, from, 1, to);
  team.scan(fold, before, totals);
  if (team.lane() == 0) {
    if (window > 0) post.receive(2 * share.segments + window - 1, start);
    KILN_UNROLL
    for (int d = 0; d < S::depth; ++d) totals[d] = fold.merge(start[d], totals[d]);
    post.send(2 * share.segments + window, totals);
  }
  team.broadcast(start);
  KILN_UNROLL
  for (int d = 0; d < S::depth; ++d) before[d] = fold.merge(start[d], before[d]);
  post.merge(fold, before, from, 1, to, share.segments);
}

template <class S, Combine How, bool InOneRun, class Out, class Arguments, class... Ins>
KILN_FN void run_relayed_scan(const Arguments& args, List<Ins...> /*inputs*/) {
  using Scan = SegmentScan<S, How, InOneRun, Out, Arguments, Ins..., Out>;
  using T = typename Out::Value;
  const RowShare& share = args.space.share;
  u32 pass;
  Piece piece;
  if (!find_work<2>(share, draw_ticket(args.space.partials), pass, piece)) return;
  Scan scan(args, piece);
  const Post<S, T, typename Scan::Place> post{scan.place, 0};
  if (pass == 1)
    return scan.store([&] { post.receive_in_team(share.segments + piece.segment, scan.team, scan.carried); });

  scan.take_total();
  if (scan.team.lane() == 0) post.send(piece.segment, scan.carried);
  u32 next = piece.segment + 1;
  if (next == share.segments || peel(next, share.window) == 0) {
    __syncthreads();
    close_window<S, How, T>(scan.place, scan.team);
  }
}

}  // namespace kiln::device
