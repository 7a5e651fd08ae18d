// A gather along the innermost dimension. A block puts one row of the source in shared memory, where random reads are
// cheap, and serves up to Segment of that row's indices from there.
#pragma once

#include "templates/schedules/indexing.h"

namespace kiln::device {

template <class Index, int Threads, int Batch, int RowBytes, int Segment>
struct StagedGather {};

template <class X, class Out, class Index, int Threads, int Batch, int RowBytes, int Segment, class Arguments,
          class... Ins>
KILN_FN void run_staged_gather(StagedGather<Index, Threads, Batch, RowBytes, Segment> /*schedule*/,
                               const Arguments& args, List<Ins...> /*inputs*/) {
  using T = typename Out::Stored;
  using Given = typename X::Op::Stored;
  __shared__ __align__(16) u8 shared[RowBytes];
  T* row = reinterpret_cast<T*>(shared);

  const auto& space = args.space;
  const auto length = Index(space.size[0].size);
  const auto segments = u32((length + Segment - 1) / Segment);
  const auto start = locate(space, Index(blockIdx.x / segments) * length);
  const Index begin = Index(blockIdx.x % segments) * Segment;
  const Index end = begin + Segment < length ? begin + Segment : length;
  const auto offset = [&](int slot, Index column) {
    return to_signed(start.offset[slot] + column * Index(space.operand[slot].stride[0]));
  };

  Given given[Batch];
  const auto load_indices = [&](Index first) {
    KILN_UNROLL
    for (int b = 0; b < Batch; ++b) {
      const Index column = first + b * Threads;
      if (column < end)
        given[b] = static_cast<const Given*>(space.operand[X::Op::slot].data)[offset(X::Op::slot, column)];
    }
  };
  load_indices(begin + threadIdx.x);

  const auto size = u32(args.index.target.size);
  KILN_NO_UNROLL
  for (u32 first = threadIdx.x; first < size; first += Batch * Threads) {
    Fragments<1, Ins...> source[Batch];
    KILN_UNROLL
    for (int b = 0; b < Batch; ++b) {
      // Without a branch, so that the loads are in flight together.
      const Index j = first + b * Threads < size ? first + b * Threads : first;
      (source[b].template of<Ins>().load(
           one_element(static_cast<typename Ins::Stored*>(space.operand[Ins::slot].data),
                       to_signed(start.offset[Ins::slot] + offset_of_index(args.index, Ins::slot, j)))),
       ...);
    }
    KILN_UNROLL
    for (int b = 0; b < Batch; ++b) {
      typename Out::Value value{};
      args.body(args.faults, source[b].template of<Ins>().argument(0)..., value);
      if (first + b * Threads < size) row[first + b * Threads] = convert<T>(value);
    }
  }
  __syncthreads();

  KILN_NO_UNROLL
  for (Index first = begin + threadIdx.x; first < end; first += Batch * Threads) {
    Index bad_column = end;
    Given bad_index{};
    KILN_UNROLL
    for (int b = 0; b < Batch; ++b) {
      const Index column = first + b * Threads;
      if (column >= end) continue;
      const CheckedIndex index = X::template follow<Index>(args, given[b]);
      if (index.fault) bad_column = column, bad_index = given[b];
      static_cast<T*>(space.operand[Out::slot].data)[offset(Out::slot, column)] =
          index.usable ? row[u32(index.value)] : T{};
    }
    if (bad_column < end) X::report(args, bad_index, offset(X::position_slot, bad_column));
    load_indices(first + Batch * Threads);
  }
}

}  // namespace kiln::device
