// The threads that share a row, and how they merge and scan their values. The order is fixed, so results repeat.
#pragma once

#include "templates/types.h"

namespace kiln::device {

// Any value as plain words, which can be shuffled, shared and left unset.
template <int Bytes>
struct Words {
  enum : int { count = (Bytes + 3) / 4 };
  u32 word[count];

  // Both go through a copy, or memory would be accessed a byte at a time.
  template <class T>
  KILN_FN void set(const T& value) {
    static_assert(sizeof(T) <= sizeof word);
    Words copy{};
    KILN_MEMCPY(copy.word, &value, sizeof(T));
    KILN_UNROLL
    for (int w = 0; w < count; ++w) word[w] = copy.word[w];
  }
  template <class T>
  KILN_FN T as(T value) const {
    Words copy;
    KILN_UNROLL
    for (int w = 0; w < count; ++w) copy.word[w] = word[w];
    KILN_MEMCPY(&value, copy.word, sizeof(T));
    return value;
  }
};

// The value of the thread whose number differs from this one's in these bits.
template <class T>
KILN_FN T value_of_partner(const T& value, u32 bits) {
  Words<sizeof(T)> words;
  words.set(value);
  KILN_UNROLL
  for (u32& word : words.word) word = __shfl_xor_sync(~0U, word, int(bits));
  return words.as(value);
}

// Whether a reducer's state has a scale that is nearly always 1, and that merging two such states keeps.
template <class Reducer, class = void>
constexpr bool has_scale = false;
template <class Reducer>
constexpr bool has_scale<Reducer, decltype(void(&Reducer::scale_of))> = true;

// Whether a reducer has a quick way to merge a warp's states, to which it is no matter if some repeat.
template <class Reducer, class = void>
constexpr bool merges_whole_warps = false;
template <class Reducer>
constexpr bool merges_whole_warps<Reducer, decltype(void(&Reducer::merge_warp))> = true;

// S::lanes threads of each of S::cluster blocks. They are neighbours, or if the schedule goes across, neighbouring
// threads belong to neighbouring teams.
template <class S>
struct Team {
  enum : u32 {
    teams = S::threads / S::lanes,
    spacing = S::across ? teams : 1,
    in_warp = spacing >= 32             ? 1
              : S::lanes < 32 / spacing ? S::lanes
                                        : 32 / spacing,
    warps = S::lanes / in_warp,
  };

  // Exchanges take turns with two buffers, so each needs only one barrier.
  u32 turn = 0;

  static KILN_FN u32 index() { return S::across ? threadIdx.x % teams : threadIdx.x / S::lanes; }
  static KILN_FN u32 lane_in_block() { return S::across ? threadIdx.x / teams : threadIdx.x % S::lanes; }
  static KILN_FN u32 lane() { return blockIdx.x % S::cluster * S::lanes + lane_in_block(); }

  // Every lane gets the same bits.
  template <class Reducer, class State>
  KILN_FN State merge(const Reducer& reducer, State state) {
    state = merge_in_warp<in_warp>(reducer, state);
    if constexpr (warps > 1) {
      auto* slot = next_buffer<sizeof(State), warps * teams + 1>();
      if (lane_in_block() % in_warp == 0) slot[place_of(lane_in_block() / in_warp)].set(state);
      __syncthreads();
      constexpr u32 readers = warps < in_warp ? warps : in_warp;
      const u32 first = lane_in_block() % readers * (warps / readers);
      state = slot[place_of(first)].as(state);
      KILN_UNROLL
      for (u32 w = 1; w < warps / readers; ++w) state = reducer.merge(state, slot[place_of(first + w)].as(state));
      state = merge_in_warp<readers>(reducer, state);
      if constexpr (S::cluster > 1) state = merge_in_cluster(reducer, state, slot + warps * teams);
    }
    return state;
  }

  template <class Reducer, class State, int Count>
  KILN_FN void merge_each(const Reducer& reducer, State (&states)[Count]) {
    KILN_UNROLL
    for (int n = 0; n < Count; ++n) states[n] = merge(reducer, states[n]);
  }

  // @when relayed
  // Gives every lane the first one's values.
  template <class State, int Count>
  KILN_FN void broadcast(State (&states)[Count]) {
    if constexpr (S::lanes > 1) {
      auto* slot = next_buffer<sizeof(State), Count * teams>();
      KILN_UNROLL
      for (int n = 0; n < Count; ++n) {
        if (lane() == 0) slot[place_of(n)].set(states[n]);
      }
      __syncthreads();
      KILN_UNROLL
      for (int n = 0; n < Count; ++n) states[n] = slot[place_of(n)].as(states[n]);
    }
  }
  // @end

