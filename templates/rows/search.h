// Finds where the weights of a row's largest elements reach a total. Each round sorts a bracket of keys into bins, and
// goes on with one bin. Once the bracket's elements fit in shared memory, the row is not read again. Weights are added
// as integers, so their order doesn't show. The team is a whole block, or a cluster.
#pragma once

#include "templates/rows/reducers.h"
#include "templates/rows/selection.h"

// @when Selection
namespace kiln::device {

// The keys from `high` down to `low`. Where those are one, a ranking goes on to the columns from `first` to `last`.
template <class Key, class Index>
struct Bracket {
  Key high, low;
  Index first, last;

  KILN_FN bool is_of_columns() const { return high == low; }
  KILN_FN bool reaches(Key key, Index column) const { return key > low || (key == low && column <= last); }
  KILN_FN bool is_past(Key key, Index column) const { return key > high || (key == high && column < first); }
  KILN_FN u32 bin_of(Key key, Index column, u32 shift) const {
    return is_of_columns() ? u32((column - first) >> shift) : u32((high - key) >> shift);
  }
  KILN_FN u32 shift_for(u32 bins) const {
    const u64 span = is_of_columns() ? u64(last - first) : u64(high - low);
    return span < bins ? 0 : 64 - __clzll(i64(span / bins));
  }
  KILN_FN void narrow(u32 bin, u32 shift) {
    const u64 ahead = u64(bin) << shift, span = (u64(1) << shift) - 1;
    if (is_of_columns()) {
      first += Index(ahead);
      if (last - first > span) last = first + Index(span);
    } else {
      high -= Key(ahead);
      if (high - low > span) low = high - Key(span);
    }
  }
};

template <u32 Bins>
struct Tally {
  u64 bins[Bins];
  u32 candidates;
  u32 found_bin;
  u64 before_found, in_found;

  // Shared memory adds only 32 bits at once. A bin that is far past any total stays there.
  KILN_FN void add(u32 bin, u64 weight) {
    u32* const halves = reinterpret_cast<u32*>(bins + bin);
    u32 high = u32(weight >> 32);
    if (u32(weight) != 0 && atomicAdd(halves, u32(weight)) > ~u32(weight)) ++high;
    if (high != 0 && atomicAdd(halves + 1, high) > 1U << 30) atomicAdd(halves + 1, 0 - high);
  }
};

// A block's searches take turns with these.
template <u32 Bins>
KILN_FN Tally<Bins>& shared_tally(u32 round) {
  __shared__ Tally<Bins> tallies[2];
  return tallies[round % 2];
}
template <class Key, u32 Capacity>
struct Candidates {
  u64 payload[Capacity];  // A weight, or for a ranking a column.
  Key key[Capacity];

  static KILN_FN Candidates& shared() {
    __shared__ Candidates candidates;
    return candidates;
  }
};

template <int Threads>
struct OneBlock {
  enum : int { threads = Threads, lanes = Threads, cluster = 1 };
  enum : bool { across = false };
};

template <class S, class Goal>
class Search {
  static_assert(S::lanes == S::threads && S::depth == 1);
  using Key = typename Goal::Key;
  using Index = typename S::Index;
  using Sum = Fold<Combine::sum, u64>;
  enum : u32 {
    bins = S::threads,
    capacity = S::threads >= 128 || Goal::capacity > 256 ? most_ranks : 256,
  };
  using Kept = Candidates<Key, capacity>;
  enum : u64 { one = u64(1) << 32 };

 public:
  // As a reducer, it takes the elements of a sweep.
  using Value = Weighed;
  struct State {};
  enum : bool { prefers_groups = S::held };

  // Few elements are in the bracket, so the lanes of a warp take their first ones together, and then their second.
  template <int Count, class At>
  KILN_FN State add(State state, const Value (&values)[Count], const At& at) const {
    u32 left = 0;
    KILN_UNROLL
    for (int n = 0; n < Count; ++n) {
      const auto key = Key(values[n].key);
      if (key >= bracket_.low && (Goal::ranks || key <= bracket_.high)) left |= 1U << n;
    }
    KILN_NO_UNROLL
    for (; left != 0; left &= left - 1) {
      const int chosen = __ffs(int(left)) - 1;
      auto key = Key(values[0].key);
      auto weight = typename Goal::Weight(values[0].weight);
      KILN_UNROLL
      for (int n = 1; n < Count; ++n) {
        key = n == chosen ? Key(values[n].key) : key;
        weight = n == chosen ? typename Goal::Weight(values[n].weight) : weight;
      }
      consider(key, Goal::ranks ? u64(at(chosen)) : in_quanta(double(weight)));
    }
    return state;
  }

