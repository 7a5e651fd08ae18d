// A whole tensor in a user's kernel: T table[].
#pragma once

#include "templates/atomics.h"
#include "templates/body_scope.h"
#include "templates/bounds_check.h"

namespace kiln::device {

// An element of a table that can be written. Under a bad index it reads as zero and drops what is written.
template <class Stored, class Value>
struct TableElement {
  Stored* at;
  bool has_effect;

  KILN_FN Value get() const { return at != nullptr ? convert<Value>(*at) : Value{}; }
  KILN_FN operator Value() const { return get(); }

  template <class T>
  KILN_FN Value operator=(const T& assigned) const {
    const Value value = assigned;
    if (at != nullptr && has_effect) *at = convert<Stored>(value);
    return value;
  }
  KILN_FN Value operator=(const TableElement& other) const { return *this = other.get(); }

#define KILN_COMPOUND(symbol)                                \
  template <class T>                                         \
  KILN_FN Value operator symbol##=(const T& operand) const { \
    return *this = Value(get() symbol operand);              \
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

  template <Combine How>
  KILN_FN Value combine(Value value) const {
    return at != nullptr && has_effect ? convert<Value>(combine_atomically<How>(at, convert<Stored>(value))) : get();
  }
};

template <class Stored, class Value>
struct Unwrapped<TableElement<Stored, Value>> {
  using Type = Value;
};

template <class Stored, class Value, class T>
KILN_FN Value atomic_add(const TableElement<Stored, Value>& element, const T& value) {
  return element.template combine<Combine::sum>(Value(value));
}
template <class Stored, class Value, class T>
KILN_FN Value atomic_max(const TableElement<Stored, Value>& element, const T& value) {
  return element.template combine<Combine::amax>(Value(value));
}
template <class Stored, class Value, class T>
KILN_FN Value atomic_min(const TableElement<Stored, Value>& element, const T& value) {
  return element.template combine<Combine::amin>(Value(value));
}

// Argument is the parameter's place in the signature, and `position` the element being computed; both are for reports.
template <int Argument, class Stored, class Value, int Rank, Bounds Mode, bool Writable>
struct Table {
  const TableArguments<Rank>& args;
  const FaultSink& faults;
  i64 position;
  Effects effects = Effects::real;

  // A dimension that isn't there has size 1.
  KILN_FN i64 size(int dim) const {
    const int d = dim < 0 ? dim + Rank : dim;
    return d >= 0 && d < Rank ? args.dim[d].size : 1;
  }

  template <class... Indices>
  KILN_FN auto operator()(const Indices&... indices) const {
    static_assert(sizeof...(Indices) == Rank, "a table takes one index for each dimension of its tensor");
    i64 offset = 0;
    int dim = 0;
    const bool usable = (step(Plain<Indices>(indices), dim++, offset) && ...);
    const TableElement<Stored, Value> element{usable ? static_cast<Stored*>(args.data) + offset : nullptr,
                                              effects == Effects::real};
    if constexpr (Writable) {
      return element;
    } else {
      return element.get();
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
