// The reducer of row_at(). It copies the row's values to where each element can read any of them.
#pragma once

#include "templates/bounds_check.h"
#include "templates/rows/team.h"

// @when row_at
namespace kiln::device {

// What a body gives row_at() beside its own arguments. Nth counts the body's lookups, and Argument names it in a fault.
template <int Nth, Bounds Mode, int Argument>
struct RowLookup {
  i64 position;
};

// A bad column that is yet to be reported. A branch would keep a chunk's elements from sharing what they load.
template <class Position>
struct BadColumn {
  int site = -1;  // Twice its argument, and 1 more if it is signed.
  u64 column = 0;
  Position position = 0;

  template <class Column>
  KILN_FN void note(bool is_bad, int argument, Column its_column, Position its_position) {
    const bool takes = is_bad & (site < 0);
    site = takes ? 2 * argument + is_signed<Column> : site;
    column = takes ? u64(its_column) : column;
    position = takes ? its_position : position;
  }

  KILN_FN void report(const FaultSink& sink, i64 length) const {
    if (site >= 0) report_fault(sink, site / 2, column, 0, length, i64(position), site % 2 != 0);
  }
};

template <int Nth, class T>
struct RowCopy {
  static_assert(sizeof(T) <= looked_up_bytes, "row_at() takes a value of 8 bytes at most");
  using Value = T;
  using State = T*;
  enum : bool { prefers_groups = true };

  // A row that is held is in shared memory, and any other in scratch.
  template <class S, class Place>
  static KILN_FN T* memory_for(const Place& place) {
    static_assert(S::depth == 1);
    if constexpr (S::held) {
      __shared__ __align__(8) u8 rows[Team<S>::teams][S::batch * sizeof(T)];
      return reinterpret_cast<T*>(rows[Team<S>::index()]);
    } else {
      static_assert(Team<S>::teams == 1);
      const u64 row = u64(Nth) * place.rows() + place.row(0);
      return reinterpret_cast<T*>(static_cast<u8*>(place.args.partials) + row * place.room() * looked_up_bytes);
    }
  }

  KILN_FN State identity() const { return nullptr; }
  template <int Count, class At>
  KILN_FN State add(State row, const T (&values)[Count], const At& at) const {
    KILN_UNROLL
    for (int n = 0; n < Count; ++n) row[at(n)] = values[n];
    return row;
  }
  KILN_FN const T* result(State row, i64 /*length*/) const { return row; }
};

}  // namespace kiln::device
// @end
