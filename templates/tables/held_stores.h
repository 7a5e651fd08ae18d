// A chunk's stores to one table. They wait in registers until the body has run for all of its elements, so that
// neighbours can go as one vector.
#pragma once

#include "templates/pack.h"

namespace kiln::device {

template <class Stored, class Value, int Width>
class HeldStores {
 public:
  KILN_FN explicit HeldStores(void* data) : data_(static_cast<Stored*>(data)) {}

  // Each element's last two wait.
  KILN_FN void add(int lane, i64 offset, Value value, bool is_real) {
    write(older_[lane], lane);
    older_[lane] = newer_[lane];
    newer_[lane] = {offset - lane, value, is_real};
  }

  // What that element reads there, if memory holds `stored`.
  KILN_FN Stored seen(int lane, i64 offset, Stored stored) const {
    if (older_[lane].is_real && older_[lane].first == offset - lane) stored = convert<Stored>(older_[lane].value);
    if (newer_[lane].is_real && newer_[lane].first == offset - lane) stored = convert<Stored>(newer_[lane].value);
    return stored;
  }

  KILN_FN void flush() {
    write_all(older_);
    write_all(newer_);
  }

 private:
  struct Store {
    i64 first;  // Its offset less its lane, which neighbours have in common.
    Value value;
    bool is_real;
  };

  KILN_FN void write(const Store& store, int lane) const {
    if (store.is_real) data_[store.first + lane] = convert<Stored>(store.value);
  }

  KILN_FN void write_all(Store (&stores)[Width]) {
    using Vector = Pack<Stored, Width>;
    constexpr bool can_pack = Vector::bytes % 4 == 0 || Vector::bytes == 2;
    bool is_vector = can_pack && reinterpret_cast<u64>(data_ + stores[0].first) % Vector::alignment == 0;
    Value values[Width];
    KILN_UNROLL
    for (int k = 0; k < Width; ++k) {
      is_vector &= stores[k].is_real & (stores[k].first == stores[0].first);
      values[k] = stores[k].value;
    }
    if constexpr (can_pack) {
      if (is_vector) Vector::of(values).write(data_ + stores[0].first);
    }
    if (!is_vector) {
      KILN_UNROLL
      for (int k = 0; k < Width; ++k) write(stores[k], k);
    }
    KILN_UNROLL
    for (Store& store : stores) store = {};
  }

  Stored* data_;
  Store older_[Width] = {}, newer_[Width] = {};
};

}  // namespace kiln::device
