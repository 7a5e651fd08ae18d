// Consecutive elements, held as 32-bit words so that they move in one access.
#pragma once

#include "templates/convert.h"

namespace kiln::device {

KILN_FN constexpr int vector_alignment(int bytes) { return bytes % 16 == 0 ? 16 : bytes & -bytes; }

template <class T, int Count>
struct Pack {
  enum : int {
    size = sizeof(T),
    bytes = Count * size,
    words = (bytes + 3) / 4,
    alignment = vector_alignment(bytes),
  };
  struct alignas(alignment < 4 ? 4 : alignment) Words {
    u32 word[words];
  };

  Words held;

  KILN_FN T get(int k) const {
    if constexpr (size < 4) {
      const u32 bits = held.word[k * size / 4] >> k * size % 4 * 8;
      if constexpr (kind_of<T> == Kind::encoded) {
        return {Unsigned<size>(bits)};
      } else {
        return T(bits);
      }
    } else {
      T element;
      KILN_MEMCPY(&element, &held.word[k * size / 4], size);
      return element;
    }
  }

  // The element's place must still be zero.
  KILN_FN void put(int k, T element) {
    if constexpr (size < 4) {
      held.word[k * size / 4] |= u32(bit_cast<Unsigned<size>>(element)) << k * size % 4 * 8;
    } else {
      KILN_MEMCPY(&held.word[k * size / 4], &element, size);
    }
  }

  template <class Value>
  static KILN_FN Pack of(const Value (&values)[Count]) {
    constexpr bool in_pairs = Count > 1 && kind_of<T> == Kind::encoded && !is_same<T, boolean> && is_same<Value, float>;
    Pack pack{};
    KILN_UNROLL
    for (int k = 0; k < Count; k += in_pairs ? 2 : 1) {
      if constexpr (in_pairs) {
        pack.held.word[k * size / 4] |= T::round_pair(values[k], values[k + 1]) << k * size % 4 * 8;
      } else {
        pack.put(k, convert<T>(values[k]));
      }
    }
    return pack;
  }

  KILN_FN void read(const T* from) {
    if constexpr (bytes < 4) {
      held.word[0] = *reinterpret_cast<const Unsigned<bytes>*>(from);
    } else {
      held = *reinterpret_cast<const Words*>(from);
    }
  }

  KILN_FN void write(T* to) const {
    if constexpr (bytes < 4) {
      *reinterpret_cast<Unsigned<bytes>*>(to) = Unsigned<bytes>(held.word[0]);
    } else {
      *reinterpret_cast<Words*>(to) = held;
    }
  }
};

}  // namespace kiln::device
