// A row kernel that also sums values down the columns. A team takes one row after another, keeps the sums in registers,
// and leaves them as a partial row for a later kernel.
#pragma once

#include "templates/schedules/row.h"

namespace kiln::device {

template <class S, class Op>
struct SumsOf {
  typename Op::Stored sum[Op::is_per_column ? S::chunks : 1][S::width] = {};
};

template <class S, class... Ops>
class ColumnSums : SumsOf<S, Ops>... {
 public:
  // The kernel has run, and still holds what its body gave.
  template <class Kernel>
  KILN_FN void add(Kernel& kernel) {
    (add_to<Ops>(kernel), ...);
  }
  template <class Place>
  KILN_FN void store(const Place& place) const {
    (store_of<Ops>(place), ...);
  }

 private:
  template <class Op, class Kernel>
  KILN_FN void add_to(Kernel& kernel) {
    if constexpr (Op::is_per_column) {
      KILN_UNROLL
      for (int n = 0; n < S::chunks * S::depth; ++n) {
        const int c = n / S::depth, d = n % S::depth;
        if (!kernel.held_.has(c) || !kernel.place_.has_row(d)) continue;
        KILN_UNROLL
        for (int k = 0; k < S::width; ++k) {
          auto& sum = SumsOf<S, Op>::sum[c][k];
          sum += convert<typename Op::Stored>(kernel.held_.chunk[c].template of<Op>(d).result[k]);
        }
      }
    }
  }

  template <class Op, class Place>
  KILN_FN void store_of(const Place& place) const {
    if constexpr (Op::is_per_column) {
      const u32 own = blockIdx.x * Team<S>::teams + Team<S>::index();
      // Partial rows that have no team are zeros.
      for (u32 row = own; row < place.args.share.slots; row += gridDim.x * Team<S>::teams) {
        KILN_UNROLL
        for (int c = 0; c < S::chunks; ++c) {
          const typename S::Index column = (c * S::lanes + Team<S>::lane()) * S::width;
          if (column >= place.length()) break;
          const auto run = place.template run<Op>(0, column, 0);
          KILN_UNROLL
          for (int k = 0; k < S::width; ++k)
            run.data[i64(row) * i64(place.length()) + run.offset(k)] = row == own ? SumsOf<S, Op>::sum[c][k] : 0;
        }
      }
    }
  }
};

// The sums leave no registers to spare.
template <class S>
struct TestingRows : S {
  enum : bool { tests_rows = true };
};

template <class S, class R, class Arguments, class... Ops>
KILN_FN void run_rows_and_sum_columns(const Arguments& args, List<Ops...> /*operands*/) {
  ColumnSums<S, Ops...> sums;
  KILN_NO_UNROLL
  for (u32 group = blockIdx.x; group < args.space.share.groups.size; group += gridDim.x) {
    RowKernel<TestingRows<S>, Unshared, R, Unaudited, Arguments, Ops...> kernel(args, Piece{group, 0});
    kernel.template run</*HasEffects=*/true>();
    sums.add(kernel);
    // The next row uses the same shared memory.
    __syncthreads();
  }
  sums.store(decltype(place_in<S>(args.space))(args.space, Piece{0, 0}));
}

}  // namespace kiln::device
