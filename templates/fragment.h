// How a thread moves one chunk of an operand between memory and registers. Every schedule goes through here.
//
// A schedule says where the chunk lies with a Run:
//   data               the operand's element [0, ..., 0]
//   offset(k)          where element k of the chunk lies, from `data`
//   has(k)             whether that element exists
//   surrounded(n)      whether the chunk is contiguous, with n more elements of the operand on both sides
#pragma once

#include "templates/nibble_access.h"
#include "templates/operand.h"

namespace kiln::device {

// A read whose lines are the first to leave the cache.
template <class T>
KILN_FN T read_evicting_first(const T* from) {
#ifdef __CUDA_ARCH__
  constexpr int piece = alignof(T) < 16 ? alignof(T) : 16;
  if constexpr (piece > 1) {
    Unsigned<piece == 16 ? 8 : piece> parts[sizeof(T) / (piece == 16 ? 8 : piece)];
    KILN_UNROLL
    for (int n = 0; n < int(sizeof(T)) / piece; ++n) {
      const u8* at = reinterpret_cast<const u8*>(from) + n * piece;
      if constexpr (piece == 2) asm volatile("ld.global.cs.u16 %0, [%1];" : "=h"(parts[n]) : "l"(at));
      if constexpr (piece == 4) asm volatile("ld.global.cs.u32 %0, [%1];" : "=r"(parts[n]) : "l"(at));
      if constexpr (piece == 8) asm volatile("ld.global.cs.u64 %0, [%1];" : "=l"(parts[n]) : "l"(at));
      if constexpr (piece == 16)
        asm volatile("ld.global.cs.v2.u64 {%0, %1}, [%2];" : "=l"(parts[2 * n]), "=l"(parts[2 * n + 1]) : "l"(at));
    }
    return bit_cast<T>(parts);
  }
#endif
  return *from;
}

// The same, for a write.
template <class T, int Count>
KILN_FN void write_evicting_first(T* to, const Pack<T, Count>& pack) {
#ifdef __CUDA_ARCH__
  const u32* w = pack.held.word;
  constexpr int bytes = Pack<T, Count>::bytes;
  if constexpr (bytes == 16) {
    asm volatile("st.global.cs.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(to), "r"(w[0]), "r"(w[1]), "r"(w[2]), "r"(w[3])
                 : "memory");
    return;
  } else if constexpr (bytes == 8) {
    asm volatile("st.global.cs.v2.u32 [%0], {%1, %2};" ::"l"(to), "r"(w[0]), "r"(w[1]) : "memory");
    return;
  }
#endif
  pack.write(to);
}

// A Run that a later pass reads again, so it should stay in the cache.
template <class Run>
struct Revisited : Run {};
template <class Run>
constexpr bool is_revisited = false;
template <class Run>
constexpr bool is_revisited<Revisited<Run>> = true;

// A Run of one element.
template <class T, class Offset>
struct OneElement {
  T* data;
  Offset at;
  KILN_FN bool has(int /*k*/) const { return true; }
  KILN_FN Offset offset(int /*k*/) const { return at; }
};

template <class T, class Offset>
KILN_FN OneElement<T, Offset> one_element(T* data, Offset at) {
  return {data, at};
}

// The elements of a chunk as loaded. Nothing here uses what it loads, so that all of a thread's loads are in flight
// together.
template <class Op, int Width,
          Access How = (Width == 1 && Op::access() != Access::counter                      ? Access::strided
                        : is_nibble<typename Op::Stored> && Op::access() == Access::packed ? Access::nibbles
                                                                                           : Op::access())>
struct Loaded {
  using T = typename Op::Stored;
  T element[Width];