  // `own` is what this thread met in the first pass.
  KILN_FN Search(Team<S>& team, const typename Selection<Goal>::State& own, Index length) {
    const Extent row = team.merge(Widest{}, Extent{own.largest, own.least, guess_in_warp(own), own.largest_total});
    has_one_total = Goal::ranks || own.least_total > own.largest_total || own.least_total == row.total;
    least_ = row.least;
    Key guess = row.guess;
    if constexpr (!Goal::counts) {
      // Bins over all keys would each hold a power of two.
      constexpr Key eight_octaves = Key(8) << (sizeof(Key) == 4 ? 23 : 52);
      guess = Goal::has_exponent && row.largest > eight_octaves ? row.largest - eight_octaves : 0;
    }
    bracket_ = {row.largest, guess > least_ ? guess : least_, 0, Index(length - 1)};
    if constexpr (Goal::ranks) {
      needed_ = Goal::wanted * one;
    } else {
      const double total = from_order_key<double>(row.total);
      quanta_ = 0x1p40 / bit_cast<double>(bit_cast<u64>(total) & 0x7ff0000000000000);
      needed_ = in_quanta(total);
      if (!(total <= 0x1.fffffffffffffp1023)) bracket_.high = least_;
      is_over = total <= 0 || bracket_.high == least_;
    }
    is_over |= length == 0;
  }

  bool has_one_total;
  bool is_over = false;

  // Returns whether the round needs a sweep.
  KILN_FN bool start_round() {
    shift_ = bracket_.shift_for(bins);
    tally().bins[threadIdx.x] = 0;
    if (threadIdx.x == 0) tally().candidates = 0, tally().found_bin = bins;
    __syncthreads();
    if (!are_kept_) return true;
    for (u32 n = threadIdx.x; n < own_count_; n += S::threads) weigh(Kept::shared().key[n], Kept::shared().payload[n]);
    return false;
  }

  KILN_FN void end_round() {
    Team<S>::wait_for_all();
    if (!are_kept_) count_candidates();
    if (!is_over) narrow();
    // No row takes so many rounds, unless its values change from sweep to sweep.
    is_over |= ++round_ == 40;
  }

  KILN_FN typename Goal::Result result() const {
    __syncthreads();
    if constexpr (Goal::ranks) {
      const u32 count = gather_leaders();
      Goal::Leaders::template sort<S::threads>(count);
      const u32 ranked = count < Goal::wanted ? count : u32(Goal::wanted);
      return {ranked > 0 ? Goal::Leaders::at(ranked - 1).key : Key(0), ranked};
    } else {
      return bracket_.high;
    }
  }

 private:
  struct Extent {
    Key largest, least, guess;
    u64 total;
  };
  struct Widest {
    enum : bool { is_symmetric = true };
    KILN_FN Extent merge(Extent a, Extent b) const {
      return {combine<Combine::amax>(a.largest, b.largest), combine<Combine::amin>(a.least, b.least),
              combine<Combine::amin>(a.guess, b.guess),
              Goal::ranks ? a.total : combine<Combine::amax>(a.total, b.total)};
    }
  };

  // Down to this key, the largest elements of a warp's lanes make up its share of the total. A wrong guess costs a
  // round.
  static KILN_FN Key guess_in_warp(const typename Selection<Goal>::State& own) {
    if constexpr (!Goal::counts) return 0;
    float reached = own.weight;
    KILN_UNROLL
    for (u32 other = 1; other < 32; ++other) {
      const Key key = value_of_partner(own.largest, other);
      const float weight = Goal::ranks ? 1 : value_of_partner(own.weight, other);
      if (key >= own.largest) reached += weight;
    }
    const auto share = float(from_order_key<double>(own.largest_total)) * (32.0F / (S::lanes * S::cluster));
    return Team<S>::template merge_in_warp<32>(Fold<Combine::amax, Key>{}, reached >= share ? own.largest : Key(0));
  }

