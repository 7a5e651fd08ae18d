// Takes a block's batch through shared memory, where it is contiguous but its rows are too odd for aligned vectors.
#pragma once

#include "templates/rows/layout.h"
#include "templates/stretch.h"

namespace kiln::device {

template <class S, class... Ops>
class RowStage {
  using Index = typename S::Index;

  enum : u32 { step = S::adjacent_rows ? S::depth : 1 };  // Between two elements of a row.

  template <class Op, bool Inward>
  static constexpr bool moves = Op::is_staged && (Inward ? Op::is_read : Op::is_written);
  // Outputs take the place of inputs.
  template <bool Inward, int Slots>
  static constexpr u32 bytes_of = ((moves<Ops, Inward> && Ops::slot < Slots
                                        ? (Team<S>::teams * S::depth * S::batch * sizeof(typename Ops::Stored) + 31) /
                                              16 * 16
                                        : 0) +
                                   ...);
  enum : u32 {
    bytes_in = bytes_of<true, sizeof...(Ops)>,
    bytes_out = bytes_of<false, sizeof...(Ops)>,
  };

 public:
  template <class Place>
  KILN_FN void fill(const Place& place, Index from) {
    if constexpr (bytes_in + bytes_out > 0) {
      const Index rows = place.rows() - place.block_row;
      const Index whole_rows = (rows < Team<S>::teams * S::depth ? rows : Team<S>::teams * S::depth) - step;
      count_ = u32(whole_rows * place.length() + (place.end - from < S::batch ? place.end - from : S::batch) * step);
      const auto start = locate(place.args.rows, place.block_row);
      ((first_[Ops::slot] = start.offset[Ops::slot] + from * step), ...);
      if constexpr (!S::held) __syncthreads();
    }
    if constexpr (bytes_in > 0) {
      (copy<Ops, true>(place), ...);
      finish_copies_to_shared();
      __syncthreads();
    }
  }

  KILN_FN void release() const {
    if constexpr (bytes_in > 0 && bytes_out > 0) __syncthreads();
  }

  template <class Place>
  KILN_FN void drain(const Place& place) const {
    if constexpr (bytes_out > 0) {
      __syncthreads();
      (copy<Ops, false>(place), ...);
    }
  }

  // Stands in for a RowPlace.
  template <bool Inward, class Place>
  struct View {
    const RowStage& stage;
    const Place& place;

    KILN_FN bool has_row(int d) const { return place.has_row(d); }

    template <class Op>
    KILN_FN auto run(int d, Index column, int ahead) const {
      if constexpr (Op::is_staged) {
        constexpr u32 size = sizeof(typename Op::Stored);
        const auto at = u32(place.start[d].offset[Op::slot] + column * step - stage.first_[Op::slot]);
        // In this form, the compiler steps from one address to the next.
        u8* first = stage.template shared<Op, Inward>(place) + at * size;
        return RowRun<Op, Index>{reinterpret_cast<typename Op::Stored*>(first + i64(i32(step * size)) * ahead), 1};
      } else {
        return place.template run<Op>(d, column, ahead);
      }
    }
  };
  template <bool Inward, class Place>
  KILN_FN View<Inward, Place> view(const Place& place) const {
    return {*this, place};
  }

 private:
  static KILN_FN u8* memory() {
    __shared__ __align__(16) u8 bytes[bytes_in > bytes_out ? bytes_in : bytes_out];
    return bytes;
  }

  template <class Op, class Place>
  KILN_FN const void* global(const Place& place) const {
    return static_cast<typename Op::Stored*>(place.args.columns.operand[Op::slot].data) + to_signed(first_[Op::slot]);
  }
  template <class Op, bool Inward, class Place>
  KILN_FN u8* shared(const Place& place) const {
    return memory() + bytes_of<Inward, Op::slot> + u32(reinterpret_cast<u64>(global<Op>(place))) % 16;
  }

  template <class Op, bool Inward, class Place>
  KILN_FN void copy(const Place& place) const {
    if constexpr (moves<Op, Inward>) {
      constexpr u32 size = sizeof(typename Op::Stored);
      const Stretch<size, Inward ? 16 : 32, Inward> stretch(global<Op>(place), shared<Op, Inward>(place),
                                                            count_ * size);
      stretch.copy_bulk(threadIdx.x, S::threads);
      if (threadIdx.x >= S::threads - 2) stretch.copy_edge(threadIdx.x % 2 == 0);
    }
  }

  Index first_[sizeof...(Ops)];  // The offset of the batch's first element.
  u32 count_;
};

}  // namespace kiln::device
