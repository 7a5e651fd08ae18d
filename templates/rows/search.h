// Finds where the weights of a row's largest elements reach a total. Each round sorts a bracket of keys into bins, and
// goes on with one bin. Once the bracket's elements fit in shared memory, the row is not read again. Weights are added
// as integers, so their order doesn't show. The team is a whole block, or a cluster.
#pragma once

#include "templates/rows/bracket.h"
#include "templates/rows/extent.h"
#include "templates/rows/tally.h"

// @when Selection
namespace kiln::device {

template <class S, class Goal>
class Narrowing {
  static_assert(S::lanes == S::threads && S::depth == 1);
  using Key = typename Goal::Key;
  using Comparable = typename Goal::Comparable;
  using Weight = typename Goal::Weight;
  using Index = typename S::Index;
  using Sum = Fold<Combine::sum, u64>;
  enum : u32 {
    bins = S::threads < 256 ? S::threads : 256,
    capacity = S::threads >= 128 || Goal::capacity > 256 ? most_ranks : 256,
  };
  using Kept = Candidates<Key, capacity>;
  enum : bool { can_overflow = !S::held || S::batch > capacity };
  enum : u64 { one = u64(1) << 32 };

 public:
  KILN_FN Narrowing(Team<S>& team, const typename Selection<Goal>::State& own, Index length)
      : is_empty_(length == 0), is_long_(can_overflow && length > capacity) {
    const auto row = Extent<S, Goal>::of_row(team, own);
    has_one_total = Goal::ranks || (own.total_zeros & row.total) == 0;
    least_ = row.least;
    bracket_ = {row.largest, row.guess, 0, Index(length - 1)};
    if (row.guess <= least_) bracket_.template open<Goal::has_exponent>(row.largest, least_);
    if constexpr (Goal::ranks) {
      needed_ = Goal::wanted * one;
      if (row.largest == least_ && length > Goal::wanted) bracket_.last = Goal::wanted - 1;
    } else {
      const double total = from_order_key<double>(row.total);
      quanta_ = Quanta::of(total);
      needed_ = quanta_.in(total);
      if (!(total <= 0x1.fffffffffffffp1023)) bracket_.high = least_;
      is_over_ = total <= 0 || bracket_.high == least_;
    }
    is_over_ |= is_empty_;
    is_crowded_ = is_long_ && row.guess <= least_ && row.largest > least_;
  }

  bool has_one_total;

  // `sweep` hands each of this thread's elements to a reducer.
  template <class Sweep>
  KILN_FN typename Goal::Result run(const Sweep& sweep) {
    // No row takes so many rounds, unless its values change from sweep to sweep.
    KILN_NO_UNROLL
    for (u32 round = 0; !is_over_ && round < 40; ++round) {
      start(round);
      const bool collects = !are_kept_ && !is_crowded_;
      if (collects) sweep(Collecting{*this});
      if constexpr (can_overflow) {
        if (is_crowded_) sweep(Tallying{*this});
      }
      // What a ranking collects may be few enough as it is.
      const bool tallies = !Goal::ranks || !collects;
      if (tallies && !is_crowded_) tally_candidates();
      Team<S>::wait_for_all();
      if (collects) count_candidates();
      if (tallies && (are_kept_ || !collects)) narrow();
    }
    if constexpr (Goal::ranks) {
      return Goal::template sort<S>(is_empty_ ? 0 : combine<Combine::amin>(gather(KeepLeader{}), u32(Goal::capacity)));
    } else {
      __syncthreads();
      return is_empty_ ? Goal::key_of(Goal::comparable(0)) : bracket_.high;
    }
  }

 private:
  KILN_FN Tally<bins>& tally() const { return *tally_; }

  // It holds for all that is in the bracket, and for any NaN. A ranking also keeps the elements that it is past.
  KILN_FN bool is_near(Comparable value) const {
    return !(value < Goal::at_key(bracket_.low)) & (Goal::ranks || !(value > Goal::at_key(bracket_.high)));
  }
  KILN_FN bool is_wanted(Key key, u64 payload) const {
    return Goal::ranks ? bracket_.reaches(key, Index(payload)) : (key >= bracket_.low) & (key <= bracket_.high);
  }

  // Keeps the elements of the bracket, while there is room.
  struct Collecting {
    using Value = Weighed;
    using State = u32;  // The last place that this thread drew.
    enum : bool { prefers_groups = true };
    const Narrowing& search;

