// A whole tensor in a user's kernel: T table[].
#pragma once

#include "templates/atomics.h"
#include "templates/body_scope.h"
#include "templates/bounds_check.h"

namespace kiln::device {

// An element of a table that can be written. Under a bad index it reads as zero and drops what is written.
//
// Only the expression t(i) itself writes to the table. A variable or parameter of this type is the value that was read.
template <class Stored, class Value>
struct TableElement {
  const Value kiln_value;
  Stored* at = nullptr;
  bool has_effect = false;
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
  KILN_FN Value atomically(const Update& update) const {
    if (trace != nullptr) trace->may_see_effects = true;
    return at != nullptr && has_effect ? convert<Value>(update(at)) : Value{};
  }

 private:
  KILN_FN Value store(Value value) const {
    if (trace != nullptr) trace->written_tables |= table_bit;
    if (at != nullptr && has_effect) *at = convert<Stored>(value);
    return value;
  }
};

template <class Stored, class Value>
struct Unwrapped<TableElement<Stored, Value>> {
  using Type = Value;
};

// @when atomic_add atomic_max atomic_min
#define KILN_ATOMIC(name, How)                                                                                         \
  template <class Stored, class Value, class T>                                                                        \
  KILN_FN Value name(const TableElement<Stored, Value>&& element, const T& value) {                                    \
    return element.atomically([&](Stored* at) { return combine_atomically<How>(at, convert<Stored>(Value(value))); }); \
  }
KILN_ATOMIC(atomic_add, Combine::sum)
KILN_ATOMIC(atomic_max, Combine::amax)
KILN_ATOMIC(atomic_min, Combine::amin)

// @when atomic_exchange
template <class Stored, class Value, class T>
KILN_FN Value atomic_exchange(const TableElement<Stored, Value>&& element, const T& value) {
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
template <class Stored, class Value, class E, class D>
KILN_FN Value atomic_cas(const TableElement<Stored, Value>&& element, const E& expected, const D& desired) {
  const auto replace = [&](Stored old) {
    return has_same_bits(convert<Value>(old), Value(expected)) ? convert<Stored>(Value(desired)) : old;
  };
  return element.atomically([&](Stored* at) { return update_atomically(at, replace); });
}
// @end

// Argument is the parameter's place in the signature, and `position` the element being computed; both are for reports.
template <int Argument, class Stored, class Value, int Rank, Bounds Mode, bool Writable>
struct Table {
  const TableArguments<Rank>& args;
  const FaultSink& faults;
  i64 position;
  Effects effects = Effects::real;
  Trace* trace = nullptr;

  // A dimension that isn't there has size 1.
  KILN_FN i64 size(int dim) const {
    const int d = dim < 0 ? dim + Rank : dim;
    return d >= 0 && d < Rank ? args.dim[d].size : 1;
  }

  template <class... Indices>
  KILN_FN auto operator()(const Indices&... indices) const {
    static_assert(sizeof...(Indices) == Rank, "a table takes one index for each dimension of its tensor");
    static_assert(((is_integer<Plain<Indices>> || is_same<Plain<Indices>, bool>)&&...), "an index must be an integer");
    i64 offset = 0;
    int dim = 0;
    const bool usable = (step(Plain<Indices>(indices), dim++, offset) && ...);
    Stored* const at = usable ? static_cast<Stored*>(args.data) + offset : nullptr;
    const Value value = at != nullptr ? convert<Value>(*at) : Value{};
    if constexpr (Writable) {
      constexpr u64 bit = u64(1) << Argument;
      if (trace != nullptr && (trace->written_tables & bit) != 0) trace->may_see_effects = true;
      return TableElement<Stored, Value>{value, at, effects == Effects::real, trace, bit};
    } else {
      return value;
    }
  }

 private:
  template <class Index>
  KILN_FN bool step(Index index, int dim, i64& offset) const {
    const i64 size = args.dim[dim].size;
    const bool distrusts = Mode == Bounds::unchecked && effects == Effects::made_up;
    const CheckedIndex checked =
        distrusts ? check_index<Bounds::skip, false>(index, size) : check_index<Mode, false>(index, size);
    if (checked.fault && effects == Effects::real) report_fault(faults, Argument, index, dim, size, position);
    offset += checked.value * args.dim[dim].stride;
    return checked.usable;
  }
};

}  // namespace kiln::device
