// The few elements that lead a row, sorted in the shared memory of each block that takes the row.
#pragma once

#include "templates/order.h"

// @when Ranking
namespace kiln::device {

template <class Key, class Index>
struct alignas(sizeof(Key) + sizeof(Index) == 8 ? 8 : 16) Ranked {
  Index from_end;  // The complement of its column, so that the first of equals is the greater.
  Key key;

  KILN_FN bool leads(const Ranked& other) const {
    if constexpr (sizeof(Ranked) == 8) return (u64(key) << 32 | from_end) > (u64(other.key) << 32 | other.from_end);
    return key > other.key || (key == other.key && from_end > other.from_end);
  }
};

// K tells a body's rankings apart. Capacity is a power of two.
template <int K, class Entry, u32 Capacity>
struct Ranking {
  // A gap after every eighth spreads the runs that threads sort over the banks.
  static KILN_FN Entry& at(u32 place) {
    __shared__ Entry entries[Capacity + Capacity / 8];
    return entries[place + place / 8];
  }

  // The whole block calls it, after a barrier. What follows the first `count` entries is led by them all.
  template <u32 Threads>
  static KILN_FN void sort(u32 count) {
    for (u32 place = count + threadIdx.x; place < Capacity; place += Threads) at(place) = {0, 0};
    if constexpr (Capacity <= Threads && Capacity <= 128) {
      sort_by_counting(count);
    } else {
      u32 size = 8;
      while (size < count) size *= 2;
      __syncthreads();
      sort_bitonically<Threads>(size);
    }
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
    const Entry own = threadIdx.x < count ? at(threadIdx.x) : Entry{0, 0};
    u32 place = 0;
    for (u32 other = 0; threadIdx.x < count && other < count; ++other) place += at(other).leads(own) ? 1 : 0;
    __syncthreads();
    if (threadIdx.x < count) at(place) = own;
    __syncthreads();
  }

  // A thread takes eight entries at a time, and so three steps of the network.
  template <u32 Threads>
  static KILN_FN void sort_bitonically(u32 size) {
    KILN_NO_UNROLL
    for (u32 run = 2; run <= size; run *= 2) {
      KILN_NO_UNROLL
      for (u32 widest = run / 2; widest > 0; widest /= 8) {
        const u32 apart = widest < 4 ? 1 : widest / 4;
        KILN_NO_UNROLL
        for (u32 group = threadIdx.x; group < size / 8; group += Threads)
          exchange(8 * group - 7 * (group & (apart - 1)), apart, widest, run);
        __syncthreads();
      }
    }
  }

  static KILN_FN void exchange(u32 first, u32 apart, u32 widest, u32 run) {
    Entry held[8];
    KILN_UNROLL
    for (u32 n = 0; n < 8; ++n) held[n] = at(first + n * apart);
    KILN_UNROLL
    for (u32 step = 4; step > 0; step /= 2) {
      if (step * apart > widest) continue;
      KILN_UNROLL
      for (u32 n = 0; n < 8; ++n) {
        if ((n & step) != 0) continue;
        const Entry one = held[n], other = held[n + step];
        const bool swaps = other.leads(one) == (((first + n * apart) & run) == 0);
        held[n] = swaps ? other : one;
        held[n + step] = swaps ? one : other;
      }
    }
    KILN_UNROLL
    for (u32 n = 0; n < 8; ++n) at(first + n * apart) = held[n];
  }
};

}  // namespace kiln::device
// @end