  // Replaces each value by the merge of the earlier lanes' values, and gives the merge of all.
  template <class Reducer, class State, int Count>
  KILN_FN void scan(const Reducer& reducer, State (&values)[Count], State (&totals)[Count]) {
    const u32 place = lane_in_block() % in_warp;
    KILN_UNROLL
    for (int n = 0; n < Count; ++n) {
      totals[n] = values[n];
      values[n] = reducer.identity();
      KILN_UNROLL
      for (u32 step = 1; step < in_warp; step *= 2) {
        const State other = value_of_partner(totals[n], step * spacing);
        if ((place & step) != 0) values[n] = reducer.merge(other, values[n]);
        totals[n] = reducer.merge(other, totals[n]);
      }
    }
    if constexpr (warps > 1) {
      auto* slot = next_buffer<sizeof(State), Count * warps * teams + (S::cluster > 1 ? Count : 0)>();
      const u32 warp = lane_in_block() / in_warp;
      KILN_UNROLL
      for (int n = 0; n < Count; ++n) {
        if (place == 0) slot[place_of(n * warps + warp)].set(totals[n]);
      }
      __syncthreads();
      KILN_UNROLL
      for (int n = 0; n < Count; ++n) {
        State before = reducer.identity();
        totals[n] = before;
        KILN_UNROLL
        for (u32 w = 0; w < warps; ++w) {
          if (w == warp) before = totals[n];
          totals[n] = reducer.merge(totals[n], slot[place_of(n * warps + w)].as(before));
        }
        values[n] = reducer.merge(before, values[n]);
      }
      if constexpr (S::cluster > 1) scan_in_cluster(reducer, values, totals, slot + Count * warps * teams);
    }
  }

  // Among so many neighbouring lanes of a warp.
  template <u32 Lanes, bool Unscaled = false, class Reducer, class State>
  static KILN_FN State merge_in_warp(const Reducer& reducer, State state) {
#ifdef __CUDA_ARCH__
    if constexpr (merges_whole_warps<Reducer> && in_warp == 32) return reducer.merge_warp(state);
    // One vote saves a shuffle and a branch at each step.
    if constexpr (has_scale<Reducer> && !Unscaled && Lanes > 2) {
      if (__all_sync(~0U, Reducer::scale_of(state) == 1)) return merge_in_warp<Lanes, true>(reducer, state);
    }
    // Copies of a long merge for several rows would take longer to fetch than to run.
#pragma unroll((sizeof(State) > 16 && S::depth > 1) || (has_scale <Reducer> && !Unscaled) ? 1 : 5)
#endif
    for (u32 step = 1; step < Lanes; step *= 2) {
      State other = value_of_partner(state, step * spacing);
      if constexpr (Unscaled) Reducer::scale_of(state) = Reducer::scale_of(other) = 1;
      // Where the order could show in the last bit, both lanes use the same one.
      const bool swaps = !Reducer::is_symmetric && (lane_in_block() & step) != 0;
      state = reducer.merge(swaps ? other : state, swaps ? state : other);
    }
    return state;
  }

  // A barrier for all of the team's blocks. An mbarrier is up to a tenth faster, but racecheck reports hazards across
  // it.
  static KILN_FN void wait_for_all() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
    if constexpr (S::cluster > 1) asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
#endif
    if constexpr (S::cluster == 1) __syncthreads();
  }

  // The same place in the shared memory of one of the team's blocks.
  template <class T>
  static KILN_FN T* in_block(T* own, [[maybe_unused]] u32 block) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
    if constexpr (S::cluster > 1) asm volatile("mapa.u64 %0, %0, %1;" : "+l"(own) : "r"(block));
#endif
    return own;
  }

  // A block must stay while others may still read its shared memory. A relaxed arrival would overtake those reads.
  static KILN_FN void announce_last_merge() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
    if constexpr (S::cluster > 1) asm volatile("barrier.cluster.arrive;" ::: "memory");
#endif
  }
  static KILN_FN void wait_for_last_merges() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
    if constexpr (S::cluster > 1) asm volatile("barrier.cluster.wait;" ::: "memory");
#endif
  }

 private:
  static KILN_FN u32 place_of(u32 warp) { return warp * teams + index(); }

  // States of about one size share their buffers, or a body with many reductions would run out of room.
  template <int Bytes, int Count, int Room = 4>
  KILN_FN Words<Bytes>* next_buffer() {
    if constexpr (Room < Bytes)
      return next_buffer<Bytes, Count, 2 * Room>();
    else
      return reinterpret_cast<Words<Bytes>*>(shared_words<Room / 4 * Count>(turn++ % 2));
  }
  template <int Count>
  static KILN_FN u32* shared_words(u32 which) {
    __shared__ u32 buffers[2][Count];
    return buffers[which];
  }

  template <class Reducer, class State, class Slot>
  static KILN_FN State merge_in_cluster(const Reducer& reducer, State state, Slot* slot) {
    if (threadIdx.x == 0) slot->set(state);
    wait_for_all();
    return merge_in_warp<S::cluster>(reducer, in_block(slot, threadIdx.x % S::cluster)->as(state));
  }

  // Goes on from a scan within each block.
  template <class Reducer, class State, int Count, class Slot>
  static KILN_FN void scan_in_cluster(const Reducer& reducer, State (&values)[Count], State (&totals)[Count],
                                      Slot* slot) {
    KILN_UNROLL
    for (int n = 0; n < Count; ++n) {
      if (threadIdx.x == 0) slot[n].set(totals[n]);
    }
    wait_for_all();
    const u32 block = threadIdx.x % S::cluster;
    KILN_UNROLL
    for (int n = 0; n < Count; ++n) {
      const State its = in_block(slot, block)[n].as(totals[n]);
      const State before =
          merge_in_warp<S::cluster>(reducer, block < blockIdx.x % S::cluster ? its : reducer.identity());
      values[n] = reducer.merge(before, values[n]);
      totals[n] = merge_in_warp<S::cluster>(reducer, its);
    }
  }
};

}  // namespace kiln::device
