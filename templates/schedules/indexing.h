// What the indexed schedules share: how an index is checked, and where it leads.
#pragma once

#include "templates/bounds_check.h"
#include "templates/schedules/walk.h"

namespace kiln::device {

// IndexOp is the operand that holds the indices. If this kernel Reports bad ones, the operand after it counts their
// row-major positions. Uniform means that a chunk has one index throughout.
template <class IndexOp, Bounds Mode, bool FromEnd, bool Reports, bool Uniform>
struct Indexing {
  using Op = IndexOp;
  enum : int { position_slot = IndexOp::slot + (Reports ? 1 : 0) };
  using Position = Operand<position_slot, Role::in, u8, i64, Access::counter>;
  enum : bool { uniform = Uniform };

  // `position` is only called for a fault.
  template <class Arguments, class Locate>
  static KILN_FN CheckedIndex check(const Arguments& args, typename Op::Stored index, const Locate& position) {
    const IndexedDim& target = args.index.target;
    const CheckedIndex checked = check_index<Mode, FromEnd>(index, target.size);
    if constexpr (Reports) {
      if (checked.fault) {
        const i64 origin = reinterpret_cast<i64>(args.space.operand[Position::slot].data);
        report_fault(args.faults, 0, index, int(target.dim), target.size, origin + position());
      }
    }
    return checked;
  }

  template <class Arguments, class At>
  static KILN_FN CheckedIndex check(const Arguments& args, typename Op::Stored index, const At& cursor, int k) {
    return check(args, index, [&] { return cursor.template run<Position>().offset(k); });
  }
};

template <class Index, int Operands, int Rank>
KILN_FN Index offset_of_index(const IndexArguments<Operands, Rank>& args, int slot, Index index) {
  if constexpr (Rank == 1) return index * Index(args.stride[slot][0]);
  Index offset = 0;
  KILN_NO_UNROLL
  for (int d = 0; d < int(args.target.rank); ++d) offset += peel(index, args.size[d]) * Index(args.stride[slot][d]);
  return offset;
}

}  // namespace kiln::device
