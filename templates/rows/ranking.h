// The few elements that lead a row, sorted in the shared memory of each block that takes the row.
#pragma once

#include "templates/order.h"

// @when Ranking
namespace kiln::device {

// An element's key, and the complement of its column, so that the first of equals is the greater.
template <class Key, class Index>
struct alignas(16) Ranked {
  u64 high, low;

  static KILN_FN Ranked of(Key key, Index column) { return {key, Index(~column)}; }
  KILN_FN Key key() const { return Key(high); }
  KILN_FN Index column() const { return ~Index(low); }
  KILN_FN bool leads(Ranked other) const { return (high > other.high) | ((high == other.high) & (low > other.low)); }
};
template <>
struct Ranked<u32, u32> {
  u64 both;

  static KILN_FN Ranked of(u32 key, u32 column) { return {u64(key) << 32 | ~column}; }
  KILN_FN u32 key() const { return u32(both >> 32); }
  KILN_FN u32 column() const { return ~u32(both); }
  KILN_FN bool leads(Ranked other) const { return both > other.both; }
};

// K tells a body's rankings apart. Capacity is a power of two.
template <int K, class Entry, u32 Capacity>
struct Ranking {
  // A gap after every eighth spreads the runs that threads sort over the banks.
  static KILN_FN Entry& at(u32 place) {
    __shared__ Entry entries[Capacity + Capacity / 8];
    return entries[place + place / 8];
  }

  // The whole block calls it. What follows the first `count` entries is led by them all.
  template <u32 Threads>
  static KILN_FN void sort(u32 count) {
    for (u32 place = count + threadIdx.x; place < Capacity; place += Threads) at(place) = {};
    __syncthreads();
    if constexpr (Capacity <= Threads && Capacity <= 128) {
      sort_by_counting(count);
    } else {
      u32 size = 8;
      while (size < count) size *= 2;
      sort_bitonically<Threads>(size);
    }
  }

  // In a short row, an element can then look its place up by its column.
  template <u32 Threads>
  static KILN_FN void list_places(u32 count) {
    for (u32 place = threadIdx.x; place < count; place += Threads) listed_place(at(place).column()) = u16(place);
    __syncthreads();
  }
  static KILN_FN u16& listed_place(u64 column) {
    __shared__ u16 places[most_ranks];
    return places[column % most_ranks];
  }

  // How many entries lead that one. It has no loop, which would stay where its result is not needed.
  static KILN_FN u32 place_of(Entry entry) {
    const Entry* next = &at(0);
    u32 place = 0;
    KILN_UNROLL
    for (u32 step = Capacity / 2; step > 0; step /= 2) {
      if (next[step - 1 + (step - 1) / 8].leads(entry)) place += step, next += step + step / 8;
    }
    return place + (next->leads(entry) ? 1 : 0);
  }

 private:
  static KILN_FN void sort_by_counting(u32 count) {
    const Entry own = threadIdx.x < count ? at(threadIdx.x) : Entry{};
    u32 place = 0;
    KILN_NO_UNROLL
    for (u32 first = 0; threadIdx.x < count && first < count; first += 8) {
      const Entry* const others = &at(first);
      KILN_UNROLL
      for (u32 n = 0; n < 8; ++n) place += others[n].leads(own) ? 1 : 0;
    }
    __syncthreads();
    if (threadIdx.x < count) at(place) = own;
    __syncthreads();
  }

  // A thread takes eight entries at a time, and so three steps of the network.
  template <u32 Threads>
  static KILN_FN void sort_bitonically(u32 size) {
    take_steps<Threads, 0>(size, 1, 8);
    KILN_NO_UNROLL
    for (u32 run = 16; run <= size; run *= 2) {
      u32 widest = run / 2;
      KILN_NO_UNROLL
      for (; widest >= 4; widest /= 8) take_steps<Threads, 4>(size, widest / 4, run);
      if (widest == 2) take_steps<Threads, 2>(size, 1, run);
      if (widest == 1) take_steps<Threads, 1>(size, 1, run);
    }
  }

  // The steps from Widest down, among entries that are so far apart. With 0, it sorts runs of eight from the start.
  template <u32 Threads, u32 Widest>
  static KILN_FN void take_steps(u32 size, u32 apart, u32 run) {
    KILN_NO_UNROLL
    for (u32 group = threadIdx.x; group < size / 8; group += Threads) {
      const u32 first = 8 * group - 7 * (group & (apart - 1));
      Entry* const entries = &at(first);
      Entry held[8];
      KILN_UNROLL
      for (u32 n = 0; n < 8; ++n) held[n] = entries[n * apart + n * apart / 8];
      if constexpr (Widest == 0) exchange<1, 2>(held, true), exchange<2, 4>(held, true);
      exchange<(Widest == 0 ? 4 : Widest), 8>(held, (first & run) == 0);
      KILN_UNROLL
      for (u32 n = 0; n < 8; ++n) entries[n * apart + n * apart / 8] = held[n];
    }
    __syncthreads();
  }

  // Runs of that length take turns in their direction.
  template <u32 Step, u32 Run>
  static KILN_FN void exchange(Entry (&held)[8], bool descends) {
    KILN_UNROLL
    for (u32 n = 0; n < 8; ++n) {
      if ((n & Step) != 0) continue;
      const Entry one = held[n], other = held[n + Step];
      const bool swaps = other.leads(one) == (descends == ((n & Run) == 0));
      held[n] = swaps ? other : one;
      held[n + Step] = swaps ? one : other;
    }
    if constexpr (Step > 1) exchange<Step / 2, Run>(held, descends);
  }
};

}  // namespace kiln::device
// @end