    template <int Count, class At>
    KILN_FN State add(State place, const Value (&values)[Count], const At& at) const {
      bool is_any_near = false;
      KILN_UNROLL
      for (const Value& value : values) is_any_near |= search.is_near(Goal::of(value));
      if (!is_any_near) return place;
      KILN_UNROLL
      for (int n = 0; n < Count; ++n) {
        const Key key = Goal::key_of(Goal::of(values[n]));
        const u64 payload = Goal::ranks ? u64(at(n)) : values[n].weight.as(u64{});
        if ((place >= capacity) | !search.is_wanted(key, payload) | !(values[n].weight.as(Weight{}) > 0)) continue;
        place = atomicAdd(&search.tally().candidates, 1U);
        if (place < capacity) Kept::shared().key[place] = key, Kept::shared().payload[place] = payload;
      }
      return place;
    }
  };

  // Adds the weights of a crowded bracket to its bins.
  struct Tallying {
    using Value = Weighed;
    struct State {};
    enum : bool { prefers_groups = true };
    const Narrowing& search;

    template <int Count, class At>
    KILN_FN State add(State state, const Value (&values)[Count], const At& at) const {
      u32 places[Count];
      u64 weights[Count];
      KILN_UNROLL
      for (int n = 0; n < Count; ++n) {
        const Key key = Goal::key_of(Goal::of(values[n]));
        const u64 payload = Goal::ranks ? u64(at(n)) : values[n].weight.as(u64{});
        search.weigh(key, payload, places[n], weights[n]);
      }
      search.tally().add(places, weights);
      return state;
    }
  };

  static KILN_FN Weight weight_in(u64 payload) { return bit_cast<Weight>(Unsigned<sizeof(Weight)>(payload)); }

  // What is outside the bracket adds nothing, each lane to a bin of its own, so there is no branch.
  KILN_FN void weigh(Key key, u64 payload, u32& bin, u64& weight) const {
    const bool is_inside = is_wanted(key, payload) & !(Goal::ranks && bracket_.is_past(key, Index(payload)));
    const bool by_column = Goal::ranks && bracket_.is_of_columns();
    bin = by_column ? bracket_.bin_of_column(Index(payload), shift_) : bracket_.bin_of(key, shift_);
    bin = is_inside ? bin : threadIdx.x % 32;
    weight = Goal::ranks ? u64(is_inside) * one : quanta_.in(weight_in(payload), is_inside);
  }

  KILN_FN void start(u32 round) {
    tally_ = &Tally<bins>::shared(round);
    shift_ = bracket_.shift_for(bins);
    if (threadIdx.x < bins) tally().halves[0][threadIdx.x] = tally().halves[1][threadIdx.x] = 0;
    if (threadIdx.x == 0) tally().candidates = tally().gathered = 0, tally().found_bin = bins;
    __syncthreads();
  }

  KILN_FN void tally_candidates() {
    if (!are_kept_) __syncthreads(), own_count_ = tally().candidates;
    KILN_NO_UNROLL
    for (u32 n = threadIdx.x; n < own_count_ && n < capacity; n += S::threads) {
      u32 bin[1];
      u64 weight[1];
      weigh(Kept::shared().key[n], Kept::shared().payload[n], bin[0], weight[0]);
      tally().add(bin, weight);
    }
  }

  KILN_FN void count_candidates() {
    own_count_ = tally().candidates;
    others_count_ = Team<S>::in_block(&tally(), threadIdx.x % S::cluster)->candidates;
    are_kept_ = Warp::merge_in_warp<S::cluster>(Fold<Combine::amax, u32>{}, others_count_) <= capacity;
    has_overflowed_ |= is_crowded_ = can_overflow && !are_kept_;
    if constexpr (Goal::ranks) {
      const u32 all = Warp::merge_in_warp<S::cluster>(Fold<Combine::sum, u32>{}, others_count_);
      is_over_ = all <= Goal::capacity && (all >= Goal::wanted || bracket_.low == least_);
    }
  }

  KILN_FN void narrow() {
    find_bin();
    if (tally().found_bin == bins) return go_below(tally().before_found);
    needed_ -= tally().before_found;
    bracket_.narrow(tally().found_bin, shift_);
    if constexpr (Goal::ranks) {
      const u64 leaders = Goal::wanted * one - needed_ + tally().in_found;
      is_over_ = are_kept_ && leaders <= Goal::capacity * one;
      is_crowded_ &= leaders > capacity * one;
    } else {
      is_over_ = bracket_.is_of_columns();
      is_crowded_ &= has_overflowed_;
      if (are_kept_ && !is_over_) finish_if_few();
    }
  }

