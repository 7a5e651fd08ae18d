// The part of a row's order that a search has yet to look into, and how it is cut into bins.
#pragma once

#include "templates/types.h"

// @when Selection
namespace kiln::device {

// The keys from `high` down to `low`. Where those are one, a ranking goes on to the columns from `first` to `last`.
template <class Key, class Index>
struct Bracket {
  Key high, low;
  Index first, last;
  Key gap = 0;  // So many keys around zero share the bin of the first of them.

  // Nearly all keys between floats of both signs are those of tiny ones. So the bins cover six octaves on each side.
  template <bool HasExponent>
  KILN_FN void open(Key from, Key least) {
    high = from, low = least, gap = 0;
    if (!HasExponent || high <= zero + octaves || low >= zero) return;
    gap = 2 * (high - zero - octaves);
    if (low < ~high) low = ~high;
  }

  KILN_FN bool is_of_columns() const { return high == low; }
  KILN_FN bool reaches(Key key, Index column) const { return (key > low) | ((key == low) & (column <= last)); }
  KILN_FN bool is_past(Key key, Index column) const { return (key > high) | ((key == high) & (column < first)); }
  KILN_FN u32 shift_for(u32 bins) const {
    const u64 span = is_of_columns() ? u64(last - first) : u64(distance_to(low));
    return span < bins ? 0 : 64 - __clzll(i64(span / bins));
  }
  KILN_FN u32 bin_of(Key key, u32 shift) const { return u32(distance_to(key) >> shift); }
  KILN_FN u32 bin_of_column(Index column, u32 shift) const { return u32((column - first) >> shift); }

  KILN_FN void narrow(u32 bin, u32 shift) {
    const u64 ahead = u64(bin) << shift, end = ahead + ((u64(1) << shift) - 1);
    if (is_of_columns()) {
      if (last - first > end) last = first + Index(end);
      first += Index(ahead);
    } else {
      if (distance_to(low) > end) low = high - Key(end) - (end < octaves ? 0 : gap);
      high -= Key(ahead) + (ahead <= octaves ? 0 : gap);
      gap = 0;
    }
  }

 private:
  enum : Key {
    zero = Key(1) << (8 * sizeof(Key) - 1),
    octaves = Key(6) << (sizeof(Key) == 4 ? 23 : 52),
  };

  KILN_FN Key distance_to(Key key) const {
    const Key whole = high - key, past_gap = (whole > octaves + gap ? whole : octaves + gap) - gap;
    return whole < past_gap ? whole : past_gap;
  }
};

}  // namespace kiln::device
// @end