  template <class Run>
  KILN_FN void load(const Run& run) {
    KILN_UNROLL
    for (int k = 0; k < Width; ++k) {
      if constexpr (is_nibble<T>) {
        element[k] = run.has(k) ? read_nibble(run.data + run.offset(k)) : T{};
      } else if constexpr (Op::evicts_first && !is_revisited<Run>) {
        element[k] = run.has(k) ? read_evicting_first(run.data + run.offset(k)) : T{};
      } else {
        element[k] = run.has(k) ? run.data[run.offset(k)] : T{};
      }
    }
  }
  KILN_FN T get(int k) const { return element[k]; }
};

template <class Op, int Width>
struct Loaded<Op, Width, Access::packed> {
  using T = typename Op::Stored;
  Pack<T, Width> pack;

  template <class Run>
  KILN_FN void load(const Run& run) {
    const T* first = run.data + run.offset(0) - (Op::is_reversed ? Width - 1 : 0);
    if constexpr (Op::evicts_first && !is_revisited<Run> && Width * sizeof(T) >= 4) {
      pack.held = read_evicting_first(reinterpret_cast<const typename Pack<T, Width>::Words*>(first));
    } else {
      pack.read(first);
    }
  }
  KILN_FN Pack<T, Width> in_memory_order() const { return pack; }
  KILN_FN T get(int k) const { return pack.get(Op::is_reversed ? Width - 1 - k : k); }
};

// @when shifted
template <class Op, int Width>
struct Loaded<Op, Width, Access::shifted> {
  using T = typename Op::Stored;
  enum : int { words = Pack<T, Width>::words };
  u32 word[words + 1];
  u32 shift;

  template <class Run>
  KILN_FN void load(const Run& run) {
    if (run.surrounded(4 / sizeof(T))) {
      const T* first = run.data + run.offset(0) - (Op::is_reversed ? Width - 1 : 0);
      const u32 skew = u32(reinterpret_cast<u64>(first)) & 3;
      const auto* aligned = reinterpret_cast<const u32*>(reinterpret_cast<const u8*>(first) - skew);
      shift = skew * 8;
      KILN_UNROLL
      for (int w = 0; w <= words; ++w) word[w] = aligned[w];
    } else {
      Pack<T, Width> pack{};
      KILN_UNROLL
      for (int k = 0; k < Width; ++k) {
        pack.put(Op::is_reversed ? Width - 1 - k : k, run.has(k) ? run.data[run.offset(k)] : T{});
      }
      shift = 0;
      KILN_UNROLL
      for (int w = 0; w <= words; ++w) word[w] = w < words ? pack.held.word[w] : 0;
    }
  }

  KILN_FN Pack<T, Width> in_memory_order() const {
    Pack<T, Width> pack;
    KILN_UNROLL
    for (int w = 0; w < words; ++w) pack.held.word[w] = __funnelshift_r(word[w], word[w + 1], shift);
    return pack;
  }
  KILN_FN T get(int k) const { return in_memory_order().get(Op::is_reversed ? Width - 1 - k : k); }
};
// @end

template <class Op, int Width>
struct Loaded<Op, Width, Access::broadcast> {
  typename Op::Stored element;

  template <class Run>
  KILN_FN void load(const Run& run) {
    if constexpr (is_nibble<typename Op::Stored>) {
      element = read_nibble(run.data + run.offset(0));
    } else {
      element = run.data[run.offset(0)];
    }
  }
  KILN_FN auto get(int /*k*/) const { return element; }
};

// @when i4 u4 f4e2m1
// Of a packed chunk. Its lowest element is so many before its first.
template <class Run>
KILN_FN auto bytes_of(const Run& run, int /*before*/) -> decltype(run.bytes) {
  return run.bytes;
}
template <class Run>
KILN_FN u8* bytes_of(const Run& run, long before) {
  return byte_of(run.data + run.offset(0) - before);
}

template <class Op, int Width>
struct Loaded<Op, Width, Access::nibbles> {
  Nibbles<typename Op::Stored, Width> nibbles;

