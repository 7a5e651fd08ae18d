// Runs all passes over split rows in one launch, each so close behind the last that it finds its input still in L2.
//
// Blocks draw numbered tickets, each for one pass over one piece. Round r has a ticket for pass 0 of piece r, one for
// pass 1 of piece r - lag, and so on. A block only waits for what the holders of earlier tickets send, and those have
// started, so any number of blocks may run at once.
#pragma once

#include "templates/rows/layout.h"

namespace kiln::device {

KILN_FN u32 draw_ticket(void* counter) {
  __shared__ u32 ticket;
#ifdef __CUDACC__
  if (threadIdx.x == 0) ticket = atomicAdd(static_cast<u32*>(counter), 1U);
#else
  if (threadIdx.x == 0) ticket = (*static_cast<u32*>(counter))++;
#endif
  __syncthreads();
  return ticket;
}

// Finds a ticket's pass and its piece, if it has one. A group's window of segments comes whole, then the next group's.
template <u32 Passes>
KILN_FN bool find_work(const RowShare& share, u32 ticket, u32& pass, Piece& piece) {
  const u32 round = ticket / Passes;
  pass = ticket % Passes;
  u32 number = round - pass * share.lag;
  const u32 in_window = peel(number, share.window);
  piece.group = peel(number, share.groups);
  piece.segment = number * u32(share.window.size) + in_window;
  return round >= pass * share.lag && piece.segment < share.segments;
}

// Starts as zeros, and is written once. Each word carries its own mark, so no fence is needed.
template <class State>
struct Mailbox {
  using Bits = Words<sizeof(State)>;
  volatile u64 marked[Bits::count];

  KILN_FN void send(const State& state) {
    Bits bits;
    bits.set(state);
    KILN_UNROLL
    for (int w = 0; w < Bits::count; ++w) marked[w] = u64(1) << 32 | bits.word[w];
  }
  // Returns whether all of it has come.
  KILN_FN bool look(Bits& bits) const {
    u32 marks = 1;
    KILN_UNROLL
    for (int w = 0; w < Bits::count; ++w) {
      const u64 word = marked[w];
      bits.word[w] = u32(word);
      marks &= u32(word >> 32);
    }
    return marks != 0;
  }
};

// The numbered mailboxes of one reduction, for a thread's rows.
template <class S, class State, class Place>
struct Post {
  using Bits = typename Mailbox<State>::Bits;
  const Place& place;
  int reduction;

  KILN_FN Mailbox<State>& mailbox(int d, u32 number) const {
    return place.template slot<Mailbox<State>>(static_cast<u8*>(place.args.partials) + ticket_bytes, reduction, d,
                                               number);
  }

  KILN_FN void send(u32 number, const State (&states)[S::depth]) const {
    KILN_UNROLL
    for (int d = 0; d < S::depth; ++d) {
      if (place.has_row(d)) mailbox(d, number).send(states[d]);
    }
  }

  // Waits for several at once.
  template <int Count>
  KILN_FN void receive(const u32 (&numbers)[Count], Bits (&bits)[Count * S::depth]) const {
    for (bool has_all = false; !has_all;) {
      has_all = true;
      KILN_UNROLL
      for (int n = 0; n < Count * S::depth; ++n) has_all &= mailbox(n % S::depth, numbers[n / S::depth]).look(bits[n]);
    }
  }

  KILN_FN void receive(u32 number, State (&states)[S::depth]) const {
    const u32 numbers[] = {number};
    Bits bits[S::depth];
    receive(numbers, bits);
    KILN_UNROLL
    for (int d = 0; d < S::depth; ++d) states[d] = bits[d].as(states[d]);
  }

  KILN_FN void receive_in_team(u32 number, Team<S>& team, State (&states)[S::depth]) const {
    if (team.lane() == 0) receive(number, states);
    team.broadcast(states);
  }

  // Merges into `states` mailbox `from`, and then one in every `step` below `count`. If `forward` isn't 0, what each
  // is merged into first goes to the mailbox that many further on.
  template <class Reducer>
  KILN_FN void merge(const Reducer& reducer, State (&states)[S::depth], u32 from, u32 step, u32 count,
                     u32 forward = 0) const {
    constexpr int words = S::depth * Bits::count;
    constexpr int at_once = words <= 4 ? 4 : words <= 8 ? 2 : 1;
    KILN_NO_UNROLL
    for (u32 first = from; first < count; first += at_once * step) {
      u32 numbers[at_once];
      KILN_UNROLL
      for (int n = 0; n < at_once; ++n) numbers[n] = first + n * step < count ? first + n * step : first;
      Bits bits[at_once * S::depth];
      receive(numbers, bits);
      KILN_UNROLL
      for (int n = 0; n < at_once; ++n) {
        if (first + n * step >= count) break;
        if (forward > 0) send(first + n * step + forward, states);
        KILN_UNROLL
        for (int d = 0; d < S::depth; ++d) states[d] = reducer.merge(states[d], bits[n * S::depth + d].as(states[d]));
      }
    }
  }
};

}  // namespace kiln::device