  // Notes in the tally which bin reaches the weight that is needed, if any, and the weight before it.
  KILN_FN void find_bin() const {
    __shared__ u64 of_warps[bins / 32];
    u64 weight = 0, before[1], of_warp[1];
    if (threadIdx.x < bins) {
      KILN_UNROLL
      for (u32 block = 0; block < S::cluster; ++block)
        weight += Team<S>::in_block(&tally(), block)->weight_in(threadIdx.x);
      before[0] = weight;
      Warp{}.scan(Sum{}, before, of_warp);
      if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = of_warp[0];
    }
    __syncthreads();
    if (threadIdx.x < bins) {
      KILN_UNROLL
      for (u32 warp = 0; warp + 1 < bins / 32; ++warp) before[0] += warp < threadIdx.x / 32 ? of_warps[warp] : 0;
      const u64 through = before[0] + weight;
      if (before[0] < needed_ && needed_ <= through)
        tally().found_bin = threadIdx.x, tally().before_found = before[0], tally().in_found = weight;
      if (threadIdx.x == bins - 1 && through < needed_) tally().before_found = through;
    }
    __syncthreads();
  }

  // The bracket has too little weight.
  KILN_FN void go_below(u64 its_weight) {
    needed_ -= its_weight;
    bracket_.template open<Goal::has_exponent>(bracket_.low == least_ ? least_ : bracket_.low - 1, least_);
    are_kept_ = false;
    is_crowded_ = is_long_;
    is_over_ = !Goal::ranks && bracket_.is_of_columns();
  }

  struct KeepLeader {
    KILN_FN void operator()(u32 place, Key key, u64 column) const {
      Goal::Leaders::at(place) = Goal::Entry::of(key, Index(column));
    }
  };
  struct KeepFew {
    const Narrowing& search;
    KILN_FN void operator()(u32 place, Key key, u64 weight) const {
      Few::shared().key[place] = key, Few::shared().payload[place] = search.quanta_.in(weight_in(weight));
    }
  };
  using Few = Candidates<Key, 32>;

  // Takes the candidates that are still wanted from all of the team's blocks. Returns how many there are.
  template <class Keep>
  KILN_FN u32 gather(const Keep& keep) const {
    const Kept& kept = *Team<S>::in_block(&Kept::shared(), threadIdx.x % S::cluster);
    for (u32 n = threadIdx.x / S::cluster; n < others_count_ && n < capacity; n += S::threads / S::cluster) {
      const Key key = kept.key[n];
      const u64 payload = kept.payload[n];
      if (!is_wanted(key, payload)) continue;
      const u32 place = atomicAdd(&tally().gathered, 1U);
      if (place < Goal::capacity) keep(place, key, payload);
    }
    __syncthreads();
    return tally().gathered;
  }

  // Each lane takes one of them, and sums the weights down to it.
  KILN_FN void finish_if_few() {
    const u32 count = gather(KeepFew{*this});
    if (count > 32) return;
    const Few& few = Few::shared();
    const Key own = threadIdx.x % 32 < count ? few.key[threadIdx.x % 32] : 0;
    u64 reached = 0;
    KILN_NO_UNROLL
    for (u32 n = 0; n < count; ++n) reached += few.key[n] >= own ? few.payload[n] : 0;
    bracket_.high = largest_in_warp(reached >= needed_ ? own : 0);
    is_over_ = true;
  }

  Bracket<Key, Index> bracket_;
  Key least_;
  u64 needed_;
  Quanta quanta_;
  Tally<bins>* tally_ = &Tally<bins>::shared(0);
  u32 shift_ = 0;
  bool is_empty_, is_long_;
  bool is_over_ = false;
  bool are_kept_ = false;  // Whether the candidates are all of the bracket's elements.
  bool is_crowded_;        // Whether those are likely too many to keep.
  bool has_overflowed_ = false;
  u32 own_count_ = 0, others_count_ = 0;  // Of candidates. Each thread has that of one of the team's blocks.
};

// Stands in for a search where a ranking has room for the whole row.
template <class S, class Goal>
struct RankingAll {
  using Value = Weighed;
  struct State {};
  enum : bool { prefers_groups = true, has_one_total = true };
  u32 length;

  KILN_FN RankingAll(Team<S>& /*team*/, const typename Selection<Goal>::State& /*own*/, u64 length) : length(length) {}
  template <int Count, class At>
  KILN_FN State add(State state, const Value (&values)[Count], const At& at) const {
    KILN_UNROLL
    for (int n = 0; n < Count; ++n)
      Goal::Leaders::at(u32(at(n))) = Goal::Entry::of(Goal::key_of(Goal::of(values[n])), at(n));
    return state;
  }
  template <class Sweep>
  KILN_FN typename Goal::Result run(const Sweep& sweep) const {
    sweep(*this);
    return Goal::template sort<S>(length);
  }
};

template <class S, class Goal>
using Search = If<Goal::ranks && S::held && S::batch <= int(Goal::capacity), RankingAll<S, Goal>, Narrowing<S, Goal>>;

}  // namespace kiln::device
// @end
