// What a thread of a kernel with tables keeps from one run of the body to the next.
#pragma once

#include "templates/body_scope.h"
#include "templates/bounds_check.h"
#include "templates/counter.h"
#include "templates/tables/shared_load.h"

namespace kiln::device {

// A bad index that is yet to be reported. Noting one takes no branch and touches no memory, so the compiler still
// merges what neighbouring elements share.
struct NotedFault {
  u32 exists = 0;
  u32 site = 0;  // From the lowest byte up: whether the index is signed, its dimension, and its argument.
  u64 index = 0;
  i64 size = 0;

  // It keeps the first, which may be the cause of the others.
  template <class Index>
  KILN_FN void note(bool is_bad, int argument, int dim, Index its_index, i64 its_size) {
    take_if(!exists, {is_bad, u32(argument << 16 | dim << 8 | is_signed<Index>), u64(its_index), its_size});
  }

  KILN_FN void take_if(bool takes, NotedFault other) {
    exists |= other.exists;
    site = takes ? other.site : site;
    index = takes ? other.index : index;
    size = takes ? other.size : size;
  }
};

// One of the faults of a thread's runs. Position is the type that holds an element's.
template <class Position>
class ThreadFault {
 public:
  // A run is passed over if the one before had a fault too. Where both make the same checks, the compiler sees that.
  KILN_FN void add(NotedFault fault, Count position) {
    const bool takes = fault.exists && !(position.lane > 0 && follows_fault_);
    kept_.take_if(takes, fault);
    position_ = takes ? Position(position.value()) : position_;
    follows_fault_ = fault.exists != 0;
  }

  // @when checked_place
  KILN_FN void add_if_first(NotedFault fault, i64 position) {
    const bool takes = (fault.exists & ~kept_.exists) != 0;
    kept_.take_if(takes, fault);
    position_ = takes ? Position(position) : position_;
  }
  // @end

  KILN_FN void report(const FaultSink& sink) const {
    const auto& [exists, site, index, size] = kept_;
    if (exists) report_fault(sink, int(site >> 16), index, int(site >> 8 & 255), size, i64(position_), (site & 1) != 0);
  }

 private:
  NotedFault kept_;
  Position position_ = 0;
  bool follows_fault_ = false;
};

// The run of the body that a table serves.
struct TableRun {
  NotedFault& fault;
  AfterWait after_wait;
  Count column;
  Effects effects = Effects::real;
  Trace* trace = nullptr;
};

// A State is generated from this. It adds the kernel's body and the HeldStores of its tables.
template <class Position>
struct CommonState {
  AfterWait after_wait;
  ThreadFault<Position> fault;
};

enum class RunKind {
  full,
  flagging,  // A fault only sets the flag.
  trial,     // It has no effects, and reaching the main table sets the flag.
};

template <class State, RunKind Kind = RunKind::full>
struct BodyWithState {
  enum : bool { is_trial = Kind == RunKind::trial };
  State& state;
  u32* flag = nullptr;

  template <RunKind Other>
  KILN_FN BodyWithState<State, Other> as(u32& its_flag) const {
    return {state, &its_flag};
  }
  template <class... Parameters>
  KILN_FN auto operator()(Parameters&&... parameters) const {
    return state.body(*this, parameters...);
  }

  // These are for the body.
  KILN_FN TableRun start(NotedFault& fault, Count column, Effects effects = Effects::real,
                         Trace* trace = nullptr) const {
    return {fault, state.after_wait, column, is_trial ? Effects::made_up : effects, trace};
  }
  template <class Held>
  static KILN_FN Held* holding(Held& held) {
    return is_trial ? nullptr : &held;
  }
  KILN_FN u32* reached() const { return is_trial ? flag : nullptr; }
  // @when checked_place
  // A fused gather's index as a place in `size` elements, or -1. It has no branch, or a chunk would not share its load.
  // Such a kernel only ever runs on real values. Of a chunk's elements that have one index, only the first notes it.
  template <Bounds Mode, bool FromEnd, int Argument, int Dim, class Index>
  KILN_FN i64 checked_place(Index index, i64 size, i64 position, bool notes) const {
    const u64 sign = is_signed<Index> ? u64(i64(index) >> 63) : 0;
    if constexpr (Mode == Bounds::wrap) return i64((((u64(index) ^ sign) % u64(size)) ^ sign) + (u64(size) & sign));
    const u64 at = u64(index) + (FromEnd ? u64(size) & sign : 0);
    const bool is_inside = at < u64(size);
    if constexpr (Mode == Bounds::check) {
      NotedFault fault;
      fault.note(notes & !is_inside, Argument, Dim, index, size);
      if constexpr (Kind == RunKind::full) state.fault.add_if_first(fault, position);
      if constexpr (Kind == RunKind::flagging) *flag |= fault.exists;
    }
    const u64 otherwise = Mode == Bounds::clamp ? u64(size - 1) & ~sign : ~u64(0);
    return i64(is_inside || Mode == Bounds::unchecked ? at : otherwise);
  }
  // @end
  KILN_FN void finish(NotedFault fault, Count position) const {
    if constexpr (Kind == RunKind::full) state.fault.add(fault, position);
    if constexpr (Kind == RunKind::flagging) *flag |= fault.exists;
  }
};

template <class State, RunKind Kind>
KILN_FN void end_chunk(const BodyWithState<State, Kind>& running) {
  running.state.end_chunk();
}

// Calls run_chunk(), in one of two copies. A trial run, of which only the conditions are left, tells whether the
// chunk's first element gets to the main table. So each copy knows the outcome of an `if` that its elements have in
// common, and can share what they do under it.
template <class State, RunKind Kind, class RunChunk, class... First>
KILN_FN void run_by_outcome(const BodyWithState<State, Kind>& running, const RunChunk& run_chunk, First&&... first) {
  if constexpr (State::has_guards) {
    u32 reached = 0;
    running.template as<RunKind::trial>(reached)(first...);
    if (reached != 0) return run_chunk();
  }
  run_chunk();
}

// What a schedule takes in place of the kernel's own arguments.
template <class Arguments, class State>
struct ArgumentsWithState {
  const FaultSink& faults;
  const decltype(Arguments::space)& space;
  BodyWithState<State> body;
};

}  // namespace kiln::device
