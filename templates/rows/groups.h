// Groups of consecutive columns: the reductions over each, and the outputs that have a value for each.
#pragma once

#include "templates/rows/accumulate.h"
#include "templates/rows/pass.h"

// @when InGroups Grouped
namespace kiln::device {

// A group lies within one chunk of each of some neighbouring lanes: the schedule sees to that. Or a chunk has several.
template <class S, int Size>
struct GroupLayout {
  enum : int {
    threads = S::threads,
    lanes = Size <= S::width             ? 1
            : Size / S::width < S::lanes ? Size / S::width
                                         : S::lanes,
    cluster = 1,
    depth = S::depth,
    in_chunk = Size < S::width ? Size : S::width,
  };
  enum : bool { across = false };
};

// All of the block's threads call its functions together. Kernel is a RowKernel.
template <class S, int Size, class Kernel>
struct Groups {
  using G = GroupLayout<S, Size>;
  using Index = typename S::Index;
  Kernel& kernel;

  // Leaves each element the result of reduction K over its group.
  template <int K, class Reducer, class Batch>
  KILN_FN void reduce_each(const Reducer& reducer, Batch& batch) const {
    using Value = typename Reducer::Value;
    KILN_UNROLL
    for (int n = 0; n < S::chunks * S::depth; ++n) {
      const int c = n / S::depth, d = n % S::depth;
      if (d == 0) batch.reload(kernel.place_, c);
      KILN_UNROLL
      for (int first = 0; first < S::width; first += G::in_chunk) {
        const Index column = batch.first + c * Kernel::step + first, within = column % Size;
        typename Reducer::State state = reducer.identity();
        if (batch.has(c)) {
          Value values[G::in_chunk] = {};
          KILN_UNROLL
          for (int k = 0; k < G::in_chunk; ++k)
            kernel.template run_body<K>(batch.chunk[c], d, first + k, Effects::held_back, KeepValue<Value>{values + k});
          state = reducer.add(state, values, [=](int k) { return Index(within + k); });
        }
        const Index left = kernel.place_.length() - (column - within);
        const auto result = reducer.result(merged(reducer, state), i64(left < Size ? left : Index(Size)));
        KILN_UNROLL
        for (int k = 0; k < G::in_chunk; ++k)
          batch.chunk[c].running_totals[d][first + k][Kernel::Passes::scans_before(K)].set(result);
      }
    }
  }

  // A group's first element stores its output, and the others check that they agree.
  template <class Op, class Batch>
  KILN_FN void store(Batch& batch) const {
    using Bits = Words<sizeof(typename Op::Value)>;
    KILN_UNROLL
    for (int n = 0; n < S::chunks * S::depth; ++n) {
      const int c = n / S::depth, d = n % S::depth;
      const bool is_real = batch.has(c) && kernel.place_.has_row(d);
      const auto& results = batch.chunk[c].template of<Op>(d).result;
      KILN_UNROLL
      for (int first = 0; first < S::width; first += G::in_chunk) {
        Bits own{};
        if (is_real) own.set(results[first]);
        const Bits leading = of_first_lane(own);
        if (!is_real) continue;
        u32 differences = 0;
        KILN_UNROLL
        for (int k = 0; k < G::in_chunk * Bits::count; ++k) {
          own.set(results[first + k / Bits::count]);
          differences |= own.word[k % Bits::count] ^ leading.word[k % Bits::count];
        }
        if (differences != 0) kernel.varying_group_ = Op::slot;
        const Index column = batch.first + c * Kernel::step + first;
        const typename Op::Value value[1] = {results[first]};
        if (column % Size == 0) device::store<Op>(kernel.place_.template run<Op>(d, column, 0), value);
      }
    }
  }

 private:
  template <class Reducer, class State>
  KILN_FN State merged(const Reducer& reducer, const State& state) const {
    Team<G> team{kernel.team_.turn};
    const State all = team.merge(reducer, state);
    kernel.team_.turn = team.turn;
    return all;
  }

  struct First {
    enum : bool { is_symmetric = false };
    template <class State>
    KILN_FN State merge(State first, State /*second*/) const {
      return first;
    }
  };

  template <class Bits>
  KILN_FN Bits of_first_lane(Bits bits) const {
    if constexpr (G::lanes == 1 || G::lanes > 32) return merged(First{}, bits);
    KILN_UNROLL
    for (u32& word : bits.word) word = __shfl_sync(~0U, word, int(threadIdx.x % 32 / G::lanes * G::lanes));
    return bits;
  }
};

}  // namespace kiln::device
// @end
