// The one bounds check, shared by every op, schedule and table, and the reporting of what it finds.
#pragma once

#include "templates/fault_record.h"

namespace kiln::device {

// @when Bounds Audited
enum class Bounds { check, clamp, wrap, skip, unchecked };

struct CheckedIndex {
  i64 value;
  bool usable;  // If not, a read gives zero and a write is dropped.
  bool fault;
};

// FromEnd lets -size <= index < 0 count from the end, under check.
template <Bounds Mode, bool FromEnd, class Index>
KILN_FN CheckedIndex check_index(Index index, i64 size) {
  const bool negative = is_signed<Index> && i64(index) < 0;
  const u64 at = u64(index) + (Mode == Bounds::check && FromEnd && negative ? u64(size) : 0);
  const bool is_inside = Mode == Bounds::unchecked || at < u64(size);
  // With a branch, neighbouring elements would share less of their work.
  if (Mode != Bounds::clamp && Mode != Bounds::wrap)
    return {is_inside ? i64(at) : 0, is_inside, Mode == Bounds::check && !is_inside};
  if (is_inside) return {i64(at), true, false};
  if (size == 0) return {0, false, true};
  if (Mode == Bounds::clamp) return {negative ? 0 : size - 1, true, false};
  return {negative ? size - 1 - i64(~at % u64(size)) : i64(at % u64(size)), true, false};
}

// For a kernel that writes nothing unless an earlier launch found every index good. Should one have changed since, it
// still leads nowhere outside. The size is not 0, and fits an Offset.
template <class Offset, bool FromEnd, class Index>
KILN_FN CheckedIndex confine_index(Index index, i64 size) {
  const Offset at = Offset(index) + Offset(FromEnd && is_signed<Index> && i64(index) < 0 ? size : 0);
  return {i64(at < Offset(size) ? at : Offset(size - 1)), true, false};
}

#ifdef __CUDACC__
KILN_FN u32 load_shared_with_host(const volatile u32* word) { return *word; }
KILN_FN void publish_to_host(volatile u32* word, u32 value) {
  __threadfence_system();
  *word = value;
}
#else
KILN_FN u32 load_shared_with_host(const u32* word) { return __atomic_load_n(word, __ATOMIC_ACQUIRE); }
KILN_FN void publish_to_host(u32* word, u32 value) { __atomic_store_n(word, value, __ATOMIC_RELEASE); }
#endif

// The first thread to get here since the host last looked writes the record. Kernels of one stream run in order, so it
// belongs to the earliest failing call.
template <class Index>
KILN_FN void report_fault(const FaultSink& sink, int argument, Index index, int dim, i64 size, i64 position,
                          bool index_is_signed = is_signed<Index>) {
  if (sink.flag != nullptr) reinterpret_cast<u8*>(sink.flag)[blockIdx.x % BadIndexFlag::bytes] = 1;
  FaultRecord* record = sink.record;
  const u32 turn = load_shared_with_host(&record->acknowledged);
  if (load_shared_with_host(sink.claim) != turn || atomicCAS(sink.claim, turn, turn + 1) != turn) return;
  record->site = u32(sink.site);
  record->argument = argument;
  record->index = u64(index);
  record->index_is_signed = index_is_signed;
  record->dim = dim;
  record->size = size;
  record->position = position;
  publish_to_host(&record->reported, turn + 1);
}
// @end

}  // namespace kiln::device
