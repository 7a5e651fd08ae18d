// What table(i, j) gives for a table that can be written.
#pragma once

#include "templates/atomics.h"
#include "templates/body_scope.h"
#include "templates/tables/held_stores.h"

namespace kiln::device {

// Under a bad index it reads as zero and drops what is written.
//
// Only the expression t(i) itself writes to the table. A variable or parameter of this type is the value that was read.
template <class Stored, class Value, int Width>
struct TableElement {
  const Value kiln_value;
  Stored* data = nullptr;
  i64 offset = 0;
  bool is_in_range = false;
  bool has_effect = false;
  HeldStores<Stored, Value, Width>* held = nullptr;  // If none, a store goes to memory at once.
  int lane = 0;
  Trace* trace = nullptr;
  u64 table_bit = 0;

  KILN_FN operator Value() const { return kiln_value; }

  // NVRTC names the user's line only for a mistake in a template that returns auto.
  template <class T>
  KILN_FN auto operator=(const T& assigned) const&& {
    return store(assigned);
  }
  KILN_FN Value operator=(const TableElement& other) const&& { return store(other.kiln_value); }
  template <class T>
  KILN_FN void operator=(const T& /*assigned*/) const& {
    static_assert(sizeof(T) == 0, "this is a copy of a table's element: declare it with its type, and not with auto");
  }

#define KILN_COMPOUND(symbol)                                 \
  template <class T>                                          \
  KILN_FN auto operator symbol##=(const T& operand) const&& { \
    return store(Value(kiln_value symbol Plain<T>(operand))); \
  }
  KILN_COMPOUND(+)
  KILN_COMPOUND(-)
  KILN_COMPOUND(*)
  KILN_COMPOUND(/)
  KILN_COMPOUND(%)
  KILN_COMPOUND(&)
  KILN_COMPOUND(|)
  KILN_COMPOUND(^)
  KILN_COMPOUND(<<)
  KILN_COMPOUND(>>)
#undef KILN_COMPOUND
  KILN_FN Value operator++() const&& { return store(Value(kiln_value + 1)); }
  KILN_FN Value operator--() const&& { return store(Value(kiln_value - 1)); }
  KILN_FN Value operator++(int) const&& { return store(Value(kiln_value + 1)), kiln_value; }
  KILN_FN Value operator--(int) const&& { return store(Value(kiln_value - 1)), kiln_value; }

  // `update` changes the element atomically, and returns what it held.
  template <class Update>
  KILN_FN Value atomically(const Update& update, Value otherwise = {}) const {
    if (trace != nullptr) trace->may_see_effects = true;
    return has_effect ? convert<Value>(update(data + offset)) : otherwise;
  }

 private:
  KILN_FN Value store(Value value) const {
    if (trace != nullptr) trace->written_tables |= table_bit;
    if (held != nullptr) held->add(lane, offset, value, has_effect);
    if (held == nullptr && has_effect) data[offset] = convert<Stored>(value);
    return value;
  }
};

template <class Stored, class Value, int Width>
struct Unwrapped<TableElement<Stored, Value, Width>> {
  using Type = Value;
};

// @when atomic_add atomic_max atomic_min
#define KILN_ATOMIC(name, How)                                                                                         \
  template <class Stored, class Value, int Width, class T>                                                             \
  KILN_FN Value name(const TableElement<Stored, Value, Width>&& element, const T& value) {                             \
    return element.atomically([&](Stored* at) { return combine_atomically<How>(at, convert<Stored>(Value(value))); }); \
  }
KILN_ATOMIC(atomic_add, Combine::sum)
KILN_ATOMIC(atomic_max, Combine::amax)
KILN_ATOMIC(atomic_min, Combine::amin)

// @when atomic_exchange
template <class Stored, class Value, int Width, class T>
KILN_FN Value atomic_exchange(const TableElement<Stored, Value, Width>&& element, const T& value) {
  const auto replace = [&](Stored /*old*/) { return convert<Stored>(Value(value)); };
  return element.atomically([&](Stored* at) { return update_atomically(at, replace); });
}

// @when atomic_cas
template <class T>
KILN_FN bool has_same_bits(T a, T b) {
  if constexpr (is_complex<T>) {
    return has_same_bits(a.re, b.re) && has_same_bits(a.im, b.im);
  } else {
    return bit_cast<Unsigned<sizeof(T)>>(a) == bit_cast<Unsigned<sizeof(T)>>(b);
  }
}

// It has stored `desired` exactly if it returns the bits of `expected`.
template <class Stored, class Value, int Width, class E, class D>
KILN_FN Value atomic_cas(const TableElement<Stored, Value, Width>&& element, const E& expected, const D& desired) {
  const auto replace = [&](Stored old) {
    return has_same_bits(convert<Value>(old), Value(expected)) ? convert<Stored>(Value(desired)) : old;
  };
  // A run of a row body that has no effects must still leave a loop that tries until it succeeds.
  const Value otherwise = element.is_in_range ? Value(expected) : Value{};
  return element.atomically([&](Stored* at) { return update_atomically(at, replace); }, otherwise);
}
// @end

}  // namespace kiln::device
