// A Gate for an in-place op with few indices. Each block checks them all, which saves a launch.
#pragma once

#include "templates/arguments.h"
#include "templates/bounds_check.h"

// @when OwnCheck
namespace kiln::device {

template <class W, class X>
class OwnCheck {
 public:
  template <class Arguments>
  KILN_FN explicit OwnCheck(const Arguments& args)
      : faults_(args.faults),
        target_(args.index.target),
        count_(u32(args.index.check.count)),
        is_in_bulk_(blockIdx.x < args.space.extent.bulk_blocks) {
    const auto* first = static_cast<const Stored*>(args.index.check.all.data);
    KILN_UNROLL
    for (u32 n = 0; n < each; ++n) given_[n] = first[i32(place(n)) * i32(args.index.check.all.stride[0])];
    // At an edge, only some threads have work, so only some would ask.
    is_closed_ = !is_in_bulk_ && vote();
  }

  KILN_FN bool closed() const { return is_in_bulk_ ? vote() : is_closed_; }

  // Last in a kernel, so that good indices jump over none of it.
  KILN_FN void report() const {
    if (blockIdx.x != 0 || !has_bad()) return;
    u32 bad = 0;
    Stored index = 0;
    KILN_UNROLL
    for (u32 n = each; n-- > 0;) {
      if (is_bad(n)) bad = place(n), index = given_[n];
    }
    report_fault(faults_, 0, index, int(target_.dim), target_.size, bad);
  }

 private:
  using Stored = typename X::Op::Stored;
  enum : u32 { each = most_indices_for_each_block / W::threads };

  // Past the end, a thread takes the last one again.
  KILN_FN u32 place(u32 n) const {
    return n * W::threads + threadIdx.x < count_ ? n * W::threads + threadIdx.x : count_ - 1;
  }

  KILN_FN bool is_bad(u32 n) const {
    return check_index<Bounds::check, X::counts_from_end>(given_[n], target_.size).fault;
  }

  KILN_FN bool has_bad() const {
    bool found = false;
    KILN_UNROLL
    for (u32 n = 0; n < each; ++n) found |= is_bad(n);
    return found;
  }

  KILN_FN bool vote() const { return __syncthreads_or(int(has_bad())) != 0; }

  const FaultSink& faults_;
  const IndexedDim& target_;
  u32 count_;
  bool is_in_bulk_, is_closed_;
  Stored given_[each];
};

}  // namespace kiln::device
// @end