  template <class Run>
  KILN_FN void load(const Run& run) {
    nibbles.bytes.read(bytes_of(run, Op::is_reversed ? Width - 1 : 0));
  }
  KILN_FN auto get(int k) const {
    k = Op::is_reversed ? Width - 1 - k : k;
    if constexpr (is_same<typename Op::Value, float>) {
      return nibbles.get_as_float(k);
    } else {
      return nibbles.get(k);
    }
  }
};

template <class Op, int Width, class Run, class Value>
KILN_FN void store_nibbles(const Run& run, const Value (&values)[Width], Op /*operand*/) {
  using T = typename Op::Stored;
  if constexpr (Op::access() == Access::packed && Width > 1) {
    Nibbles<T, Width>::of(values).bytes.write(bytes_of(run, 0));
  } else {
    KILN_UNROLL
    for (int k = 0; k < Width; ++k) {
      if (run.has(k)) write_nibble(run.data + run.offset(k), convert<T>(values[k]));
    }
  }
}

// @when counter
template <class Op, int Width>
struct Loaded<Op, Width, Access::counter> {
  i64 position[Width];

  template <class Run>
  KILN_FN void load(const Run& run) {
    KILN_UNROLL
    for (int k = 0; k < Width; ++k) position[k] = reinterpret_cast<i64>(run.data) + run.offset(k);
  }
  KILN_FN i64 get(int k) const { return position[k]; }
};
// @end

template <class Op, int Width, class Run, class Value>
KILN_FN void store(const Run& run, const Value (&values)[Width]) {
  using T = typename Op::Stored;
  if constexpr (is_nibble<T>) {
    store_nibbles(run, values, Op{});
  } else if constexpr (Op::access() == Access::packed && Width > 1 && Op::is_reversed) {
    Value in_memory_order[Width];
    KILN_UNROLL
    for (int k = 0; k < Width; ++k) in_memory_order[k] = values[Width - 1 - k];
    Pack<T, Width>::of(in_memory_order).write(run.data + run.offset(0) - (Width - 1));
  } else if constexpr (Op::access() == Access::packed && Width > 1 && Op::evicts_first) {
    write_evicting_first(run.data + run.offset(0), Pack<T, Width>::of(values));
  } else if constexpr (Op::access() == Access::packed && Width > 1) {
    Pack<T, Width>::of(values).write(run.data + run.offset(0));
  } else {
    KILN_UNROLL
    for (int k = 0; k < Width; ++k) {
      if (run.has(k)) run.data[run.offset(k)] = convert<T>(values[k]);
    }
  }
}

// A chunk of one operand on its way through the body.
template <class Op, int Width>
struct Fragment {
  using Value = typename Op::Value;
  Loaded<Op, Width> loaded;
  OnlyIf<Op::is_converted, Value[Width]> converted;
  OnlyIf<Op::is_written, Value[Width]> result;

  template <class Run>
  KILN_FN void load(const Run& run) {
    if constexpr (Op::is_read) loaded.load(run);
    if constexpr (Op::is_converted) {
      KILN_UNROLL
      for (int k = 0; k < Width; ++k) converted[k] = convert<Value>(loaded.get(k));
    }
  }

  KILN_FN Value get(int k) const {
    if constexpr (Op::is_converted) {
      return converted[k];
    } else {
      return convert<Value>(loaded.get(k));
    }
  }

  // What the body gets for element k: an input by value, an output by reference.
  KILN_FN decltype(auto) argument(int k) {
    if constexpr (!Op::is_written) {
      return get(k);
    } else if constexpr (Op::is_read) {
      return result[k] = get(k);
    } else {
      return result[k] = Value{};
    }
  }

  template <class Run>
  KILN_FN void store(const Run& run) const {
    if constexpr (Op::is_written && !Op::is_per_column && Op::group == 0) device::store<Op>(run, result);
  }
};

template <int Width, class... Ops>
struct Fragments : Fragment<Ops, Width>... {
  template <class Op>
  KILN_FN Fragment<Op, Width>& of() {
    return *this;
  }
};

}  // namespace kiln::device
