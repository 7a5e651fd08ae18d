// A walk of one dimension whose operands are all contiguous and aligned. That is the commonest kernel by far, and
// NVRTC's time grows with the number of functions, so this does in three what map.h does in dozens.
#pragma once

#include "templates/arguments.h"
#include "templates/grid.h"
#include "templates/operand.h"
#include "templates/pack.h"
#include "templates/schedules/walk_layout.h"

namespace kiln::device {

template <class Stored, class Value, int Chunks, int Width>
struct FlatOperand {
  Stored* data;
  Pack<Stored, Width> loaded[Chunks];
  Value values[Width];
};

template <class W, class... Ops, class Arguments, class... Operands>
KILN_FN void walk_flat(const Arguments& args, u32 block, Operands... operand) {
  using Index = typename W::Index;
  const WalkExtent& extent = args.space.extent;
  if (block >= extent.bulk_blocks) {
    Index at = threadIdx.x < extent.head ? threadIdx.x : Index(extent.bulk_end - extent.head) + threadIdx.x;
    if (at >= Index(extent.count)) return;
    ((operand.values[0] = Ops::is_read ? convert<typename Ops::Value>(operand.data[at]) : typename Ops::Value{}), ...);
    args.body(args.faults, operand.values[0]...);
    ((Ops::is_written ? void(operand.data[at] = convert<typename Ops::Stored>(operand.values[0])) : void()), ...);
    return;
  }

  constexpr int step = W::threads * W::width;
  const Index first = Index(extent.head) + Index(block) * (W::chunks * step) + threadIdx.x * W::width;
  if (first >= Index(extent.bulk_end)) return;
  KILN_UNROLL
  for (int c = 0; c < W::chunks; ++c) {
    if (c > 0 && first + c * step >= Index(extent.bulk_end)) break;
    ((Ops::is_read ? operand.loaded[c].read(operand.data + first + c * step) : void()), ...);
  }
  KILN_UNROLL
  for (int c = 0; c < W::chunks; ++c) {
    if (c > 0 && first + c * step >= Index(extent.bulk_end)) return;
    KILN_UNROLL
    for (int k = 0; k < W::width; ++k) {
      ((operand.values[k] =
            Ops::is_read ? convert<typename Ops::Value>(operand.loaded[c].get(k)) : typename Ops::Value{}),
       ...);
      args.body(args.faults, operand.values[k]...);
    }
    ((Ops::is_written ? operand.loaded[c].of(operand.values).write(operand.data + first + c * step) : void()), ...);
  }
}

template <class W, class Arguments, class... Ops>
KILN_FN void run_flat(const Arguments& args, List<Ops...> /*operands*/, Grid grid = whole_grid()) {
  walk_flat<W, Ops...>(args, grid.block,
                       FlatOperand<typename Ops::Stored, typename Ops::Value, W::chunks, W::width>{
                           static_cast<typename Ops::Stored*>(args.space.operand[Ops::slot].data)}...);
}

}  // namespace kiln::device
