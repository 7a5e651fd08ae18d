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
  enum : bool { uniform = Uniform, counts_from_end = FromEnd };

  template <class Offset, class Arguments>
  static KILN_FN CheckedIndex follow(const Arguments& args, typename Op::Stored index) {
    if constexpr (Mode == Bounds::check && !Reports)
      return confine_index<Offset, FromEnd>(index, args.index.target.size);
    return check_index<Mode, FromEnd>(index, args.index.target.size);
  }

  template <class Arguments>
  static KILN_FN void report(const Arguments& args, typename Op::Stored index, i64 position) {
    if constexpr (Reports) {
      const i64 origin = reinterpret_cast<i64>(args.space.operand[Position::slot].data);
      report_fault(args.faults, 0, index, int(args.index.target.dim), args.index.target.size, origin + position);
    }
  }

  // Follows a chunk's indices. If some are bad, `bad` becomes one more than the place of one of them in the walk.
  template <class Arguments, class Given, class At, int Count>
  static KILN_FN void follow_all(const Arguments& args, const Given& given, const At& cursor,
                                 CheckedIndex (&checked)[Count], typename At::Index& bad) {
    KILN_UNROLL
    for (int k = 0; k < Count; ++k) {
      checked[k] = follow<typename At::Index>(args, given.get(k));
      if (checked[k].fault && bad == 0) bad = cursor.flat + k * At::spacing + 1;
    }
  }

  // It reads the index again, so that good ones need no registers for it, and meet a single branch between them.
  template <class Arguments, class Index>
  static KILN_FN void report_any(const Arguments& args, Index bad) {
    if (!Reports || bad == 0) return;
    const auto at = locate(args.space, bad - 1);
    const auto* indices = static_cast<const typename Op::Stored*>(args.space.operand[Op::slot].data);
    report(args, indices[to_signed(at.offset[Op::slot])], to_signed(at.offset[position_slot]));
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