  KILN_FN Tally<bins>& tally() const { return shared_tally<bins>(round_); }

  // The total is from 2^40 to 2^41 of them.
  KILN_FN u64 in_quanta(double weight) const {
    const double scaled = weight * quanta_;
    return weight > 0 ? u64(scaled < 0x1p41 ? ::ceil(scaled) : 0x1p41) : 0;
  }

  // A ranking also keeps the elements that it is past.
  KILN_FN void consider(Key key, u64 payload) const {
    if (Goal::ranks ? !bracket_.reaches(key, Index(payload)) : payload == 0) return;
    const u32 place = atomicAdd(&tally().candidates, 1U);
    if (place < capacity) Kept::shared().key[place] = key, Kept::shared().payload[place] = payload;
    weigh(key, payload);
  }

  KILN_FN void weigh(Key key, u64 payload) const {
    const Index column = Goal::ranks ? Index(payload) : 0;
    if (bracket_.reaches(key, column) && !bracket_.is_past(key, column))
      tally().add(bracket_.bin_of(key, column, shift_), Goal::ranks ? u64(one) : payload);
  }

  KILN_FN void count_candidates() {
    own_count_ = tally().candidates;
    others_count_ = Team<S>::in_block(&tally(), threadIdx.x % S::cluster)->candidates;
    are_kept_ = Team<S>::template merge_in_warp<S::cluster>(Fold<Combine::amax, u32>{}, others_count_) <= capacity;
    if constexpr (Goal::ranks) {
      const u64 all = Team<S>::template merge_in_warp<S::cluster>(Sum{}, u64(others_count_));
      is_over = all <= Goal::capacity && (all >= Goal::wanted || bracket_.low == least_);
    }
  }

  KILN_FN void narrow() {
    u64 weight = 0;
    KILN_UNROLL
    for (u32 block = 0; block < S::cluster; ++block)
      weight += combine<Combine::amin>(Team<S>::in_block(&tally(), block)->bins[threadIdx.x], u64(1) << 44);
    u64 before[1] = {weight}, all[1];
    block_.scan(Sum{}, before, all);
    if (before[0] < needed_ && needed_ <= before[0] + weight)
      tally().found_bin = threadIdx.x, tally().before_found = before[0], tally().in_found = weight;
    __syncthreads();
    if (tally().found_bin == bins) return go_below(all[0]);
    needed_ -= tally().before_found;
    bracket_.narrow(tally().found_bin, shift_);
    if constexpr (Goal::ranks) {
      is_over = are_kept_ && Goal::wanted * one - needed_ + tally().in_found <= Goal::capacity * one;
    } else {
      is_over = bracket_.is_of_columns();
    }
  }

  // The bracket has too little weight.
  KILN_FN void go_below(u64 its_weight) {
    needed_ -= its_weight;
    bracket_.high = bracket_.low == least_ ? least_ : bracket_.low - 1;
    bracket_.low = least_;
    are_kept_ = false;
    is_over = !Goal::ranks && bracket_.is_of_columns();
  }

  KILN_FN u32 gather_leaders() const {
    __shared__ u32 count;
    if (threadIdx.x == 0) count = 0;
    __syncthreads();
    const Kept& kept = *Team<S>::in_block(&Kept::shared(), threadIdx.x % S::cluster);
    for (u32 n = threadIdx.x / S::cluster; n < others_count_ && n < capacity; n += S::threads / S::cluster) {
      const Key key = kept.key[n];
      const auto column = Index(kept.payload[n]);
      if (!bracket_.reaches(key, column)) continue;
      Goal::Leaders::at(atomicAdd(&count, 1U) % Goal::capacity) = {Index(~column), key};
    }
    __syncthreads();
    return count < Goal::capacity ? count : u32(Goal::capacity);
  }

  Bracket<Key, Index> bracket_;
  Key least_;
  u64 needed_;
  double quanta_ = 0;  // In a weight of 1.
  u32 round_ = 0, shift_ = 0;
  bool are_kept_ = false;
  u32 own_count_ = 0, others_count_ = 0;  // Of candidates. Each thread has that of one of the team's blocks.
  Team<OneBlock<S::threads>> block_;
};

}  // namespace kiln::device
// @end
