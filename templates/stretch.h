// Contiguous elements of Size bytes, whose two addresses are equal modulo 16. It is copied as a bulk of whole, aligned
// granules, in chunks of 16 bytes, and two edges in smaller pieces.
#pragma once

#include "templates/shared_copy.h"

namespace kiln::device {

template <int Size, u32 Granule, bool Inward>
struct Stretch {
  u8* global;
  u8* shared;
  u32 begin, end;  // In bytes from those, which are aligned to a granule.

  KILN_FN Stretch(const void* first, u8* first_shared, u32 bytes)
      : begin(u32(reinterpret_cast<u64>(first)) % Granule), end(begin + bytes) {
    global = static_cast<u8*>(const_cast<void*>(first)) - begin;
    shared = first_shared - begin;
  }

  static KILN_FN u32 round_up(u32 byte) { return (byte + Granule - 1) / Granule * Granule; }

  // This thread's share.
  KILN_FN void copy_bulk(u32 thread, u32 threads) const {
    KILN_NO_UNROLL
    for (u32 at = round_up(begin) + thread * 16; at < end / Granule * Granule; at += threads * 16) copy<16>(at);
  }

  KILN_FN void copy_edge(bool is_head) const {
    const u32 bulk = round_up(begin);
    const u32 bulk_end = end / Granule * Granule;
    u32 at = is_head ? begin : bulk_end > bulk ? bulk_end : bulk;
    copy_pieces<Size>(at, is_head && bulk < end ? bulk : end);
  }

 private:
  template <int Bytes>
  KILN_FN void copy(u32 at) const {
    if constexpr (Inward) {
      start_copy_to_shared<Bytes>(shared + at, global + at);
    } else {
      copy_piece<Bytes>(global + at, shared + at);
    }
  }

  // Pieces grow until the place is aligned, then shrink to fit what is left.
  template <u32 Bytes>
  KILN_FN void copy_pieces(u32& at, u32 stop) const {
    if constexpr (Bytes < Granule) {
      if ((at & Bytes) != 0 && at + Bytes <= stop) copy<Bytes>(at), at += Bytes;
      copy_pieces<2 * Bytes>(at, stop);
      if (at + Bytes <= stop) copy<Bytes>(at), at += Bytes;
    }
  }
};

}  // namespace kiln::device
