// Numbers as unsigned keys of the same order. Both zeros have one key, and every NaN has the largest.
#pragma once

#include "templates/types.h"

// @when order_key
namespace kiln::device {

template <class T>
using OrderKey = If<(sizeof(T) > 4), u64, u32>;

template <class T>
KILN_FN OrderKey<T> order_key(T value) {
  using Key = OrderKey<T>;
  using SignedKey = If<(sizeof(T) > 4), i64, i32>;
  constexpr int last_bit = 8 * sizeof(Key) - 1;
  if constexpr (is_floating<T>) {
    const Key bits = bit_cast<Key>(value + T(0));
    return value != value ? ~Key(0) : bits ^ (Key(SignedKey(bits) >> last_bit) | Key(1) << last_bit);
  } else {
    return Key(SignedKey(value)) ^ Key(!is_same<T, bool> && is_signed<T>) << last_bit;
  }
}

template <class T>
KILN_FN T from_order_key(OrderKey<T> key) {
  constexpr OrderKey<T> sign = OrderKey<T>(1) << (8 * sizeof(key) - 1);
  if constexpr (is_floating<T>) {
    return bit_cast<T>((key & sign) != 0 ? key ^ sign : ~key);
  } else {
    return T(!is_same<T, bool> && is_signed<T> ? key ^ sign : key);
  }
}

}  // namespace kiln::device
// @end
